"""The IoU of two boxes, with the twin's arithmetic."""

from typing import NamedTuple

from raggedpc._backends.numba.runtime.compiling import helper, subroutine
from raggedpc._backends.protocol.box_overlap import ALIGNED, TOUCHING
from raggedpc._basics.devices import Array


class Frame(NamedTuple):
    """Sizes are halves."""

    a: float
    b: float
    up: float
    length: float
    width: float
    height: float
    cos: float
    sin: float


@helper
def frame_at(frames: Array, box: int, in_3d: bool) -> Frame:
    f = frames[box]
    return Frame(f[0], f[1], f[2] if in_3d else 0.0, f[3], f[4], f[5] if in_3d else 1.0, f[6], f[7])


@helper
def volume_of(box: Frame) -> float:
    return 4 * box.length * box.width * (2 * box.height)


@subroutine
def iou(one: Frame, other: Frame) -> float:
    p, q = (other, one) if other < one else (one, other)
    da, db, z = q.a - p.a, q.b - p.b, q.up - p.up
    x, y = da * p.cos + db * p.sin, db * p.cos - da * p.sin
    c, s = q.cos * p.cos + q.sin * p.sin, q.sin * p.cos - q.cos * p.sin
    if abs(s) <= ALIGNED:
        c, s = 1.0, 0.0
    elif abs(c) <= ALIGNED:
        c, s = 0.0, 1.0
    lx, ly, wx, wy = q.length * c, q.length * s, -q.width * s, q.width * c
    if not (
        (abs(x) < (p.length + (abs(lx) + abs(wx))) * TOUCHING)
        & (abs(y) < (p.width + (abs(ly) + abs(wy))) * TOUCHING)
        & (abs(x * c + y * s) < (q.length + (p.length * abs(c) + p.width * abs(s))) * TOUCHING)
        & (abs(y * c - x * s) < (q.width + (p.length * abs(s) + p.width * abs(c))) * TOUCHING)
        & (abs(z) < (p.height + q.height) * TOUCHING)
    ):
        return 0.0
    x0, x1, x2, x3 = x + lx + wx, x - lx + wx, x - lx - wx, x + lx - wx
    y0, y1, y2, y3 = y + ly + wy, y - ly + wy, y - ly - wy, y + ly - wy
    sides = _area_under(x0, y0, x1, y1, p) + _area_under(x2, y2, x3, y3, p)
    area = sides + (_area_under(x1, y1, x2, y2, p) + _area_under(x3, y3, x0, y0, p))
    shared = area * (min(p.height, z + q.height) - max(-p.height, z - q.height))
    shared = min(shared, min(volume_of(p), volume_of(q)))
    return shared / (volume_of(p) + volume_of(q) - shared) if shared > 0 else 0.0


@helper
def _area_under(x0: float, y0: float, x1: float, y1: float, box: Frame) -> float:
    start, stop = _clamp(x0, box.length), _clamp(x1, box.length)
    first = y0 + (start - x0) / (x1 - x0) * (y1 - y0)
    last = y0 + (stop - x0) / (x1 - x0) * (y1 - y0)
    low, high = min(first, last), max(first, last)
    floor, ceiling = _clamp(low, box.width), _clamp(high, box.width)
    within = (ceiling - floor) * ((floor + ceiling) * 0.5)
    mean = ((floor - low) * floor + (high - ceiling) * ceiling + within) / (high - low)
    area = (start - stop) * (mean if ceiling > floor else floor)
    return area if start != stop else 0.0


@helper
def _clamp(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)
