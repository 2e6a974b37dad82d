"""Points that a table holds in one column: a list, a struct, or GeoParquet's binary form."""

from __future__ import annotations

import json
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from raggedpc._io.fields import POINTS_NAMES
from raggedpc._io.scan import Array
from raggedpc._io.tables import columns

_NAMES = (*POINTS_NAMES, "geometry", "geom", "wkb")
_EXTENSION = b"ARROW:extension:"
# The codes of well-known binary for a point, by ISO and by PostGIS, and the numbers that follow.
_WKB_AXES = {1: "xy", 1001: "xyz", 2001: "xym", 3001: "xyzm", 0x80000001: "xyz"}
_WKB_HEADER = 5


def candidates(schema: Any) -> Iterator[int]:
    """The columns that may hold the points, by their name or by what the table says of them."""
    primary = _geo(schema).get("primary_column")
    for number, field in enumerate(schema):
        is_marked = _extension(field)[0] in ("geoarrow.point", "geoarrow.wkb")
        if is_marked or field.name == primary or field.name.lower() in _NAMES:
            yield number


def axes_of(column: Any) -> dict[str, Array] | None:
    """x, y and what else each point has, or None if these are no points."""
    pa, column = columns.arrow(), columns.plain(column)
    if column.type in (pa.binary(), pa.large_binary()):
        return _from_wkb(column)
    if pa.types.is_struct(column.type):
        axes = {name[1:]: leaf for name, leaf in columns.leaves("", column)}
        is_point = {"x", "y"} <= set(map(str.lower, axes))
        if is_point and all(columns.is_number(leaf.type) for leaf in axes.values()):
            return {name: leaf.to_numpy() for name, leaf in axes.items()}
    elif columns.is_list(column.type) and columns.is_number(column.type.value_type):
        rows = columns.to_numpy("points", column, [])
        if rows is not None and (rows.shape[1] == 3 or not len(rows)):
            return dict(zip("xyz", rows.reshape(-1, 3).T, strict=True))
    return None


def crs_of(schema: Any, number: int) -> str | None:
    """The reference system that the table states for this column, as text that pyproj takes."""
    field = schema.field(number)
    stated = _json(_extension(field)[1])
    with suppress(LookupError, TypeError):
        # In GeoParquet, a column that does not say is in degrees.
        stated = {"crs": "OGC:CRS84", **_geo(schema)["columns"][field.name], **stated}
    crs = stated.get("crs")
    return json.dumps(crs) if isinstance(crs, dict) else crs or None


def _from_wkb(column: Any) -> dict[str, Array] | None:
    values = column.drop_null()
    if not len(values):
        return {axis: np.full(len(column), np.nan) for axis in "xyz"}
    first = values[0].as_py()
    order = "<" if first[:1] == b"\1" else ">"
    axes = _WKB_AXES.get(struct.unpack(f"{order}I", first[1:_WKB_HEADER].ljust(4))[0], "")
    record = np.dtype([("header", f"S{_WKB_HEADER}"), ("numbers", f"{order}f8", (len(axes),))])
    if not axes or columns.compute().binary_length(values).unique().to_pylist() != [
        record.itemsize
    ]:
        return None
    packed = values.cast(columns.arrow().binary(record.itemsize)).combine_chunks()
    rows = np.frombuffer(packed.buffers()[1], record, len(packed), packed.offset * record.itemsize)
    if (rows["header"] != rows["header"][0]).any():
        return None
    numbers = np.full((len(column), len(axes)), np.nan)
    numbers[column.is_valid().to_numpy()] = rows["numbers"]
    return dict(zip(axes, numbers.T, strict=True))


def _extension(field: Any) -> tuple[str, bytes | None]:
    """The name and the details of the field's extension type, whether it is registered or not."""
    if hasattr(field.type, "__arrow_ext_serialize__"):
        return field.type.extension_name, field.type.__arrow_ext_serialize__()
    entries = field.metadata or {}
    name = entries.get(_EXTENSION + b"name", b"").decode(errors="replace")
    return name, entries.get(_EXTENSION + b"metadata")


def _geo(schema: Any) -> dict[str, Any]:
    return _json((schema.metadata or {}).get(b"geo"))


def _json(text: bytes | None) -> dict[str, Any]:
    entries = json.loads(text or "{}")
    return entries if isinstance(entries, dict) else {}
