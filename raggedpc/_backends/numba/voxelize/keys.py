"""Voxel coordinates, and where a cloud's extent allows, one narrow key in their place."""

import math
from collections.abc import Callable

import numpy as np

from raggedpc._backends.numba.runtime.compiling import helper, kernel, readonly
from raggedpc._backends.numba.runtime.threads import for_spans
from raggedpc._backends.voxel_rule import INT64_END
from raggedpc._basics.devices import Array

# From here to twice as much, consecutive whole float64 have consecutive bit patterns. Numbering
# voxels in that range spares a conversion to int64, which AVX2 cannot do on vectors.
FIRST_NUMBER = 2.0**52
# The bulk of an axis is the range of this many of its coordinates, less a share at either end.
_SAMPLE_SIZE = 1024
_SHARE_LEFT_OUT = 1 / 400

Triple = tuple[float, float, float]


def voxel_coords(points: Array, row_splits: Array, origins: Array, sizes: Array) -> Array | None:
    inputs = tuple(map(readonly, (points.reshape(-1), row_splits, origins, sizes)))
    coords = np.empty((3, len(points)), np.int64)
    return coords if all(_fill_axis(inputs, axis, coords[axis]) for axis in range(3)) else None


def voxel_keys(points: Array, row_splits: Array, origins: Array, sizes: Array) -> Array | None:
    inputs = tuple(map(readonly, (points.reshape(-1), row_splits, origins, sizes)))
    numbers = np.empty(len(points), np.float64)

    def number(first: int, last: int) -> bool:
        return bool(_number_voxels(*inputs, numbers, first, last))

    if _all_spans(number, len(sizes), len(points)) or _number_without_gaps(inputs, numbers):
        return numbers.view(np.int64)[None]
    return voxel_coords(points, row_splits, origins, sizes)


def _fill_axis(inputs: tuple[Array, ...], axis: int, coords: Array) -> bool:
    def fill(start: int, stop: int) -> bool:
        cloud = int(np.searchsorted(inputs[1], start, side="right")) - 1
        return bool(_fill_coords(*inputs, axis, coords, cloud, start, stop))

    return _all_spans(fill, len(coords), len(coords))


def _number_without_gaps(inputs: tuple[Array, ...], numbers: Array) -> bool:
    """Number the voxels with the empty space before far points left out. False if too many.

    The bulk, a box judged by a sample, keeps its voxels. The few coordinates outside it are ranked.
    """
    sample = _coords_of_rows(inputs, np.arange(0, len(numbers), len(numbers) // _SAMPLE_SIZE + 1))
    if sample is None:
        return False
    sample.sort(axis=1)
    left_out = int(sample.shape[1] * _SHARE_LEFT_OUT)
    lows, highs = sample[:, left_out].tolist(), sample[:, -1 - left_out].tolist()
    low, high = tuple(map(float, lows)), tuple(map(float, highs))
    is_far = np.empty(len(numbers), np.bool_)
    _mark_far(*inputs, low, high, is_far)
    far = is_far.nonzero()[0]
    if (coords := _coords_of_rows(inputs, far)) is None:
        return False
    starts, widths = zip(*map(_close_gaps, coords, lows, highs), strict=True)
    if math.prod(widths) >= FIRST_NUMBER:
        return False
    first = FIRST_NUMBER + float(np.ravel_multi_index(starts, widths))
    _number_bulk(*inputs, low, float(widths[1]), float(widths[2]), first, numbers)
    numbers[far] = FIRST_NUMBER + np.ravel_multi_index(tuple(coords), widths)
    return True


def _coords_of_rows(inputs: tuple[Array, ...], rows: Array) -> Array | None:
    flat, row_splits, origins, sizes = inputs
    points = flat.reshape(-1, 3).take(rows, axis=0)
    return voxel_coords(points, rows.searchsorted(row_splits), origins, sizes)


def _close_gaps(coords: Array, low: int, high: int) -> tuple[int, int]:
    """Renumber from 0, without gaps outside `low` to `high`. Returns the new `low` and width."""
    outside = np.unique(coords[(coords < low) | (coords > high)])
    in_bulk = np.minimum(np.maximum(coords, low), high) - low
    coords[:] = outside.searchsorted(coords) + in_bulk + (coords > high)
    return int(outside.searchsorted(low)), high - low + 1 + len(outside)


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
    axis: int,
    coords: Array,
    cloud: int,
    start: int,
    stop: int,
) -> bool:
    """Owns the points from `start`, which is in `cloud`, to `stop`. False if one does not fit."""
    fits = True
    while start < stop:
        end = min(row_splits[cloud + 1], stop)
        values, out = flat[3 * start + axis : 3 * end], coords[start:end]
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
        origin, size = triple(origins[cloud], 0), triple(sizes[cloud], 0)
        lowest, highest = _bounds(values)
        low, high = coords_of(lowest, origin, size), coords_of(highest, origin, size)
        nx, ny, nz = high[0] - low[0] + 1, high[1] - low[1] + 1, high[2] - low[2] + 1
        if not (_fits(min(low), max(high)) and nx * ny * nz < FIRST_NUMBER):
            return False
        _number_in_box(values, origin, size, low, ny, nz, FIRST_NUMBER, out)
    return True


@kernel
def _mark_far(
    flat: Array,
    row_splits: Array,
    origins: Array,
    sizes: Array,
    low: Triple,
    high: Triple,
    is_far: Array,
) -> None:
    for cloud in range(len(sizes)):
        begin, end = row_splits[cloud], row_splits[cloud + 1]
        values, out = flat[3 * begin : 3 * end], is_far[begin:end]
        origin, size = triple(origins[cloud], 0), triple(sizes[cloud], 0)
        for at in range(len(out)):
            x, y, z = coords_of(triple(values, at), origin, size)
            is_below = (x < low[0]) | (y < low[1]) | (z < low[2])
            out[at] = is_below | (x > high[0]) | (y > high[1]) | (z > high[2])


@kernel
def _number_bulk(
    flat: Array,
    row_splits: Array,
    origins: Array,
    sizes: Array,
    low: Triple,
    ny: float,
    nz: float,
    first: float,
    numbers: Array,
) -> None:
    """All clouds share one box. Points outside it get junk."""
    for cloud in range(len(sizes)):
        begin, end = row_splits[cloud], row_splits[cloud + 1]
        values, out = flat[3 * begin : 3 * end], numbers[begin:end]
        origin, size = triple(origins[cloud], 0), triple(sizes[cloud], 0)
        _number_in_box(values, origin, size, low, ny, nz, first, out)


@helper
def _number_in_box(
    flat: Array,
    origin: Triple,
    size: Triple,
    low: Triple,
    ny: float,
    nz: float,
    first: float,
    numbers: Array,
) -> None:
    """The voxel `low` gets the number `first`."""
    for at in range(len(numbers)):
        x, y, z = coords_of(triple(flat, at), origin, size)
        numbers[at] = ((x - low[0]) * ny + (y - low[1])) * nz + (z - low[2]) + first


@helper
def triple(flat: Array, at: int) -> Triple:
    return flat[3 * at], flat[3 * at + 1], flat[3 * at + 2]


@helper
def _bounds(flat: Array) -> tuple[Triple, Triple]:
    low = high = triple(flat, 0)
    for at in range(len(flat) // 3):
        x, y, z = triple(flat, at)
        low = min(low[0], x), min(low[1], y), min(low[2], z)
        high = max(high[0], x), max(high[1], y), max(high[2], z)
    return low, high


@helper
def coords_of(point: Triple, origin: Triple, size: Triple) -> Triple:
    return (
        np.floor((point[0] - origin[0]) / size[0]),
        np.floor((point[1] - origin[1]) / size[1]),
        np.floor((point[2] - origin[2]) / size[2]),
    )


@helper
def _fits(lowest: float, highest: float) -> bool:
    return (lowest >= -INT64_END) & (highest < INT64_END)
