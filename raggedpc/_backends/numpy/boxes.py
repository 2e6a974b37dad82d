"""Points in boxes, by a k-d tree that is grown only where a box's face cuts through it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from raggedpc._backends.boxes import allocate_members, frames_of, take_slots, turn
from raggedpc._backends.protocol.boxes import Boxes
from raggedpc._backends.protocol.pairs import Pairs
from raggedpc._basics.devices import Array
from raggedpc._basics.row_splits import (
    counts_from_splits,
    expand_ranges,
    row_ids,
    splits_from_counts,
)

# Below this, testing the points costs less than another level of the tree.
_LEAF_SIZE = 16
# Sorting the rows holds a few arrays as long as the result.
_WORKING_COPIES = 5


class _Runs(NamedTuple):
    """Box `owners[i]` holds the ascending points `members[starts[i]:][:counts[i]]`."""

    owners: Array
    starts: Array
    counts: Array
    members: Array


def frame_boxes(
    values: Array,
    box_splits: Array,
    row_splits: Array,
    convention: str,
    margin: Array,
    dtype: np.dtype[Any],
) -> tuple[Array, int] | None:
    frames, is_sound = frames_of(values, convention, margin, dtype)
    return (frames, 0) if is_sound.all() else None


def points_in_boxes(points: Array, row_splits: Array, boxes: Boxes) -> Pairs:
    runs, counts = _search(points, row_splits, boxes)
    pairs = allocate_members(counts, _WORKING_COPIES)
    pairs.indices[:] = _sorted_pairs(runs, len(points), len(points)) % len(points)
    return pairs


def first_points(
    points: Array, row_splits: Array, boxes: Boxes, num_samples: int
) -> tuple[Array, Array]:
    runs, counts = _search(points, row_splits, boxes)
    keys = _sorted_pairs(runs, len(points), num_samples)
    filled = np.flatnonzero(counts)
    firsts = np.searchsorted(keys, filled * len(points))
    slots = np.full((len(counts), num_samples), -1, np.int64)
    ranks = np.arange(num_samples) % counts[filled, None]
    slots[filled] = keys[firsts[:, None] + ranks] % len(points)
    return slots, counts


def gather_slots(tables: list[Array], slots: Array, counts: Array) -> list[Array]:
    return [take_slots(table, slots, counts) for table in tables]


def _search(points: Array, row_splits: Array, boxes: Boxes) -> tuple[list[_Runs], Array]:
    """All runs, and the number of points in each box."""
    with np.errstate(over="ignore", invalid="ignore"):
        levelled = points[:, [0, 3 - boxes.up_axis, boxes.up_axis]]
        runs = list(_descend(levelled, row_splits, boxes))
    counts = np.zeros(len(boxes.frames), np.int64)
    for run in runs:
        np.add.at(counts, run.owners, run.counts)
    return runs, counts


def _descend(points: Array, row_splits: Array, boxes: Boxes) -> Iterator[_Runs]:
    """Follow pairs of a box and a node down the tree, a level at a time. The clouds are its roots.

    Node i is the ascending points `members[splits[i]:splits[i + 1]]`.
    """
    members, splits = np.arange(len(points)), row_splits
    nodes = row_ids(boxes.row_splits, len(boxes.frames))
    owners = np.flatnonzero(counts_from_splits(splits)[nodes])
    nodes = nodes[owners]
    while len(owners):
        members, splits, nodes = _keep_nodes(members, splits, nodes)
        located = points.take(members, axis=0)
        low, high = (bound.reduceat(located, splits[:-1]) for bound in (np.minimum, np.maximum))
        frames, starts, sizes = boxes.frames[owners], splits[nodes], np.diff(splits)[nodes]

        missed, covered = _classify(low[nodes], high[nodes], frames)
        yield _Runs(owners[covered], starts[covered], sizes[covered], members)

        cut = ~missed & ~covered
        leaves = cut & (sizes <= _LEAF_SIZE)
        positions, leaf_splits = expand_ranges(starts[leaves], sizes[leaves])
        inside = _contains(np.repeat(frames[leaves], sizes[leaves], axis=0), located[positions])
        found = splits_from_counts(inside)[leaf_splits]
        yield _Runs(owners[leaves], found[:-1], np.diff(found), members[positions[inside]])

        deeper = cut & ~leaves
        owners, nodes = np.repeat(owners[deeper], 2), (2 * nodes[deeper, None] + [0, 1]).ravel()
        members, splits = _halve(members, splits, located, np.argmax(high - low, axis=1))


def _keep_nodes(members: Array, splits: Array, nodes: Array) -> tuple[Array, Array, Array]:
    """Drop the nodes that no box reaches, and renumber the others."""
    kept, nodes = np.unique(nodes, return_inverse=True)
    positions, splits = expand_ranges(splits[kept], np.diff(splits)[kept])
    return members[positions], splits, nodes


def _halve(members: Array, splits: Array, located: Array, axes: Array) -> tuple[Array, Array]:
    """Cut node i at its median on `axes[i]`, into nodes 2i and 2i + 1."""
    positions, parents = np.arange(len(members)), row_ids(splits, len(members))
    order = np.lexsort((located[positions, axes[parents]], parents))
    children = np.empty_like(parents)
    children[order] = 2 * parents + (positions >= ((splits[:-1] + splits[1:]) // 2)[parents])
    sizes = np.bincount(children, minlength=2 * len(axes))
    return members[np.argsort(children, kind="stable")], splits_from_counts(sizes)


def _in_frame(frames: Array, a: Array, b: Array, up: Array) -> Array:
    along, left = turn(a - frames[:, 0], b - frames[:, 1], frames[:, 6], frames[:, 7])
    return np.stack([along, left, up - frames[:, 2]], axis=1)


def _contains(frames: Array, points: Array) -> Array:
    return (np.abs(_in_frame(frames, *points.T)) <= frames[:, 3:6]).all(axis=1)


def _classify(low: Array, high: Array, frames: Array) -> tuple[Array, Array]:
    """Whether each box holds none of the points within these bounds, and whether it holds all."""
    # These four corners show every pair of a and b, and both ends of up.
    corners = [
        _in_frame(frames, first[:, 0], second[:, 1], first[:, 2])
        for first in (low, high)
        for second in (low, high)
    ]
    least, most, half = np.min(corners, axis=0), np.max(corners, axis=0), frames[:, 3:6]
    missed = ((least > half) | (most < -half)).any(axis=1)
    covered = ((least >= -half) & (most <= half)).all(axis=1)
    return missed, covered


def _sorted_pairs(runs: list[_Runs], num_points: int, most: int) -> Array:
    """`box * num_points + point`, ascending, for the first `most` points of every run."""
    keys = [np.empty(0, np.int64)]
    for run in runs:
        counts = np.minimum(run.counts, most)
        positions, _ = expand_ranges(run.starts, counts)
        keys.append(np.repeat(run.owners * num_points, counts) + run.members[positions])
    return np.sort(np.concatenate(keys))
