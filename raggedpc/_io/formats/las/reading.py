"""LAS point records as a scan."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from raggedpc._io import fields, records
from raggedpc._io.formats.las import library, metadata
from raggedpc._io.scan import Array, Scan, Source, Summary, runs

STAND_IN = "raggedpc_"
"""Opens the name of extra bytes that hold what the standard field of that name cannot."""

# Real data compresses to more than this. A file that claims less is believed a step at a time.
_LEAST_BYTES_PER_POINT = 0.5
_LEAST_STEP_POINTS = 1 << 18


def read(source: Source, max_points: int | None) -> Iterator[Scan]:
    with source.path.open("rb") as stream, library.library_errors():
        header = library.read_header(stream)
        description = metadata.describe(header)
        names = list(header.point_format.dimension_names)
        replaced = _replaced_names(names)
        layout = fields.picked_layout([_column_name(name, replaced) for name in names], source)
        for rows in _read_records(stream, header, max_points):
            columns = _unpack(rows, header, fields.used_columns(layout))
            yield fields.assemble(layout, columns, description)


def summarize(source: Source) -> Summary:
    with source.path.open("rb") as stream, library.library_errors():
        header = library.read_header(stream)
    bounds = np.array([header.mins, header.maxs], np.float64)
    is_box = header.point_count and np.isfinite(bounds).all() and (bounds[0] <= bounds[1]).all()
    return Summary((header.point_count,), bounds if is_box else None)


def _replaced_names(names: list[str]) -> set[str]:
    """The standard fields that extra bytes stand in for, with another type or with a vector."""
    typed = {name.removeprefix(STAND_IN) for name in names if name.startswith(STAND_IN)}
    return typed | {name.removesuffix("[0]") for name in names if name.endswith("[0]")}


def _column_name(name: str, replaced: set[str]) -> str:
    if name in replaced:
        return fields.SKIPPED
    return name.lower() if name in ("X", "Y", "Z") else name.removeprefix(STAND_IN)


def _unpack(rows: Array, header: Any, wanted: list[int]) -> dict[int, Array]:
    """The values of these dimensions, with bit fields taken apart and scales applied."""
    bit_fields = library.laspy().point.dims.get_sub_fields_dict(header.point_format.id)
    bytes_of_bits: dict[str, Array] = {}
    columns = {}
    for column in wanted:
        dimension = header.point_format.dimensions[column]
        name = dimension.name
        if column < 3:
            columns[column] = _scaled(rows[name], header.scales[column], header.offsets[column])
        elif dimension.is_standard and name in bit_fields:
            byte, field = bit_fields[name]
            if byte not in bytes_of_bits:
                bytes_of_bits[byte] = np.ascontiguousarray(rows[byte])
            columns[column] = _bits(bytes_of_bits[byte], field.mask)
        elif dimension.scales is None and dimension.offsets is None:
            columns[column] = rows[name]
        else:
            columns[column] = _scaled(rows[name], dimension.scales, dimension.offsets)
    return columns


def _bits(packed: Array, mask: int) -> Array:
    values = packed & np.uint8(mask)
    if lowest := (mask & -mask).bit_length() - 1:
        values >>= np.uint8(lowest)
    return values


def _scaled(raw: Array, scale: Any, offset: Any) -> Array:
    with np.errstate(invalid="ignore", over="ignore"):
        values: Array = np.multiply(raw, 1.0 if scale is None else scale, dtype=np.float64)
        values += 0.0 if offset is None else offset
    return values


def _read_records(stream: BinaryIO, header: Any, max_points: int | None) -> Iterator[Array]:
    dtype, count = header.point_format.dtype(), header.point_count
    if not header.are_points_compressed or count == 0:
        yield from records.read_records(stream, dtype, count, max_points)
        return
    credible = max(int(records.bytes_left(stream) / _LEAST_BYTES_PER_POINT), _LEAST_STEP_POINTS)
    decompressor = library.decompressor(stream, header)
    for run in runs(count, min(max_points or count, credible)):
        data = np.empty((run.stop - run.start) * dtype.itemsize, np.uint8)
        decompressor.decompress_many(data)
        yield data.view(dtype)
