"""Voxel coordinates, and where a cloud's extent allows, one narrow key in their place."""

import math
from collections.abc import Callable

import numpy as np

from raggedpc._backends.numba import simd
from raggedpc._backends.numba.index import parts
from raggedpc._backends.numba.runtime.compiling import helper, kernel, readonly
from raggedpc._backends.numba.runtime.threads import for_each, for_spans, threads_for
from raggedpc._backends.voxel_rule import INT64_END
from raggedpc._basics.devices import Array

# From here to twice as much, consecutive whole float64 have consecutive bit patterns. Numbering
# voxels in that range spares a conversion to int64, which AVX2 cannot do on vectors.
FIRST_NUMBER = 2.0**52
# The bulk of an axis is the range of this many of its coordinates, less a share at either end.
_SAMPLE_SIZE = 1024
_SHARE_LEFT_OUT = 1 / 400
_LARGEST_SPAN = 1 << 20
# Numbering, or finding the corners, takes about one simple step for this many points.
_POINTS_PER_STEP = 4

Triple = tuple[float, float, float]


def voxel_coords(points: Array, row_splits: Array, origins: Array, sizes: Array) -> Array | None:
    inputs = tuple(map(readonly, (points.reshape(-1), row_splits, origins, sizes)))
    coords = np.empty((3, len(points)), np.int64)
    return coords if all(_fill_axis(inputs, axis, coords[axis]) for axis in range(3)) else None


def voxel_keys(points: Array, row_splits: Array, origins: Array, sizes: Array) -> Array | None:
    inputs = tuple(map(readonly, (points.reshape(-1), row_splits, origins, sizes)))
    numbers = np.empty(len(points), np.float64)
    is_done = _number_in_bounds(readonly(points), inputs[1], inputs[2], inputs[3], numbers)
    if is_done or _number_without_gaps(inputs, numbers):
        return numbers.view(np.int64)[None]
    return voxel_coords(points, row_splits, origins, sizes)


def _number_in_bounds(
    points: Array, row_splits: Array, origins: Array, sizes: Array, numbers: Array
) -> bool:
    threads, outcomes, jobs = threads_for(len(points) // _POINTS_PER_STEP), [], []
    size = parts.share_size(len(points), threads, _LARGEST_SPAN)
    for first, stop, pieces in parts.cut_batch(row_splits, size):
        if pieces == 1:
            jobs.append((first, row_splits[first : stop + 1], np.empty((0, 3), points.dtype)))
            continue
        spans = parts.even_spans(int(row_splits[first]), int(row_splits[stop]), pieces)
        corners = _corners_of(points, spans)
        jobs += [(first, readonly(np.array(span, np.int64)), corners) for span in spans]

    def number(job: tuple[int, Array, Array]) -> None:
        first, splits, corners = job
        inputs = points.reshape(-1), splits, origins[first:], sizes[first:], readonly(corners)
        outcomes.append(_number_voxels(points, *inputs, numbers))

    for_each(number, jobs, threads)
    return all(outcomes)


def _corners_of(points: Array, spans: list[tuple[int, int]]) -> Array:
    """Two for each span, as points."""
    corners = np.empty((len(spans), 2, 3), points.dtype)

    def find(span: int) -> None:
        corners[span] = _bounds(points[slice(*spans[span])])

    threads = threads_for((spans[-1][1] - spans[0][0]) // _POINTS_PER_STEP)
    for_each(find, range(len(spans)), threads)
    return corners.reshape(-1, 3)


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
    points: Array,
    flat: Array,
    splits: Array,
    origins: Array,
    sizes: Array,
    corners: Array,
    numbers: Array,
) -> bool:
    """Owns the points of `splits`, and numbers the voxels of each cloud's box in (x, y, z) order.

    For a part of a cloud, `corners` span that box. False if it has too many voxels to be exact.
    The points come `flat` too, since LLVM makes vectors only of loops whose stride it knows.
    """
    for cloud in range(len(splits) - 1):
        begin, end = splits[cloud], splits[cloud + 1]
        if begin == end:
            continue
        values, out = flat[3 * begin : 3 * end], numbers[begin:end]
        origin, size = triple(origins[cloud], 0), triple(sizes[cloud], 0)
        lowest, highest = _bounds(corners if len(corners) else points[begin:end])
        low, high = coords_of(lowest, origin, size), coords_of(highest, origin, size)
        nx, ny, nz = high[0] - low[0] + 1, high[1] - low[1] + 1, high[2] - low[2] + 1
        if not (_fits(min(low), max(high)) and nx * ny * nz < FIRST_NUMBER):
            return False
        if not _number_in_box(values, origin, size, low, ny, nz, FIRST_NUMBER, out):
            return False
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
            is_above = (x >= low[0]) & (y >= low[1]) & (z >= low[2])  # which NaN is not
            out[at] = not (is_above & (x <= high[0]) & (y <= high[1]) & (z <= high[2]))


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
) -> bool:
    """The voxel `low` gets the number `first`. False if a point is NaN."""
    is_sound = True
    for at in range(len(numbers)):
        x, y, z = coords_of(triple(flat, at), origin, size)
        number = ((x - low[0]) * ny + (y - low[1])) * nz + (z - low[2]) + first
        numbers[at] = number
        is_sound &= number == number
    return is_sound


@helper
def triple(flat: Array, at: int) -> Triple:
    return flat[3 * at], flat[3 * at + 1], flat[3 * at + 2]


@kernel
def _bounds(points: Array) -> tuple[Triple, Triple]:
    x, y, z = points[0, 0], points[0, 1], points[0, 2]
    low = high = simd.splat(x), simd.splat(y), simd.splat(z)
    row = 0
    while row < len(points):
        if row + simd.LANES <= len(points):
            xs, ys, zs = simd.load_xyz(points, row)
            row += simd.LANES
        else:
            x, y, z = points[row, 0], points[row, 1], points[row, 2]
            xs, ys, zs = simd.splat(x), simd.splat(y), simd.splat(z)
            row += 1
        low = simd.minimum(xs, low[0]), simd.minimum(ys, low[1]), simd.minimum(zs, low[2])
        high = simd.maximum(xs, high[0]), simd.maximum(ys, high[1]), simd.maximum(zs, high[2])
    return (
        (simd.lowest_lane(low[0]), simd.lowest_lane(low[1]), simd.lowest_lane(low[2])),
        (simd.highest_lane(high[0]), simd.highest_lane(high[1]), simd.highest_lane(high[2])),
    )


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
