"""From neighbours' coordinates to their shape, by the steps of `protocol.local_geometry`.

`measure` sums one neighbourhood into a column of a table. `solve` then finishes many columns
together, a lane for each.
"""

from typing import Any

import numpy as np

from raggedpc._backends.numba import simd
from raggedpc._backends.numba.local_geometry.eigen import (
    DIAGONAL,
    EIGEN_ROWS,
    OFF,
    VECTORS,
    diagonalise,
)
from raggedpc._backends.numba.runtime.compiling import helper, subroutine
from raggedpc._backends.numba.simd import (
    LANES,
    STORE_ROOM,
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
_COUNT, _SIDE, _ROUNDING, _ROWS = range(EIGEN_ROWS, EIGEN_ROWS + 4)
_LANE_NUMBERS = np.arange(LANES, dtype=np.float64)


def new_table() -> Array:
    return np.zeros((_ROWS, COLUMNS))


def new_neighbors(most: int) -> Array:
    """Room for the x, y and z of `most` neighbours."""
    return np.empty((3, most + STORE_ROOM))


@subroutine
def measure(neighbors: Array, count: int, epsilon: float, table: Array, column: int) -> None:
    """Write the covariance of the first `count` >= 1 neighbours, whose dtype had this `epsilon`."""
    low_x, high_x = _bounds(neighbors, 0, count)
    low_y, high_y = _bounds(neighbors, 1, count)
    low_z, high_z = _bounds(neighbors, 2, count)
    side = maximum(maximum(maximum(high_x - low_x, high_y - low_y), high_z - low_z), TINY)
    scale, n = 1 / side, np.float64(count)
    sx = sy = sz = xx = yy = zz = yz = zx = xy = splat(0.0)
    for at in range(0, count, LANES):
        present = load(_LANE_NUMBERS, 0) < count - at
        x = (select(present, load(neighbors, (0, at)), low_x) - low_x) * scale
        y = (select(present, load(neighbors, (1, at)), low_y) - low_y) * scale
        z = (select(present, load(neighbors, (2, at)), low_z) - low_z) * scale
        sx, sy, sz = _add(sx, x, n), _add(sy, y, n), _add(sz, z, n)
        xx, yy, zz = _add(xx, x * x, n), _add(yy, y * y, n), _add(zz, z * z, n)
        yz, zx, xy = _add(yz, y * z, n), _add(zx, z * x, n), _add(xy, x * y, n)
    share = 1 / n
    mx, my, mz = sum_of_lanes(sx) * share, sum_of_lanes(sy) * share, sum_of_lanes(sz) * share
    table[DIAGONAL, column] = sum_of_lanes(xx) * share - mx * mx
    table[DIAGONAL + 1, column] = sum_of_lanes(yy) * share - my * my
    table[DIAGONAL + 2, column] = sum_of_lanes(zz) * share - mz * mz
    table[OFF, column] = sum_of_lanes(yz) * share - my * mz
    table[OFF + 1, column] = sum_of_lanes(zx) * share - mz * mx
    table[OFF + 2, column] = sum_of_lanes(xy) * share - mx * my
    highest = maximum(maximum(high_x, high_y), high_z)
    largest = maximum(highest, -minimum(minimum(low_x, low_y), low_z))
    table[_COUNT, column], table[_SIDE, column] = n, side
    table[_ROUNDING, column] = largest * epsilon * scale


@subroutine
def solve(table: Array, count: int) -> None:
    """Turn the first `count` columns into what `write` takes."""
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
        is_clear = middle - least > load(table, (_COUNT, at)) * SUM_ERROR + doubt
        deciding = select(abs(z) > LEVEL, z, select(abs(y) > LEVEL, y, x))
        sign, side = select(deciding < 0, splat(-1.0), 1.0), load(table, (_SIDE, at))
        for axis in range(3):
            variance, component = ((most, x), (middle, y), (least, z))[axis]
            store(table, (DIAGONAL + axis, at), variance * side * side)
            store(table, (VECTORS + axis, at), select(is_clear, component * sign + 0.0, 0.0))


@helper
def write(table: Array, column: int, out: Shapes, row: int) -> None:
    out.counts[row] = table[_COUNT, column]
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
def _add(total: Any, terms: Any, n: float) -> Any:
    return total + ((terms + n) - n)


@helper
def _triple(table: Array, row: int, at: int) -> tuple[Any, Any, Any]:
    return load(table, (row, at)), load(table, (row + 1, at)), load(table, (row + 2, at))


@helper
def _pick(mask: Any, chosen: Any, x: Any, y: Any, z: Any) -> tuple[Any, Any, Any]:
    return select(mask, chosen[0], x), select(mask, chosen[1], y), select(mask, chosen[2], z)
