"""What the box searches of all back ends share."""

from typing import Any

import numpy as np

from raggedpc._backends.protocol.pairs import Pairs
from raggedpc._basics.angles import cos_and_sin
from raggedpc._basics.devices import Array, namespace
from raggedpc._basics.memory import require_memory
from raggedpc._basics.row_splits import splits_from_counts


@np.errstate(over="ignore", invalid="ignore")
def frames_of(
    boxes: Array, convention: str, margin: Array, dtype: np.dtype[Any]
) -> tuple[Array, Array]:
    """On the host, computed in float64 and rounded once to `dtype`. And which boxes are sound."""
    boxes = boxes.astype(np.float64, copy=False)
    frames = np.empty((len(boxes), 8), dtype)
    halves = boxes[:, 3:6] * 0.5
    cos, sin = cos_and_sin(boxes[:, 6])
    if convention == "kitti_camera":  # x, y, z, h, w, l, ry, with y down and ry clockwise from +x
        halves, sin = halves[:, ::-1], -sin
        b, up = boxes[:, 2], boxes[:, 1] - halves[:, 2]
    else:
        b, up = boxes[:, 1], boxes[:, 2] + halves[:, 2] if convention == "bottom" else boxes[:, 2]
    for column, values in ((0, boxes[:, 0]), (1, b), (2, up), (6, cos), (7, sin)):
        frames[:, column] = values
    frames[:, 3:6] = halves + margin
    return frames, np.isfinite(frames).all(axis=1) & (boxes[:, 3:6] >= 0).all(axis=1)


def turn(a: Array, b: Array, cos: Array, sin: Array) -> tuple[Array, Array]:
    """A horizontal offset as distances along a box's heading and to its left."""
    return a * cos + b * sin, b * cos - a * sin


def take_slots(values: Array, slots: Array, counts: Array) -> Array:
    """`values[slots]` for a NumPy array of any dtype, with zeros for empty boxes."""
    gathered = values.take(slots, axis=0)
    gathered[counts == 0] = np.zeros((), values.dtype)
    return gathered


def allocate_members(counts: Array, copies: int = 1) -> Pairs:
    """Unfilled rows of these lengths, or `MemoryError` unless `copies` of them would fit."""
    row_splits = splits_from_counts(counts)
    total = int(row_splits[-1])
    require_memory(
        counts,
        total * copies * np.dtype(np.int64).itemsize,
        f"{total:,} pairs of a box and a point",
        "Pass fewer boxes at a time, or use roi_pool, which gives each box's count and its first "
        "points.",
    )
    return Pairs(namespace(counts).empty(total, np.int64), row_splits, None)
