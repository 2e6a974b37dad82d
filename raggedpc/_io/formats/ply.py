"""PLY, as text or binary in either byte order. Only the vertices are read."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import numpy as np

from raggedpc._io import fields, records, text
from raggedpc._io.scan import Scan, Source, Summary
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


def read(source: Source, max_points: int | None) -> Iterator[Scan]:
    with source.path.open("rb") as stream:
        header = _read_header(stream)
        vertex = header.vertex
        layout = fields.picked_layout([item.name for item in vertex.properties], source)
        dtypes = [item.dtype for item in vertex.properties]
        if header.encoding == "ascii":
            yield fields.assemble(layout, _text_rows(source.path, header).typed(dtypes))
            return
        for element in header.before:
            _skip(stream, element, "big" if "big" in header.encoding else "little")
        dtype = records.record_dtype(dtypes)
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
        for name, column in fields.flatten(scan).items()
    }
    fields.warn_of_lost_metadata(scan, path)
    header = [
        "ply",
        "format binary_little_endian 1.0",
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
    if elements[at].has_lists:
        raise ValueError("a vertex property is a list, which an attribute cannot hold")
    if encoding == "ascii":
        records.check_fits(elements[at].count, 1, size_of(stream))
    else:
        available = records.bytes_left(stream)
        for element in elements:
            records.check_fits(element.count, element.least_size, available, f"{element.name} rows")
            available -= element.count * element.least_size
    is_last = not any(element.count for element in elements[at + 1 :])
    return _Header(encoding, len(lines), elements[:at], elements[at], is_last)


def _parse_header(lines: list[list[str]]) -> tuple[str, list[_Element]]:
    if not lines or lines[0][0].lower() != "ply":
        raise ValueError("a PLY file starts with the word 'ply'")
    encoding = ""
    elements: list[_Element] = []
    for words in lines[1:]:
        match [word.lower() for word in words]:
            case ["comment" | "obj_info", *_]:
                pass
            case ["format", name, _] if name in _BYTE_ORDERS and not encoding:
                encoding = name
            case ["element", name, count] if encoding:
                elements.append(_Element(name, text.parse_count(count, f"the {name} count")))
            case ["property", kind, _] if elements and kind in _TYPES:
                dtype = np.dtype(_BYTE_ORDERS[encoding] + _TYPES[kind])
                elements[-1].properties.append(_Property(words[-1], dtype))
            case ["property", "list", length, kind, _] if elements and {length, kind} <= {*_TYPES}:
                dtypes = np.dtype(_TYPES[kind]), np.dtype(_TYPES[length])
                elements[-1].properties.append(_Property(words[-1], *dtypes))
            case _:
                raise ValueError(f"the header has an invalid line: {text.excerpt(' '.join(words))}")
    return encoding, elements


def _text_rows(path: Location, header: _Header) -> text.Rows:
    lines = text.read_lines(path)
    start = header.num_lines
    if skipped := sum(element.count for element in header.before):
        start = text.declared_rows(lines, start, skipped, 0).line_numbers[-1]
    vertex, last = header.vertex, header.ends_with_vertices
    return text.declared_rows(lines, start, vertex.count, len(vertex.properties), last=last)


def _skip(stream: BinaryIO, element: _Element, byte_order: Any) -> None:
    if not element.has_lists:
        stream.seek(element.count * element.least_size, os.SEEK_CUR)
        return
    left = records.bytes_left(stream)
    for _ in range(element.count):
        for item in element.properties:
            length = 1
            if item.length_dtype is not None:
                length = int.from_bytes(stream.read(item.length_dtype.itemsize), byte_order)
                left -= item.length_dtype.itemsize
            left -= length * item.dtype.itemsize
            if left < 0:
                raise ValueError(f"the file is truncated, or wrong, within its {element.name} rows")
            stream.seek(length * item.dtype.itemsize, os.SEEK_CUR)
