"""The Point Cloud Library's PCD: ascii, binary and binary_compressed."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, BinaryIO

import numpy as np

from raggedpc._basics.errors import require
from raggedpc._basics.validation import as_choice
from raggedpc._io import colors, fields, records, spelling, text
from raggedpc._io.rows import declared_rows
from raggedpc._io.scan import Array, Scan, Source, Summary, warn
from raggedpc._io.storage import Location, size_of

_ENCODINGS = ("ascii", "binary", "binary_compressed")
_NO_VIEWPOINT = [0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0]
_SIZES = struct.Struct("<II")
# LZF's longest match takes 3 bytes and stands for 264.
_LZF_MOST_GROWTH = 88
# Far above the longest descriptor that the Point Cloud Library defines.
_MOST_VALUES_PER_POINT = 1 << 16


@dataclass(frozen=True)
class _Header:
    names: list[str]
    dtypes: list[np.dtype[Any]]
    count: int
    encoding: str
    num_lines: int
    metadata: dict[str, Any]
    literal_names: set[str]

    @property
    def packed_color(self) -> int | None:
        """The column whose four bytes are blue, green, red and alpha."""
        for column, (name, dtype) in enumerate(zip(self.names, self.dtypes, strict=True)):
            if name.lower() in ("rgb", "rgba") and dtype.itemsize == 4 and not dtype.shape:
                return column
        return None


def read(source: Source, max_points: int | None) -> Iterator[Scan]:
    with source.path.open("rb") as stream:
        header = _read_header(stream)
        names, color = list(header.names), header.packed_color
        if color is not None:
            alpha = "alpha" if names[color].lower() == "rgba" else fields.SKIPPED
            names[color] = fields.SKIPPED
            names += ["blue", "green", "red", alpha]
        # A field may be named like a part of the packed colour.
        noted = header.literal_names | (set(header.names) & set(names[len(header.names) :]))
        own = spelling.marked(names[: len(header.names)], noted - {fields.SKIPPED})
        layout = spelling.layout(own + names[len(own) :], source)
        axes = fields.columns_of(layout["points"])
        for columns in _read_columns(stream, source.path, header, axes, max_points):
            if color is not None:
                columns += list(columns[color][:, None].view(np.uint8).T)
            yield fields.assemble(layout, columns, header.metadata)


def summarize(source: Source) -> Summary:
    with source.path.open("rb") as stream:
        return Summary((_read_header(stream).count,))


def write(stream: BinaryIO, path: Location, scan: Scan) -> None:
    flat = fields.flatten(
        _pack_colors(colors.with_8_bit_colors(scan, path)),
        normal_names=fields.NORMAL_NAMES[1],
        keep_vectors=True,
    )
    columns = {
        name: fields.storable(name, column, fields.NUMBER_TYPES) for name, column in flat.items()
    }
    viewpoint = np.asarray(scan.metadata.get("viewpoint", _NO_VIEWPOINT))
    has_pose = viewpoint.shape == (7,) and viewpoint.dtype.kind in "iuf"
    fields.warn_of_lost_metadata(scan, path, kept=["viewpoint"] if has_pose else [])
    encoding = _choose_encoding(scan, path, len(scan) * records.packed_dtype(columns).itemsize)
    if encoding == "ascii" and "rgb" in columns and columns["rgb"].ndim == 1:
        columns["rgb"] = columns["rgb"].view("<u4")  # As floats, most colours are subnormal.
    header = {
        "VERSION": ["0.7"],
        "FIELDS": list(columns),
        "SIZE": [column.dtype.itemsize for column in columns.values()],
        "TYPE": [column.dtype.kind.upper() for column in columns.values()],
        "COUNT": [column.shape[1] if column.ndim > 1 else 1 for column in columns.values()],
        "WIDTH": [len(scan)],
        "HEIGHT": [1],
        "VIEWPOINT": viewpoint.tolist() if has_pose else _NO_VIEWPOINT,
        "POINTS": [len(scan)],
        "DATA": [encoding],
    }
    stream.write("".join(f"{note}\n" for note in spelling.notes(columns, scan, "#")).encode())
    for key, values in header.items():
        stream.write(f"{key} {' '.join(map(str, values))}\n".encode())
    if encoding == "ascii":
        scalars = [part for column in columns.values() for part in np.atleast_2d(column.T)]
        text.write_rows(stream, scalars, " ")
    elif encoding == "binary":
        records.write_records(stream, columns)
    else:
        data = b"".join(c.astype(c.dtype.newbyteorder("<")).tobytes() for c in columns.values())
        # Data that does not compress grows by one byte in 32.
        packed = require("lzf", "io").compress(data, len(data) + len(data) // 16 + 16)
        stream.write(_SIZES.pack(len(packed), len(data)) + packed)


def _choose_encoding(scan: Scan, path: Location, size: int) -> str:
    # Open3D's read_point_cloud takes binary float64 for zeros, and reads it correctly as text.
    vectors = scan.points, scan.attributes.get("normals", scan.points)
    is_wide = any(vector.dtype == np.float64 for vector in vectors)
    asked = scan.metadata.get("pcd_data", "ascii" if is_wide else "binary")
    encoding = as_choice(asked, "metadata['pcd_data']", _ENCODINGS)
    if is_wide and encoding != "ascii":
        if "source" in scan.metadata:
            return "ascii"  # The encoding describes the file that was read, not a wish.
        warn(f"{path}: Open3D reads binary float64 as zeros; use float32, or pcd_data 'ascii'")
    # The sizes before compressed data are 32 bits wide, and LZF takes no empty input.
    return "binary" if encoding == "binary_compressed" and not 0 < size < 2**31 else encoding


def _pack_colors(scan: Scan) -> Scan:
    """Put 8-bit colours into the one field in which other programs look for them."""
    attributes = dict(scan.attributes)
    for name, values in attributes.items():
        if name.lower() in ("rgb", "rgba") and values.ndim == 1:
            raise fields.cannot_hold(name, "that name is kept for packed colours")
    rgb, alpha = attributes.get("colors"), attributes.get("alpha")
    if rgb is None or rgb.dtype != np.uint8 or rgb.shape[1:] != (3,):
        return scan
    packed = np.zeros((len(scan), 4), np.uint8)
    packed[:, :3] = attributes.pop("colors")[:, ::-1]
    if alpha is not None and alpha.dtype == np.uint8 and alpha.ndim == 1:
        packed[:, 3] = attributes.pop("alpha")
        return replace(scan, attributes={"rgba": packed.view("<u4")[:, 0], **attributes})
    return replace(scan, attributes={"rgb": packed.view("<f4")[:, 0], **attributes})


def _read_header(stream: BinaryIO) -> _Header:
    lines = text.read_header(stream, "DATA")
    entries = {words[0].upper(): words[1:] for words in lines if words}
    encoding = " ".join(entries["DATA"]).lower()
    if encoding not in _ENCODINGS:
        raise ValueError(f"DATA must be one of {_ENCODINGS}, got {text.excerpt(encoding)}")
    names = entries.get("FIELDS") or entries.get("COLUMNS", [])
    dtypes = _field_dtypes(entries, len(names))
    # Drivers write padding with a COUNT of 0.
    names = [name for name, dtype in zip(names, dtypes, strict=True) if dtype.itemsize]
    dtypes = [dtype for dtype in dtypes if dtype.itemsize]
    count = _point_count(entries)
    size = sum(dtype.itemsize for dtype in dtypes)
    if encoding == "ascii":
        records.check_fits(count, 1, size_of(stream))
    else:
        growth = 1 if encoding == "binary" else _LZF_MOST_GROWTH
        records.check_fits(count // growth, size, records.bytes_left(stream))
    metadata: dict[str, Any] = {"pcd_data": encoding}
    viewpoint = [float(word) for word in entries.get("VIEWPOINT", [])]
    if viewpoint and viewpoint != _NO_VIEWPOINT:
        metadata["viewpoint"] = viewpoint
    return _Header(
        names, dtypes, count, encoding, len(lines), metadata, spelling.noted_names(lines)
    )


def _field_dtypes(entries: dict[str, list[str]], num_fields: int) -> list[np.dtype[Any]]:
    kinds, sizes = entries.get("TYPE", ["F"] * num_fields), entries.get("SIZE", ["4"] * num_fields)
    counts = [text.parse_count(word, "COUNT") for word in entries.get("COUNT", ["1"] * num_fields)]
    if not 0 < num_fields == len(kinds) == len(sizes) == len(counts):
        raise ValueError("the header must give a SIZE, a TYPE and a COUNT for each of its FIELDS")
    if not 0 < sum(counts) <= _MOST_VALUES_PER_POINT:
        raise ValueError(f"COUNT must add up to between 1 and {_MOST_VALUES_PER_POINT}")
    dtypes = []
    for kind, size, count in zip(kinds, sizes, counts, strict=True):
        code = kind.lower() + size
        if code not in fields.NUMBER_TYPES:
            raise ValueError(f"no field can have TYPE {text.excerpt(kind)} and SIZE {size}")
        dtypes.append(np.dtype(("<" + code, (count,) if count != 1 else ())))
    return dtypes


def _point_count(entries: dict[str, list[str]]) -> int:
    claims = {
        key: text.parse_count(" ".join(entries[key]), key)
        for key in ("WIDTH", "HEIGHT", "POINTS")
        if key in entries
    }
    counts = {claims["POINTS"]} if "POINTS" in claims else set()
    if "WIDTH" in claims:
        counts.add(claims["WIDTH"] * claims.get("HEIGHT", 1))
    if len(counts) != 1:
        raise ValueError(f"the header must give POINTS equal to WIDTH times HEIGHT, got {claims}")
    return counts.pop()


def _read_columns(
    stream: BinaryIO, path: Location, header: _Header, axes: list[int], max_points: int | None
) -> Iterator[list[Array]]:
    if header.encoding == "ascii":
        yield _text_columns(path, header, axes)
    elif header.encoding == "binary" or header.count == 0:
        dtype = records.record_dtype(header.dtypes)
        records.check_no_more(stream, header.count, dtype.itemsize)
        for rows in records.read_records(stream, dtype, header.count, max_points):
            yield records.record_columns(rows)
    else:
        yield _compressed_columns(stream, header)


def _text_columns(path: Location, header: _Header, axes: list[int]) -> list[Array]:
    widths = [dtype.itemsize // dtype.base.itemsize for dtype in header.dtypes]
    bases = [dtype.base for dtype in header.dtypes]
    color = header.packed_color
    if color is not None:
        bases[color] = np.dtype(np.float64)
    lines = text.read_lines(path)
    rows = declared_rows(lines, header.num_lines, header.count, sum(widths), last=True)
    dtypes = [base for base, width in zip(bases, widths, strict=True) for _ in range(width)]
    values = iter(rows.typed(dtypes, [sum(widths[:axis]) for axis in axes]))
    columns = [
        np.column_stack([next(values) for _ in range(width)]) if width > 1 else next(values)
        for width in widths
    ]
    if color is not None:
        # Under TYPE F, some writers print the four bytes as a float and others as an integer.
        numbers = columns[color]
        with np.errstate(invalid="ignore", over="ignore"):
            as_integer, as_float = numbers.astype(np.int64), numbers.astype("<f4").view("<u4")
        is_integer = as_integer == numbers
        if header.dtypes[color].kind == "f":
            is_integer &= rows.is_whole(sum(widths[:color]))
        columns[color] = np.where(is_integer, as_integer, as_float).astype("<u4")
    return columns


def _compressed_columns(stream: BinaryIO, header: _Header) -> list[Array]:
    """Compressed data holds each field for all points, then the next field."""
    records.check_fits(1, _SIZES.size, records.bytes_left(stream), "compressed block")
    packed_size, size = _SIZES.unpack(stream.read(_SIZES.size))
    records.check_fits(packed_size, 1, records.bytes_left(stream), "compressed bytes")
    expected = header.count * sum(dtype.itemsize for dtype in header.dtypes)
    if size != expected:
        raise ValueError(
            f"the header claims {header.count:,} points, or {expected:,} bytes, but the compressed "
            f"data holds {size:,}"
        )
    data = require("lzf", "io").decompress(stream.read(packed_size), size) if packed_size else None
    if data is None or len(data) != size:
        raise ValueError("the compressed data is damaged")
    columns, offset = [], 0
    for dtype in header.dtypes:
        columns.append(np.frombuffer(data, dtype, header.count, offset))
        offset += header.count * dtype.itemsize
    return columns
