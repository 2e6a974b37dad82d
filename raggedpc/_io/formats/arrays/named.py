"""Named arrays as clouds: one of `(N, columns)`, or several of one size, `(B, N, columns)`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from raggedpc._io import fields
from raggedpc._io.recent import MOST_BYTES, Recent
from raggedpc._io.scan import Array, Scan, Source, Summary, warn

_POINTS_NAMES = (*fields.POINTS_NAMES, "data", "vertices", "pointcloud", "point_cloud", "pc")
_VECTOR_NAMES = {"normal": "normals", "color": "colors", "rgb": "colors"}
# An array that is not per point is metadata if a cloud's share has at most this many values.
_MOST_METADATA = 1024


class Stored(Protocol):
    """An array in a file."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    packed_rows: int | None
    """How many rows are compressed together, if any are."""

    def read(self, rows: slice | None) -> Array: ...


def summarize(arrays: Mapping[str, Stored]) -> Summary:
    *clouds, points = _grid_of(arrays[_points_names(arrays)[0]], _points_names(arrays))
    return Summary((points,) * math.prod(clouds))


def read_clouds(
    arrays: Mapping[str, Stored], source: Source, clouds: Sequence[int] | None
) -> Iterator[Scan]:
    contents = _Contents(arrays, source)
    if len(contents.grid) == 1:
        yield from contents.clouds(Recent(None), None)
        return
    recent = Recent(None if clouds is None else source.path)
    numbers = range(contents.grid[0]) if clouds is None else clouds
    for _, pairs in itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        run = [number for _, number in pairs]
        yield from contents.clouds(recent, slice(run[0], run[-1] + 1))


class _Contents:
    """What each array is to the clouds: their columns, or their metadata."""

    def __init__(self, arrays: Mapping[str, Stored], source: Source) -> None:
        self._arrays = arrays
        self._points = _points_names(arrays)
        first = arrays[self._points[0]]
        self.grid = _grid_of(first, self._points)
        # For each column of the layout: its array, and its place within a point's row there.
        self._columns: list[tuple[str, int | str | None]] = []
        names: list[str] = []
        if len(self._points) == 1:
            inner = first.dtype.names or fields.unnamed_columns(first.shape[-1], source)
            places: Sequence[int | str] = first.dtype.names or range(len(inner))
            self._columns += [(self._points[0], place) for place in places]
            names += inner
        self._metadata, left_out = [], []
        for name, array in arrays.items():
            if [name] == self._points:
                continue
            if array.dtype.hasobject and array.dtype.kind != "T":
                left_out.append(name)
            elif array.shape[: len(self.grid)] == self.grid:
                self._columns.append((name, None))
                names.append(self._attribute_name(name))
            elif math.prod(array.shape[self._is_per_cloud(name) :]) <= _MOST_METADATA:
                self._metadata.append(name)
            else:
                left_out.append(name)
        self._layout = fields.picked_layout(names, source)
        if left_out and source.attributes is None:
            warn(
                f"{source.path}: left out the arrays {left_out}, which hold Python objects, or "
                "have no row for each point"
            )

    def clouds(self, recent: Recent, run: slice | None) -> Iterator[Scan]:
        count, size = 1 if run is None else run.stop - run.start, self.grid[-1]
        used = {number: self._columns[number] for number in fields.used_columns(self._layout)}
        loaded = {name: self._read(recent, name, run) for name in {n for n, _ in used.values()}}
        columns = {}
        for number, (name, place) in used.items():
            rows = loaded[name].reshape(count * size, *loaded[name].shape[len(self.grid) :])
            columns[number] = rows if place is None else _column(rows, place)
        scan = fields.assemble(self._layout, columns)
        own = {n: self._read(recent, n, run) for n in self._metadata if self._is_per_cloud(n)}
        shared = {n: self._arrays[n].read(None) for n in self._metadata if n not in own}
        for cloud in range(count):
            entries = {**shared, **{name: values[cloud] for name, values in own.items()}}
            metadata = {name: _plain(entries[name]) for name in self._metadata}
            yield replace(scan[cloud * size : (cloud + 1) * size], metadata=metadata)

    def _attribute_name(self, name: str) -> str:
        usual = _VECTOR_NAMES.get(name.lower(), name)
        is_vector = self._arrays[name].shape == (*self.grid, 3)
        return usual if is_vector and usual not in self._arrays else name

    def _is_per_cloud(self, name: str) -> bool:
        return len(self.grid) == 2 and self._arrays[name].shape[:1] == self.grid[:1]

    def _read(self, recent: Recent, name: str, run: slice | None) -> Array:
        """Rows that are compressed together are decoded once for all their clouds."""
        array = self._arrays[name]
        step = array.packed_rows or 0
        size = step * math.prod(array.shape[1:]) * array.dtype.itemsize
        if run is None or not recent.keeps or step < 2 or size > MOST_BYTES:
            return array.read(run)

        def share(start: int) -> Array:
            rows = slice(start, min(start + step, array.shape[0]))
            block = recent.get((name, start), lambda: array.read(rows), lambda _: size)
            return block[max(run.start - start, 0) : run.stop - start]

        return np.concatenate([share(at) for at in range(run.start // step * step, run.stop, step)])


def _points_names(arrays: Mapping[str, Stored]) -> list[str]:
    """The array of the points, or those of x, y and z."""
    by_name = {name.lower(): name for name in reversed(list(arrays))}
    if by_name.keys() >= set("xyz"):
        return [by_name[axis] for axis in "xyz"]
    named = [by_name[name] for name in _POINTS_NAMES if name in by_name]
    if not named and len(arrays) != 1:
        shapes = {name: array.shape for name, array in itertools.islice(arrays.items(), 20)}
        raise ValueError(
            f"the arrays are {shapes}, but the points must be in x, y and z, or in one of "
            f"{', '.join(_POINTS_NAMES)}"
        )
    return named[:1] or list(arrays)


def _grid_of(array: Stored, names: Sequence[str]) -> tuple[int, ...]:
    """`(N,)` or `(B, N)`."""
    grid = array.shape if len(names) > 1 or array.dtype.names else array.shape[:-1]
    # Clouds without points take no bytes, so nothing would bound their number.
    if len(grid) not in (1, 2) or array.dtype.hasobject or (0 in array.shape[1:] and grid[0]):
        raise ValueError(
            "the points must be (N, columns) or (B, N, columns) of real numbers, or structured "
            f"with x, y and z, got {array.dtype} of shape {array.shape}"
        )
    return grid


def _column(rows: Array, place: int | str) -> Array:
    return rows[place] if isinstance(place, str) else rows[:, place]


def _plain(value: Any) -> Any:
    """One number or string as Python's, and more as an array of its own."""
    array = np.array(value)
    if array.dtype.kind == "S":
        array = np.strings.decode(array, errors="surrogateescape")
    return array.item() if array.size == 1 and array.dtype.kind in "biufcUT" else array
