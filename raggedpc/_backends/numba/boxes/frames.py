"""One box inside a kernel, and the test that decides."""

from typing import Any, NamedTuple

from raggedpc._backends.numba.runtime.compiling import helper
from raggedpc._backends.protocol.boxes import Boxes


class Box(NamedTuple):
    """A row of `Boxes.frames`, the columns of its axes, and its cloud's range."""

    a: float
    b: float
    up: float
    half_length: float
    half_width: float
    half_height: float
    cos: float
    sin: float
    b_axis: int
    up_axis: int
    start: int
    stop: int


@helper
def box_at(boxes: Boxes, number: int, start: int, stop: int) -> Box:
    f, up_axis = boxes.frames[number], boxes.up_axis
    return Box(f[0], f[1], f[2], f[3], f[4], f[5], f[6], f[7], 3 - up_axis, up_axis, start, stop)


@helper
def contains(box: Box, a: Any, b: Any, up: Any) -> Any:
    """For one point's coordinates on the box's three axes, or for vectors of them."""
    da, db = a - box.a, b - box.b
    return (
        (abs(da * box.cos + db * box.sin) <= box.half_length)
        & (abs(db * box.cos - da * box.sin) <= box.half_width)
        & (abs(up - box.up) <= box.half_height)
    )
