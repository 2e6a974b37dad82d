"""PLY, as text or binary in either byte order. Only the vertices are read."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import numpy as np

from raggedpc._io import colors, fields, records, spelling, text
from raggedpc._io.rows import Rows, declared_rows
from raggedpc._io.scan import Array, Scan, Source, Summary, warn
from raggedpc._io.storage import Location, size_of

_TYPE_NAMES = {
    "i1": "char",
    "u1": "uchar",
    "i2": "short",
    "u2": "ushort",
    "i4": "int",
    "u4": "uint",
    "f4": "float",
    "f8": "double",
}
_TYPES = {name: code for code, name in _TYPE_NAMES.items()} | {
    np.dtype(code).name: code for code in (*_TYPE_NAMES, "i8", "u8")
}
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}


@dataclass(frozen=True)
class _Property:
    name: str
    dtype: np.dtype[Any]
    length_dtype: np.dtype[Any] | None = None  # Lists only.


@dataclass(frozen=True)
class _Element:
    name: str
    count: int
    properties: list[_Property] = field(default_factory=list)

    @property
    def has_lists(self) -> bool:
        return any(item.length_dtype is not None for item in self.properties)

    @property
    def least_size(self) -> int:
        """The bytes of one binary record whose lists are empty."""
        return sum(
            (item.dtype if item.length_dtype is None else item.length_dtype).itemsize
            for item in self.properties
        )


@dataclass(frozen=True)
class _Header:
    encoding: str
    num_lines: int
    before: list[_Element]
    vertex: _Element
    ends_with_vertices: bool
    literal_names: set[str]


def read(source: Source, max_points: int | None) -> Iterator[Scan]:
    with source.path.open("rb") as stream:
        header = _read_header(stream)
        vertex = header.vertex
        scalars = [item for item in vertex.properties if item.length_dtype is None]
        names = spelling.marked([item.name for item in scalars], header.literal_names)
        layout = spelling.layout(names, source)
        if vertex.has_lists and source.attributes is None:
            lists = [item.name for item in vertex.properties if item not in scalars]
            warn(f"{source.path}: left out the lists {lists}, which an attribute cannot hold")
        dtypes = [item.dtype for item in scalars]
        if header.encoding == "ascii":
            axes = fields.columns_of(layout["points"])
            yield fields.assemble(layout, _text_rows(source.path, header).typed(dtypes, axes))
            return
        for element in header.before:
            if element.has_lists:
                _without_lists(stream, element)
            else:
                stream.seek(element.count * element.least_size, os.SEEK_CUR)
        dtype = records.record_dtype(dtypes)
        if vertex.has_lists:
            rows = np.frombuffer(_without_lists(stream, vertex), dtype)
            yield fields.assemble(layout, records.record_columns(rows))
            return
        if header.ends_with_vertices:
            records.check_no_more(stream, vertex.count, dtype.itemsize)
        for rows in records.read_records(stream, dtype, vertex.count, max_points):
            yield fields.assemble(layout, records.record_columns(rows))


def summarize(source: Source) -> Summary:
    with source.path.open("rb") as stream:
        return Summary((_read_header(stream).vertex.count,))


def write(stream: BinaryIO, path: Location, scan: Scan) -> None:
    columns = {
        name: fields.storable(name, column, list(_TYPE_NAMES))
        for name, column in fields.flatten(colors.with_8_bit_colors(scan, path)).items()
    }
    fields.warn_of_lost_metadata(scan, path)
    header = [
        "ply",
        "format binary_little_endian 1.0",
        *spelling.notes(columns, scan, "comment"),
        f"element vertex {len(scan)}",
        *(f"property {_TYPE_NAMES[part.dtype.str[1:]]} {name}" for name, part in columns.items()),
        "end_header\n",
    ]
    stream.write("\n".join(header).encode())
    records.write_records(stream, columns)


def _read_header(stream: BinaryIO) -> _Header:
    lines = text.read_header(stream, "end_header")
    encoding, elements = _parse_header([words for words in lines[:-1] if words])
    names = [element.name for element in elements]
    if "vertex" not in names:
        raise ValueError(f"the file has the elements {names}, and no vertex")
    at = names.index("vertex")
    if encoding == "ascii":
        records.check_fits(elements[at].count, 1, size_of(stream))
    else:
        available = records.bytes_left(stream)
        for element in elements:
            records.check_fits(element.count, element.least_size, available, f"{element.name} rows")
            available -= element.count * element.least_size
    is_last = not any(element.count for element in elements[at + 1 :])
    return _Header(
        encoding, len(lines), elements[:at], elements[at], is_last, spelling.noted_names(lines)
    )


def _parse_header(lines: list[list[str]]) -> tuple[str, list[_Element]]:
    if not lines or lines[0][0].lower() != "ply":
        raise ValueError("a PLY file starts with the word 'ply'")
    encoding = ""
    elements: list[_Element] = []
    for words in lines[1:]:
        match [word.lower() for word in words]:
            case ["comment" | "obj_info", *_]:
                pass
            case ["format", name, *_] if name in _BYTE_ORDERS and not encoding:
                encoding = name
            case ["element", name, count] if encoding:
                elements.append(_Element(name, text.parse_count(count, f"the {name} count")))
            case ["property", kind, _] if elements and kind in _TYPES:
                dtype = np.dtype(_BYTE_ORDERS[encoding] + _TYPES[kind])
                elements[-1].properties.append(_Property(words[-1], dtype))
            case ["property", "list", length, kind, _] if elements and {length, kind} <= {*_TYPES}:
                dtypes = (
                    np.dtype(_BYTE_ORDERS[encoding] + _TYPES[name]) for name in (kind, length)
                )
                elements[-1].properties.append(_Property(words[-1], *dtypes))
            case _:
                raise ValueError(f"the header has an invalid line: {text.excerpt(' '.join(words))}")
    return encoding, elements


def _text_rows(path: Location, header: _Header) -> Rows:
    lines = text.read_lines(path)
    start = header.num_lines
    if skipped := sum(element.count for element in header.before):
        start = declared_rows(lines, start, skipped, 0).line_numbers[-1]
    vertex = header.vertex
    width = sum(item.length_dtype is None for item in vertex.properties)
    rows = declared_rows(lines, start, vertex.count, width, last=header.ends_with_vertices)
    if vertex.has_lists:
        rows.text = "\n".join(_scalars(lines[n - 1], n, vertex) for n in rows.line_numbers)
    return rows


def _scalars(line: str, number: int, element: _Element) -> str:
    """A row of text without its lists."""
    words, at, kept = line.split(), 0, []
    for item in element.properties:
        if item.length_dtype is None:
            kept += words[at : at + 1]
        elif at < len(words):
            at += text.parse_count(words[at], f"line {number}: the length of a list")
        at += 1
    if at != len(words):
        raise ValueError(f"line {number} has {len(words)} values where {at} are expected")
    return " ".join(kept)


def _without_lists(stream: BinaryIO, element: _Element) -> Array:
    """The bytes of an element's other properties. Leaves the stream after the element."""
    start, data = stream.tell(), stream.read()
    steps, size = [], 0  # For each list: the bytes before it, of its length and of an entry.
    order: Any = "little"
    for item in element.properties:
        if item.length_dtype is None:
            size += item.dtype.itemsize
        else:
            steps.append((size, item.length_dtype.itemsize, item.dtype.itemsize))
            size, order = 0, "big" if item.length_dtype.str[0] == ">" else order
    kept, at = bytearray(), 0
    for _ in range(element.count):
        for before, length_size, entry_size in steps:
            kept += data[at : at + before]
            at += before + length_size
            at += int.from_bytes(data[at - length_size : at], order) * entry_size
        kept += data[at : at + size]
        at += size
        if at > len(data):
            raise ValueError(f"the file is truncated, or wrong, within its {element.name} rows")
    stream.seek(start + at)
    return np.frombuffer(kept, np.uint8)
