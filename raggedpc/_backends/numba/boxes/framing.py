"""From users' boxes to frames, with the arithmetic of `frames_of` and `cos_and_sin`."""

import math
from typing import Any

import numpy as np

from raggedpc._backends.numba.runtime.compiling import helper, kernel, readonly
from raggedpc._basics.angles import MANY_TURNS, QUARTER_TURN, SERIES
from raggedpc._basics.devices import Array


def frame_boxes(
    values: Array,
    box_splits: Array,
    row_splits: Array,
    convention: str,
    margin: Array,
    dtype: np.dtype[Any],
) -> tuple[Array, int] | None:
    frames = np.empty((len(values), 8), dtype)
    is_bottom, is_camera = convention == "bottom", convention == "kitti_camera"
    is_sound = _frame(readonly(values), is_bottom, is_camera, *margin.tolist(), frames)
    return (frames, 0) if is_sound else None


@kernel
def _frame(
    boxes: Array,
    is_bottom: bool,
    is_camera: bool,
    length_margin: float,
    width_margin: float,
    height_margin: float,
    frames: Array,
) -> bool:
    """Whether every box is sound."""
    is_sound = True
    for number in range(len(boxes)):
        box, frame = boxes[number], frames[number]
        is_sound &= (box[3] >= 0) & (box[4] >= 0) & (box[5] >= 0)
        length, width, height = box[3] * 0.5, box[4] * 0.5, box[5] * 0.5  # float64
        cos, sin = _cos_and_sin(np.float64(box[6]))
        b, up = box[1], box[2] + height if is_bottom else box[2]
        if is_camera:
            length, height, sin, b, up = height, length, -sin, box[2], box[1] - length
        frame[0], frame[1], frame[2], frame[6], frame[7] = box[0], b, up, cos, sin
        frame[3], frame[4] = length + length_margin, width + width_margin
        frame[5] = height + height_margin
        for column in range(8):
            is_sound &= abs(frame[column]) < np.inf
    return is_sound


@helper
def _cos_and_sin(angle: float) -> tuple[float, float]:
    rest = angle if abs(angle) < MANY_TURNS else np.fmod(angle, MANY_TURNS)
    quarters = np.rint(rest * (2 / math.pi))
    for part in QUARTER_TURN:
        rest -= quarters * part
    square, even, odd = rest * rest, 0.0, 0.0
    for even_term, odd_term in SERIES:
        even, odd = (even + even_term) * square, (odd + odd_term) * square
    cos, sin = 1.0 + even, rest + rest * odd
    quadrant = int(quarters if math.isfinite(quarters) else 0.0)
    sign = 1.0 - (quadrant & 2)
    return (-sin if quadrant & 1 else cos) * sign, (cos if quadrant & 1 else sin) * sign
