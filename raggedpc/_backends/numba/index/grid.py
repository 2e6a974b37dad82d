"""A hashed grid. It only proposes candidates; `cells` says why it loses none.

Cells are twice as wide as `cell_sizes` asks, so a ball meets two of them along each axis. Cells
that follow each other along z mostly get buckets that do too, and are then read as one run.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64

from raggedpc._backends.numba.runtime.allocation import Layout
from raggedpc._backends.numba.runtime.compiling import helper, kernel, readonly
from raggedpc._backends.numba.simd import leading_zeros
from raggedpc._backends.numba.sorting.by_counting import sort_into_buckets
from raggedpc._basics.devices import Array
from raggedpc._basics.row_splits import expand_ranges

# In cells. Up to here, rounding moves a point by less than the slack of `cell_sizes`.
_WINDOW = 2.0**30
# Buckets follow z for this many cells at most, so that no column wraps onto itself.
_MAX_COLUMN_BITS = 8
# Odd, with bits that look random.
_X, _Y, _Z, _STIR = map(
    np.uint64, (0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9, 0xD6E8FEB86659FD93)
)
# Sorting and gathering a row costs about as much as scanning this many.
_LEAST_NARROWING = 8
MAX_RUNS = 8


class Hashing(NamedTuple):
    cells_per_unit: float
    window: float
    bits: int
    column_bits: int


@helper
def hashing_for(num_points: int, size: float) -> Hashing:
    bits = max(64 - leading_zeros(np.uint64(num_points)), 1)
    return Hashing(0.5 / size, 2 * size * _WINDOW, bits, min(bits, _MAX_COLUMN_BITS))


@helper
def num_buckets(hashing: Hashing) -> int:
    return (1 << hashing.bits) + (1 << hashing.column_bits)


def table_layout(num_points: int) -> Layout:
    """Room for the bucket splits of up to `num_points`."""
    bits = max(num_points.bit_length(), 1)
    return ((1 << bits) + (1 << min(bits, _MAX_COLUMN_BITS)) + 1,), np.int32


@helper
def bucket_of(hashing: Hashing, point: Any, salt: int) -> int:
    x, y, z = _cell(hashing, point, 0.0)
    return _bucket(hashing, x + salt, y, z)


@helper
def runs_near(hashing: Hashing, point: Any, salt: int, splits: Array, runs: Array) -> int:
    """Fill rows of `runs` with ranges of slots that hold all the point's neighbours; how many."""
    x, y, z = _cell(hashing, point, 0.5)
    last_in_column = (1 << hashing.column_bits) - 1
    layers = 2 if z & last_in_column == last_in_column else 1
    for run in range(4 * layers):
        bucket = _bucket(hashing, x + salt + (run & 1), y + (run >> 1 & 1), z + (run >> 2))
        runs[run, 0] = splits[np.uint64(bucket)]
        runs[run, 1] = splits[np.uint64(bucket + 3 - layers)]
    return 4 * layers


@helper
def _cell(hashing: Hashing, point: Any, shift: float) -> tuple[int, int, int]:
    x, y, z = np.float64(point[0]), np.float64(point[1]), np.float64(point[2])
    # At most once. Under an `if`, LLVM would fold every point and then select.
    while max(abs(x), abs(y), abs(z)) > hashing.window:
        x, y, z = _fold(x, hashing.window), _fold(y, hashing.window), _fold(z, hashing.window)
    scale = hashing.cells_per_unit
    # Half a column up, or flat clouds at z = 0 would always straddle two columns.
    lift = 1 << hashing.column_bits >> 1
    return _floor(x * scale - shift), _floor(y * scale - shift), _floor(z * scale - shift) + lift


@helper
def _floor(value: float) -> int:
    return int(np.floor(value))


@helper
def _fold(coordinate: float, window: float) -> float:
    """Reflect into [-window, window]. Every step is exact."""
    turn = np.fmod(coordinate, 4 * window)
    if abs(turn) > 2 * window:
        turn -= np.copysign(4 * window, turn)
    return np.copysign(2 * window, turn) - turn if abs(turn) > window else turn


@helper
def _bucket(hashing: Hashing, x: int, y: int, z: int) -> int:
    mixed = np.uint64(x) * _X + np.uint64(y) * _Y + np.uint64(z >> hashing.column_bits) * _Z
    column = (mixed ^ mixed >> np.uint64(32)) * _STIR >> np.uint64(64 - hashing.bits)
    return int64(column) + (z & (1 << hashing.column_bits) - 1)


class BatchGrid:
    """One grid over a whole batch. Clouds are hashed apart, but may share buckets."""

    def __init__(self, points: Array, row_splits: Array, size: float) -> None:
        self._size, self._splits = size, np.empty(*table_layout(len(points)))
        self._members, slots = np.empty(len(points), np.int32), np.empty(len(points), np.int32)
        _build(readonly(points), readonly(row_splits), size, slots, self._splits, self._members)

    def rows_near(self, queries: Array, query_splits: Array) -> Array | None:
        """Ascending rows that include every neighbour, or None if they are much of the batch."""
        total = len(self._members)
        runs = np.zeros((len(queries), MAX_RUNS, 2), np.int64)
        _find_runs(readonly(queries), readonly(query_splits), total, self._size, self._splits, runs)
        # Runs that overlap are joined, so that no slot is taken twice.
        starts, stops = np.sort(runs.reshape(-1, 2).T, axis=1)
        starts[1:] = np.maximum(starts[1:], stops[:-1])
        if (stops - starts).sum() * _LEAST_NARROWING > total:
            return None
        return np.sort(self._members[expand_ranges(starts, stops - starts)[0]])


@helper
def _salt(cloud: int) -> int:
    return cloud << 32  # past the window, so that no two clouds have a cell in common


@kernel
def _build(
    points: Array, row_splits: Array, size: float, slots: Array, splits: Array, members: Array
) -> None:
    hashing = hashing_for(len(points), size)
    for cloud in range(len(row_splits) - 1):
        for row in range(row_splits[cloud], row_splits[cloud + 1]):
            slots[row] = bucket_of(hashing, points[row], _salt(cloud))
    sort_into_buckets(num_buckets(hashing), slots, splits)
    for row in range(len(points)):
        members[slots[row]] = row


@kernel
def _find_runs(
    queries: Array, query_splits: Array, num_points: int, size: float, splits: Array, runs: Array
) -> None:
    hashing = hashing_for(num_points, size)
    for cloud in range(len(query_splits) - 1):
        for query in range(query_splits[cloud], query_splits[cloud + 1]):
            runs_near(hashing, queries[query], _salt(cloud), splits, runs[query])
