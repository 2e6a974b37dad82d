"""The rows of a table as points with attributes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from raggedpc._io import fields
from raggedpc._io.scan import Array, Scan, warn
from raggedpc._io.tables import columns, geometry

Pick = Callable[[Sequence[str]], list[str]]


def scan_of(table: Any, pick: Pick, owner: object) -> Scan:
    """The points, and the attributes that `pick` chooses. Warnings name `owner`."""
    named, metadata = _named_columns(table)
    layout = fields.find_layout([name for name, _ in named])
    layout = {name: layout[name] for name in ["points", *pick(list(layout)[1:])]}
    arrays: dict[int, Array] = {}
    notes: list[str] = []
    for number in fields.used_columns(layout):
        name, column = named[number]
        values = column if isinstance(column, np.ndarray) else columns.to_numpy(name, column, notes)
        if values is not None:
            arrays[number] = values
    left_out = []
    for name, entry in list(layout.items()):
        if not arrays.keys() >= set(fields.columns_of(entry)):
            left_out += [named[number][0] for number in fields.columns_of(layout.pop(name))]
    if "points" not in layout:
        raise ValueError(f"the columns {left_out[:3]} must hold one number per point")
    if left_out:
        notes.append(
            f"left out the columns {left_out}, which hold no numbers, times or strings, or lists "
            "of unequal lengths"
        )
    for note in notes:
        warn(f"{owner}: {note}")
    return fields.assemble(layout, arrays, metadata)


def needed_columns(schema: Any, pick: Pick) -> list[str]:
    """Names of columns that are enough for `scan_of`."""
    if not fields.has_coordinates(schema.names) or any(_is_struct(f.type) for f in schema):
        return list(schema.names)
    layout = fields.find_layout(schema.names)
    picked = {name: layout[name] for name in ["points", *pick(list(layout)[1:])]}
    return [schema.names[number] for number in fields.used_columns(picked)]


def _is_struct(kind: Any) -> bool:
    return bool(columns.arrow().types.is_struct(getattr(kind, "storage_type", kind)))


def _named_columns(table: Any) -> tuple[list[tuple[str, Any]], dict[str, str]]:
    """Columns that `find_layout` can group, with a column of points taken apart, and its CRS."""
    whole = dict(enumerate(zip(table.column_names, table.columns, strict=True)))
    axes: dict[str, Any] = {}
    metadata: dict[str, str] = {}
    if not fields.has_coordinates(table.column_names):
        for number in geometry.candidates(table.schema):
            found = geometry.axes_of(whole[number][1])
            if found and not axes:
                axes = found
                if crs := geometry.crs_of(table.schema, number):
                    metadata["crs"] = crs
            # PDAL writes the points twice.
            if found and (found is axes or _are_same(found, axes)):
                del whole[number]
    named = list(axes.items())
    for name, column in whole.values():
        for leaf_name, leaf in columns.leaves(name, column):
            named.append((f"{leaf_name}_" if leaf_name in axes else leaf_name, leaf))
    return named, metadata


def _are_same(first: dict[str, Array], second: dict[str, Array]) -> bool:
    return first.keys() == second.keys() and all(
        np.array_equal(values, second[axis], equal_nan=True) for axis, values in first.items()
    )
