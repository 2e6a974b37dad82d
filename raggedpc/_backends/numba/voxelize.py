"""Voxel coordinates, and where a cloud's extent allows, one narrow key in their place."""

from collections.abc import Callable

import numpy as np

from raggedpc._backends.numba.compiling import helper, kernel, readonly
from raggedpc._backends.numba.threads import for_spans
from raggedpc._backends.voxel_rule import INT64_END
from raggedpc._basics.devices import Array

# From here to twice as much, consecutive whole float64 have consecutive bit patterns. Numbering
# voxels in that range spares a conversion to int64, which AVX2 cannot do on vectors.
_FIRST_NUMBER = 2.0**52

_Triple = tuple[float, float, float]


def voxel_coords(points: Array, row_splits: Array, origins: Array, sizes: Array) -> Array | None:
    coords = np.empty((3, len(points)), np.int64)
    arguments = (*map(readonly, (points.reshape(-1), row_splits, origins, sizes)), coords)

    def fill(start: int, stop: int) -> bool:
        first = int(np.searchsorted(row_splits, start, side="right")) - 1
        return bool(_fill_coords(*arguments, first, start, stop))

    return coords if _all_spans(fill, len(points), len(points)) else None


def voxel_keys(points: Array, row_splits: Array, origins: Array, sizes: Array) -> Array | None:
    numbers = np.empty(len(points), np.float64)
    arguments = (*map(readonly, (points.reshape(-1), row_splits, origins, sizes)), numbers)
    if _all_spans(lambda *clouds: _number_voxels(*arguments, *clouds), len(sizes), len(points)):
        return numbers.view(np.int64)[None]
    return voxel_coords(points, row_splits, origins, sizes)


def _all_spans(task: Callable[[int, int], bool], count: int, work: int) -> bool:
    outcomes: list[bool] = []
    for_spans(lambda start, stop: outcomes.append(task(start, stop)), count, work)
    return all(outcomes)


@kernel
def _fill_coords(
    flat: Array,
    row_splits: Array,
    origins: Array,
    sizes: Array,
    coords: Array,
    cloud: int,
    start: int,
    stop: int,
) -> bool:
    """Owns the points from `start`, which is in `cloud`, to `stop`. False if one does not fit."""
    fits = True
    while start < stop:
        end = min(row_splits[cloud + 1], stop)
        for axis in range(3):
            values, out = flat[3 * start + axis : 3 * end], coords[axis, start:end]
            origin, size = origins[cloud, axis], sizes[cloud, axis]
            for at in range(len(out)):
                coord = np.floor((values[3 * at] - origin) / size)
                fits &= _fits(coord, coord)
                out[at] = np.int64(coord if _fits(coord, coord) else 0.0)
        start, cloud = end, cloud + 1
    return fits


@kernel
def _number_voxels(
    flat: Array,
    row_splits: Array,
    origins: Array,
    sizes: Array,
    numbers: Array,
    first: int,
    last: int,
) -> bool:
    """Owns whole clouds, and numbers the voxels of each one's bounding box in (x, y, z) order.

    False if a box has too many for that to be exact.
    """
    for cloud in range(first, last):
        begin, end = row_splits[cloud], row_splits[cloud + 1]
        if begin == end:
            continue
        values, out = flat[3 * begin : 3 * end], numbers[begin:end]
        origin, size = _triple(origins[cloud], 0), _triple(sizes[cloud], 0)
        lowest, highest = _bounds(values)
        low, high = _coords(lowest, origin, size), _coords(highest, origin, size)
        nx, ny, nz = high[0] - low[0] + 1, high[1] - low[1] + 1, high[2] - low[2] + 1
        if not (_fits(min(low), max(high)) and nx * ny * nz < _FIRST_NUMBER):
            return False
        for at in range(len(out)):
            x, y, z = _coords(_triple(values, at), origin, size)
            out[at] = ((x - low[0]) * ny + (y - low[1])) * nz + (z - low[2]) + _FIRST_NUMBER
    return True


@helper
def _triple(flat: Array, at: int) -> _Triple:
    return flat[3 * at], flat[3 * at + 1], flat[3 * at + 2]


@helper
def _bounds(flat: Array) -> tuple[_Triple, _Triple]:
    low = high = _triple(flat, 0)
    for at in range(len(flat) // 3):
        x, y, z = _triple(flat, at)
        low = min(low[0], x), min(low[1], y), min(low[2], z)
        high = max(high[0], x), max(high[1], y), max(high[2], z)
    return low, high


@helper
def _coords(point: _Triple, origin: _Triple, size: _Triple) -> _Triple:
    return (
        np.floor((point[0] - origin[0]) / size[0]),
        np.floor((point[1] - origin[1]) / size[1]),
        np.floor((point[2] - origin[2]) / size[2]),
    )


@helper
def _fits(lowest: float, highest: float) -> bool:
    return (lowest >= -INT64_END) & (highest < INT64_END)
