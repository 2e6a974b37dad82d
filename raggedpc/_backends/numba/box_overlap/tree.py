"""A tree over a run of boxes, whose nodes bound only the boxes that have been inserted.

A run of n boxes from position `first` on has its nodes from row `2 * first` on. Node i has the
children 2i and 2i + 1, and the leaves are the nodes from n on. A node holds the negated least a
and b, then the greatest. Leaves are in order of size class, and then along a Morton curve.
"""

import math
from typing import NamedTuple

import numpy as np

from raggedpc._backends.numba.box_overlap.pair import Frame, volume_of
from raggedpc._backends.numba.runtime.compiling import helper
from raggedpc._backends.protocol.box_overlap import PADDING
from raggedpc._basics.devices import Array

Bounds = tuple[float, float, float, float]
ROOT = 1

_CELL_BITS = 27
# The leading bits of a positive float: sizes within a factor of 16 share them.
_CLASS_MASK = 0x1FF << 2 * _CELL_BITS
_FAR = 2.0**62


class Run(NamedTuple):
    first: int
    size: int


def empty_nodes(num_boxes: int) -> Array:
    return np.full((2 * num_boxes, 4), -np.inf)


@helper
def place_of(frames: Array, box: int) -> int:
    """Cells suit the box's size and wrap around, so no outlier can coarsen them."""
    size_class = np.float64(frames[box, 3] + frames[box, 4] + 1e-300).view(np.int64) & _CLASS_MASK
    unit = np.int64(size_class).view(np.float64)
    return size_class | _spread(frames[box, 0] / unit) << 1 | _spread(frames[box, 1] / unit)


@helper
def _spread(cells: float) -> int:
    """The low bits of the cell's number, each followed by a zero."""
    bits = math.floor(min(max(cells, -_FAR), _FAR)) & (1 << _CELL_BITS) - 1
    bits = (bits | bits << 16) & 0x0000FFFF0000FFFF
    bits = (bits | bits << 8) & 0x00FF00FF00FF00FF
    bits = (bits | bits << 4) & 0x0F0F0F0F0F0F0F0F
    bits = (bits | bits << 2) & 0x3333333333333333
    return (bits | bits << 1) & 0x5555555555555555


@helper
def bounds_of(box: Frame) -> Bounds:
    """A box without volume meets nothing."""
    cos, sin = abs(box.cos), abs(box.sin)
    padding = (box.length + box.width) * PADDING if volume_of(box) > 0 else -np.inf
    a, b = (
        box.length * cos + box.width * sin + padding,
        box.length * sin + box.width * cos + padding,
    )
    return a - box.a, b - box.b, box.a + a, box.b + b


@helper
def insert(nodes: Array, run: Run, position: int, bounds: Bounds) -> None:
    node = run.size + position - run.first
    while node:
        held = nodes[2 * run.first + node]
        for side in range(4):
            held[side] = max(held[side], bounds[side])
        node >>= 1


@helper
def meets(held: Array, bounds: Bounds) -> bool:
    return (
        (held[0] >= -bounds[2])
        & (held[1] >= -bounds[3])
        & (held[2] >= -bounds[0])
        & (held[3] >= -bounds[1])
    )


@helper
def next_leaf(nodes: Array, run: Run, node: int, bounds: Bounds) -> int:
    """The first leaf that meets `bounds` from `node` on, or 0. A walk starts at `ROOT`."""
    while node:
        if not meets(nodes[2 * run.first + node], bounds):
            node = past(node)
        elif node < run.size:
            node *= 2
        else:
            break
    return node


@helper
def past(node: int) -> int:
    """The node that follows this one and all below it, or 0."""
    while node & 1:
        node >>= 1
    return node + (node > 0)
