"""From neighbours' coordinates to their shape, by the steps of `protocol.local_geometry`.

`measure` sums one neighbourhood into a column of a table, where its eigenvectors will be. `solve`
then finishes many columns together, a lane for each.
"""

from typing import Any

import numpy as np

from raggedpc._backends.numba import simd
from raggedpc._backends.numba.index.point_lists import Triple
from raggedpc._backends.numba.local_geometry.eigen import (
    DIAGONAL,
    EIGEN_ROWS,
    OFF,
    VECTORS,
    diagonalise,
)
from raggedpc._backends.numba.runtime.allocation import empty_aligned
from raggedpc._backends.numba.runtime.compiling import helper, subroutine
from raggedpc._backends.numba.simd import (
    LANES,
    STORE_ROOM,
    divide,
    load,
    maximum,
    minimum,
    select,
    splat,
    square_root,
    store,
    sum_of_lanes,
)
from raggedpc._backends.protocol.local_geometry import LEVEL, SUM_ERROR, TINY, Shapes
from raggedpc._basics.devices import Array

COLUMNS = 64
COUNT, _SIDE, _ROUNDING, _ROWS = range(EIGEN_ROWS, EIGEN_ROWS + 4)
_LANE_NUMBERS = np.arange(LANES, dtype=np.float64)


def new_table() -> Array:
    table = empty_aligned((_ROWS, COLUMNS), np.float64)
    table[:] = 1  # `solve` takes whole vectors, and junk could be denormal and slow
    return table


def new_neighbors(most: int) -> Array:
    """Room for the x, y and z of `most` neighbours."""
    return empty_aligned((3, most + STORE_ROOM + -most % LANES), np.float64)


@subroutine
def measure(neighbors: Array, count: int, epsilon: float, table: Array, column: int) -> None:
    """Sum the first `count` >= 1 neighbours, whose dtype had this `epsilon`."""
    low_x, high_x = _bounds(neighbors, 0, count)
    low_y, high_y = _bounds(neighbors, 1, count)
    low_z, high_z = _bounds(neighbors, 2, count)
    low, n, sums = (low_x, low_y, low_z), np.float64(count), _no_sums()
    side, largest = _extent(low, (high_x, high_y, high_z))
    scale = 1 / side
    for at in range(0, count, LANES):
        present = load(_LANE_NUMBERS, 0) < count - at
        sums = _add_points(sums, _triple(neighbors, 0, at), present, low, scale, n)
    for term in range(len(sums)):
        table[VECTORS + term, column] = sum_of_lanes(sums[term])
    table[COUNT, column], table[_SIDE, column] = n, side
    table[_ROUNDING, column] = largest * epsilon * scale


@helper
def measure_lanes(neighbors: Array, longest: int, epsilon: float, table: Array, at: int) -> None:
    """As `measure`, for `LANES` columns from `at` on, which is quicker for short rows.

    Their `COUNT` is set. `neighbors` holds `longest` vectors, where a shorter row repeats a point.
    """
    low = high = _triple(neighbors, 0, 0)
    for slot in range(1, longest):
        x, y, z = _triple(neighbors, 0, slot * LANES)
        low = minimum(x, low[0]), minimum(y, low[1]), minimum(z, low[2])
        high = maximum(x, high[0]), maximum(y, high[1]), maximum(z, high[2])
    n, sums, (side, largest) = load(table, (COUNT, at)), _no_sums(), _extent(low, high)
    scale = divide(splat(1.0), side)
    for slot in range(longest):
        sums = _add_points(sums, _triple(neighbors, 0, slot * LANES), n > slot, low, scale, n)
    for term in range(len(sums)):
        store(table, (VECTORS + term, at), sums[term])
    store(table, (_SIDE, at), side)
    store(table, (_ROUNDING, at), largest * epsilon * scale)


@subroutine
def solve(table: Array, count: int) -> None:
    """Turn the first `count` columns into what `write` takes."""
    for at in range(0, count, LANES):
        _covariance_from_sums(table, at)
    diagonalise(table, count)
    for at in range(0, count, LANES):
        a, b, c = _triple(table, DIAGONAL, at)
        x, y, z = _triple(table, VECTORS, at)
        x, y, z = _pick(b < a, _triple(table, VECTORS + 3, at), x, y, z)
        x, y, z = _pick(c < minimum(a, b), _triple(table, VECTORS + 6, at), x, y, z)
        least = maximum(minimum(minimum(a, b), c), 0)
        middle = maximum(maximum(minimum(a, b), minimum(maximum(a, b), c)), 0)
        most = maximum(maximum(maximum(a, b), c), 0)
        doubt = load(table, (_ROUNDING, at)) * (square_root(middle) + square_root(least))
        is_clear = middle - least > load(table, (COUNT, at)) * SUM_ERROR + doubt
        deciding = select(abs(z) > LEVEL, z, select(abs(y) > LEVEL, y, x))
        sign, side = select(deciding < 0, splat(-1.0), 1.0), load(table, (_SIDE, at))
        for axis in range(3):
            variance, component = ((most, x), (middle, y), (least, z))[axis]
            store(table, (DIAGONAL + axis, at), variance * side * side)
            store(table, (VECTORS + axis, at), select(is_clear, component * sign + 0.0, 0.0))


@helper
def write(table: Array, column: int, out: Shapes, row: int) -> None:
    out.counts[row] = table[COUNT, column]
    for axis in range(3):
        out.eigenvalues[row, axis] = table[DIAGONAL + axis, column]
        out.normals[row, axis] = table[VECTORS + axis, column]


@helper
def _bounds(neighbors: Array, axis: int, count: int) -> tuple[float, float]:
    last = (count - 1) & -LANES
    present = load(_LANE_NUMBERS, 0) < count - last
    low = high = select(present, load(neighbors, (axis, last)), neighbors[axis, 0])
    for at in range(0, last, LANES):
        lanes = load(neighbors, (axis, at))
        low, high = minimum(low, lanes), maximum(high, lanes)
    return simd.lowest_lane(low), simd.highest_lane(high)


@helper
def _extent(low: Triple, high: Triple) -> tuple[Any, Any]:
    """A box's longest side, and the size of its largest coordinate."""
    side = maximum(maximum(maximum(high[0] - low[0], high[1] - low[1]), high[2] - low[2]), TINY)
    highest = maximum(maximum(high[0], high[1]), high[2])
    return side, maximum(highest, minimum(minimum(low[0], low[1]), low[2]) * -1.0)


@helper
def _no_sums() -> tuple[Any, ...]:
    zero = splat(0.0)
    return zero, zero, zero, zero, zero, zero, zero, zero, zero


@helper
def _add_points(
    sums: tuple[Any, ...], points: Triple, present: Any, low: Triple, scale: Any, n: Any
) -> tuple[Any, ...]:
    """The sums are of x, y and z, of their squares, and of yz, zx and xy."""
    x = select(present, (points[0] - low[0]) * scale, 0.0)
    y = select(present, (points[1] - low[1]) * scale, 0.0)
    z = select(present, (points[2] - low[2]) * scale, 0.0)
    return (
        _add(sums[:3], x, y, z, n)
        + _add(sums[3:6], x * x, y * y, z * z, n)
        + _add(sums[6:], y * z, z * x, x * y, n)
    )


@helper
def _add(sums: tuple[Any, ...], a: Any, b: Any, c: Any, n: Any) -> Triple:
    return sums[0] + ((a + n) - n), sums[1] + ((b + n) - n), sums[2] + ((c + n) - n)


@helper
def _covariance_from_sums(table: Array, at: int) -> None:
    share = divide(splat(1.0), load(table, (COUNT, at)))
    x, y, z = _triple(table, VECTORS, at)
    means = x * share, y * share, z * share
    for axis in range(3):
        own, first, second = means[axis], means[(axis + 1) % 3], means[(axis + 2) % 3]
        squares = load(table, (VECTORS + 3 + axis, at))
        products = load(table, (VECTORS + 6 + axis, at))
        store(table, (DIAGONAL + axis, at), squares * share - own * own)
        store(table, (OFF + axis, at), products * share - first * second)


@helper
def _triple(table: Array, row: int, at: int) -> tuple[Any, Any, Any]:
    return load(table, (row, at)), load(table, (row + 1, at)), load(table, (row + 2, at))


@helper
def _pick(mask: Any, chosen: Any, x: Any, y: Any, z: Any) -> tuple[Any, Any, Any]:
    return select(mask, chosen[0], x), select(mask, chosen[1], y), select(mask, chosen[2], z)
