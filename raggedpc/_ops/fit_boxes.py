"""The upright box of least area around each cloud.

One side of that box lies along an edge of the convex hull. All clouds' hulls grow at once by
Quickhull, and the calipers for every edge come from one sorted list of the edges' directions.
"""

import math
from typing import NamedTuple

import numpy as np

from raggedpc._backends.boxes import turn
from raggedpc._basics.angles import cos_and_sin
from raggedpc._basics.coordinates import require_finite
from raggedpc._basics.devices import Array, namespace
from raggedpc._basics.group_maxima import group_maxima
from raggedpc._basics.masks import any_true, true_positions
from raggedpc._basics.row_splits import counts_from_splits, row_ids, splits_from_counts
from raggedpc._basics.validation import require_searchable
from raggedpc._basics.waits import read_sizes
from raggedpc._ops.box_frames import LARGEST
from raggedpc._types.ragged_array import RaggedArray
from raggedpc._types.sound_points import on_sound_points

# A point this close to an edge, in widths of its cloud, is no corner: rounding could dent the hull.
_FLAT = 2.0**-40
# Directions are sorted as whole numbers, with this many to a quarter turn.
_QUARTER = 1 << 30
# Each step cubes the angle's error, which starts below 0.08.
_NEWTON_STEPS = 3


class _Edges(NamedTuple):
    """From point to point, with the hull on their left."""

    starts: Array
    ends: Array


@on_sound_points
def fit_boxes(points: RaggedArray) -> RaggedArray:
    """A row for each cloud: one float64 box in the "center" convention, or none without points."""
    xp, total = namespace(points.values), len(points.values)
    require_searchable(total)
    is_filled = counts_from_splits(points.row_splits) > 0
    box_splits = splits_from_counts(is_filled.astype(np.int64))
    (num_boxes,) = read_sizes(box_splits[-1])
    boxes = xp.empty((num_boxes, 7), np.float64)
    if num_boxes:
        require_finite(points.values, points.row_splits, "points")
        x, y, z = (points.values[:, axis].astype(np.float64) for axis in range(3))
        if any_true(xp.maximum(xp.maximum(abs(x), abs(y)), abs(z)) > LARGEST / 4):
            raise ValueError(f"points must lie within {LARGEST / 4:g} of the origin. Crop them.")
        owners = box_splits[row_ids(points.row_splits, total)]
        firsts = points.row_splits[:-1][is_filled]
        a, b = x - x[firsts][owners], y - y[firsts][owners]
        boxes[:, 6] = _best_headings(a, b, owners, num_boxes)
        cos, sin = cos_and_sin(boxes[:, 6])
        along, left = turn(a, b, cos[owners], sin[owners])
        ahead, aside, boxes[:, 2] = (_middles(each, owners, num_boxes) for each in (along, left, z))
        shift_x, shift_y = turn(ahead, aside, cos, -sin)
        boxes[:, 0], boxes[:, 1] = x[firsts] + shift_x, y[firsts] + shift_y
        # The inside test's own arithmetic, from the rounded centre, so that every point passes it.
        a, b, up = (each - boxes[:, axis][owners] for axis, each in enumerate((x, y, z)))
        for column, offsets in enumerate((*turn(a, b, cos[owners], sin[owners]), up), 3):
            boxes[:, column] = 2 * group_maxima(abs(offsets), owners, num_boxes)
    return RaggedArray._trusted(boxes, box_splits)


def _best_headings(x: Array, y: Array, owners: Array, count: int) -> Array:
    """Of each box's longer side, in (-pi / 2, pi / 2]."""
    xp, hull = namespace(x), _hull(x, y, owners, count)
    dx, dy = _directions(x, y, hull)
    # It grows with the angle, from 0 to 4, and by exactly 1 in a quarter turn.
    turns = xp.floor(xp.where(dx >= 0, 1 + dy, 3 - dy) * _QUARTER).astype(np.int64)
    keys = owners[hull.starts] * (4 * _QUARTER) + turns % (4 * _QUARTER)
    order = xp.argsort(keys, kind="stable")
    keys, corners, dx, dy = keys[order], hull.starts[order], dx[order], dy[order]
    clouds = owners[corners]
    lowest = clouds * (4 * _QUARTER)
    first, stop = xp.searchsorted(keys, lowest), xp.searchsorted(keys, lowest + 4 * _QUARTER)

    def farthest(quarters: int) -> Array:
        """The corner at which the hull's direction is this many quarter turns on."""
        found = xp.searchsorted(keys, lowest + (keys + quarters * _QUARTER) % (4 * _QUARTER))
        return corners[xp.where(found < stop, found, first)]

    front, top, back = farthest(1), farthest(2), farthest(3)
    lengths, _ = turn(x[front] - x[back], y[front] - y[back], dx, dy)
    _, widths = turn(x[top] - x[corners], y[top] - y[corners], dx, dy)
    best = _first_maxima(-abs(lengths * widths) / (dx * dx + dy * dy), clouds, count)
    is_wide, dx, dy = widths[best] > lengths[best], dx[best], dy[best]
    return _angles(xp.where(is_wide, -dy, dx), xp.where(is_wide, dx, dy))


def _hull(x: Array, y: Array, owners: Array, count: int) -> _Edges:
    """The edges of every cloud's hull, in no order. `x` and `y` are 0 at a cloud's first point."""
    xp = namespace(x)
    near = _first_maxima(x * x + y * y, owners, count)
    a, b = x - x[near][owners], y - y[near][owners]
    far = _first_maxima(a * a + b * b, owners, count)
    flat = (abs(a[far]) + abs(b[far])) * _FLAT

    # Edges come in pairs, i and i + half. A point that may yet be a corner is outside either.
    edges = _Edges(xp.concatenate([near, far]), xp.concatenate([far, near]))
    points, pairs, a, b = xp.arange(len(x), dtype=np.int64), owners, x, y
    finished = []
    while total := len(edges.starts):
        dx, dy = _directions(x, y, edges)
        start_x, start_y = x[edges.starts], y[edges.starts]
        one, other = (
            (a - start_x[edge]) * dy[edge] - (b - start_y[edge]) * dx[edge]
            for edge in (pairs, pairs + total // 2)
        )
        heights = xp.maximum(one, other)
        outside = true_positions(heights > flat[owners[edges.starts]][pairs])
        sides = xp.where(other > one, pairs + total // 2, pairs)[outside]
        points, a, b = points[outside], a[outside], b[outside]
        peaks = _first_maxima(heights[outside], sides, total)
        is_split = peaks < len(points)
        whole, split = true_positions(~is_split), true_positions(is_split)
        finished.append((edges.starts[whole], edges.ends[whole]))
        corners = points[peaks[split]]
        edges = _Edges(
            xp.concatenate([edges.starts[split], corners]),
            xp.concatenate([corners, edges.ends[split]]),
        )
        pairs = splits_from_counts(is_split.astype(np.int64))[sides]
    return _Edges(*map(xp.concatenate, zip(*finished, strict=True)))


def _directions(x: Array, y: Array, edges: _Edges) -> tuple[Array, Array]:
    """With |dx| + |dy| = 1. An edge of no length points along x."""
    dx, dy = x[edges.ends] - x[edges.starts], y[edges.ends] - y[edges.starts]
    dx = namespace(x).where((dx == 0) & (dy == 0), 1.0, dx)
    norms = abs(dx) + abs(dy)
    return dx / norms, dy / norms


def _angles(dx: Array, dy: Array) -> Array:
    """Of lines with these `_directions`. A library's arctangent differs between devices."""
    xp = namespace(dx)
    dx, dy = abs(dx), xp.where((dx < 0) | ((dx == 0) & (dy < 0)), -dy, dy)
    angles = dy * (math.pi / 2)
    for _ in range(_NEWTON_STEPS):
        along, left = turn(dx, dy, *cos_and_sin(angles))
        angles = angles + left / along
    return angles


def _middles(values: Array, groups: Array, count: int) -> Array:
    return (group_maxima(values, groups, count) - group_maxima(-values, groups, count)) / 2


def _first_maxima(values: Array, groups: Array, count: int) -> Array:
    """The lowest position of each group's maximum, or `len(values)` for an empty group."""
    xp = namespace(values)
    positions = xp.full(count, len(values), np.int32)
    if len(values):
        ties = true_positions(values == group_maxima(values, groups, count)[groups])
        xp.minimum.at(positions, groups[ties], ties.astype(np.int32))
    return positions.astype(np.int64)
