"""The IoU of one box with a list of others, with the twin's arithmetic in each lane."""

from typing import Any, NamedTuple

import numpy as np

from raggedpc._backends.numba.runtime.compiling import helper, subroutine
from raggedpc._backends.numba.runtime.interrupts import allow_interrupt
from raggedpc._backends.numba.simd import (
    LANES,
    bits,
    divide,
    load,
    maximum,
    minimum,
    select,
    splat,
    store,
)
from raggedpc._backends.protocol.box_overlap import ALIGNED, TOUCHING
from raggedpc._basics.devices import Array

COLUMNS = 8
_UP, _HEIGHT = 2, 5
_VECTOR_STEPS = 64


class _Frames(NamedTuple):
    """A vector for each column. Sizes are halves."""

    a: Any
    b: Any
    up: Any
    length: Any
    width: Any
    height: Any
    cos: Any
    sin: Any


@subroutine
def ious_with(
    own: Array, frames: Array, others: Array, in_3d: bool, lanes: Array, ious: Array
) -> None:
    """Of the frame `own` with each `frames[others]`. `lanes` is scratch for `COLUMNS` vectors."""
    for start in range(0, len(others), LANES):
        allow_interrupt(_VECTOR_STEPS)
        for lane in range(LANES):
            other = frames[np.uint64(others[np.uint64(min(start + lane, len(others) - 1))])]
            for column in range(COLUMNS):
                lanes[np.uint64(column * LANES + lane)] = other[column]
        is_less = load(lanes, 0) < own[0]
        if bits(load(lanes, 0) == own[0]):
            for column in range(COLUMNS - 1, -1, -1):
                if in_3d or column not in (_UP, _HEIGHT):
                    theirs = load(lanes, column * LANES)
                    is_less = (theirs < own[column]) | ((theirs == own[column]) & is_less)
        first, second = _pick(lanes, own, is_less, in_3d), _pick(lanes, own, ~is_less, in_3d)
        store(ious, start, _ious(first, second))


@helper
def _pick(lanes: Array, own: Array, takes_lanes: Any, in_3d: bool) -> _Frames:
    return _Frames(
        select(takes_lanes, load(lanes, 0), own[0]),
        select(takes_lanes, load(lanes, LANES), own[1]),
        select(takes_lanes, load(lanes, _UP * LANES), own[_UP]) if in_3d else splat(0.0),
        select(takes_lanes, load(lanes, 3 * LANES), own[3]),
        select(takes_lanes, load(lanes, 4 * LANES), own[4]),
        select(takes_lanes, load(lanes, _HEIGHT * LANES), own[_HEIGHT]) if in_3d else splat(1.0),
        select(takes_lanes, load(lanes, 6 * LANES), own[6]),
        select(takes_lanes, load(lanes, 7 * LANES), own[7]),
    )


@helper
def _ious(p: _Frames, q: _Frames) -> Any:
    zero, da, db, z = splat(0.0), q.a - p.a, q.b - p.b, q.up - p.up
    x, y = da * p.cos + db * p.sin, db * p.cos - da * p.sin
    c, s = q.cos * p.cos + q.sin * p.sin, q.sin * p.cos - q.cos * p.sin
    is_askew, is_not_across = abs(s) > ALIGNED, abs(c) > ALIGNED
    c = select(is_askew, select(is_not_across, c, 0.0), 1.0)
    s = select(is_askew, select(is_not_across, s, 1.0), 0.0)
    lx, ly, wx, wy = q.length * c, q.length * s, q.width * s * -1.0, q.width * c
    meet = (
        (abs(x) < (p.length + (abs(lx) + abs(wx))) * TOUCHING)
        & (abs(y) < (p.width + (abs(ly) + abs(wy))) * TOUCHING)
        & (abs(x * c + y * s) < (q.length + (p.length * abs(c) + p.width * abs(s))) * TOUCHING)
        & (abs(y * c - x * s) < (q.width + (p.length * abs(s) + p.width * abs(c))) * TOUCHING)
        & (abs(z) < (p.height + q.height) * TOUCHING)
    )
    if not bits(meet):
        return zero
    x0, x1, x2, x3 = x + lx + wx, x - lx + wx, x - lx - wx, x + lx - wx
    y0, y1, y2, y3 = y + ly + wy, y - ly + wy, y - ly - wy, y + ly - wy
    sides = _area_under(x0, y0, x1, y1, p) + _area_under(x2, y2, x3, y3, p)
    area = sides + (_area_under(x1, y1, x2, y2, p) + _area_under(x3, y3, x0, y0, p))
    volume = p.length * 4.0 * p.width * (p.height * 2.0)
    other_volume = q.length * 4.0 * q.width * (q.height * 2.0)
    shared = area * (minimum(p.height, z + q.height) - maximum(zero - p.height, z - q.height))
    shared = minimum(shared, minimum(volume, other_volume))
    return select(meet & (shared > 0.0), divide(shared, volume + other_volume - shared), 0.0)


@helper
def _area_under(x0: Any, y0: Any, x1: Any, y1: Any, box: _Frames) -> Any:
    start, stop = _clamp(x0, box.length), _clamp(x1, box.length)
    first = y0 + divide(start - x0, x1 - x0) * (y1 - y0)
    last = y0 + divide(stop - x0, x1 - x0) * (y1 - y0)
    low, high = minimum(first, last), maximum(first, last)
    floor, ceiling = _clamp(low, box.width), _clamp(high, box.width)
    within = (ceiling - floor) * ((floor + ceiling) * 0.5)
    mean = divide((floor - low) * floor + (high - ceiling) * ceiling + within, high - low)
    return select(start != stop, (start - stop) * select(ceiling > floor, mean, floor), 0.0)


@helper
def _clamp(value: Any, limit: Any) -> Any:
    return minimum(maximum(value, limit * -1.0), limit)
