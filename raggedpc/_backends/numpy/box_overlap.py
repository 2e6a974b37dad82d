"""IoU, overlaps and NMS, with a tree of bounds that many boxes walk at once."""

import math
from collections.abc import Iterator

import numpy as np

from raggedpc._backends.box_overlap import require_room_for_overlaps
from raggedpc._backends.numpy.box_iou import paired_ious
from raggedpc._backends.protocol.box_overlap import PADDING, Suppression
from raggedpc._backends.protocol.boxes import Boxes
from raggedpc._backends.protocol.pairs import Pairs
from raggedpc._basics.devices import Array
from raggedpc._basics.patience import give_up_if_late
from raggedpc._basics.row_splits import positions_in_rows, row_ids, rows_of

_PAIRS_AT_ONCE = 1 << 14
# NMS decides this many boxes among themselves, and the kept ones then strike out later boxes.
_ROUND = 256
# The pieces, and the arrays that join and order them.
_BYTES_PER_PAIR = 72


def fill_ious(boxes: Boxes, others: Boxes, in_3d: bool, row_splits: Array, ious: Array) -> None:
    own, theirs = _Bounded(boxes, in_3d), _Bounded(others, in_3d)
    for start in range(0, len(ious), _PAIRS_AT_ONCE):
        give_up_if_late()
        pairs = np.arange(start, min(start + _PAIRS_AT_ONCE, len(ious)))
        rows = rows_of(row_splits, pairs)
        found = pairs - row_splits[rows] + others.row_splits[own.clouds[rows]]
        near = _meet(own.bounds[rows], theirs.bounds[found])
        ious[pairs] = 0
        ious[pairs[near]] = paired_ious(own.frames[rows[near]], theirs.frames[found[near]])


def overlapping(boxes: Boxes, others: Boxes, in_3d: bool, min_iou: float) -> Pairs:
    own, theirs = _Bounded(boxes, in_3d), _Bounded(others, in_3d)
    pieces, total = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))], 0
    for rows, found in _Tree(theirs.bounds).near(own.bounds):
        ious = paired_ious(own.frames[rows], theirs.frames[found])
        above = ious > min_iou
        pieces.append((rows[above], found[above], ious[above]))
        total += len(pieces[-1][0])
        require_room_for_overlaps(ious, total, _BYTES_PER_PAIR)
    rows, found, ious = map(np.concatenate, zip(*pieces, strict=True))
    order = np.argsort(rows, kind="stable")
    row_splits = np.searchsorted(rows[order], np.arange(len(own.frames) + 1))
    return Pairs(found[order], row_splits, ious[order])


def suppress(boxes: Boxes, in_3d: bool, rule: Suppression) -> tuple[Array, Array] | None:
    if np.isnan(rule.scores).any():
        return None
    own = _Bounded(boxes, in_3d, rule.labels)
    order, tree = np.lexsort((-rule.scores, own.clouds)), _Tree(own.bounds)
    is_open, is_kept = np.ones(len(order), bool), np.ones(len(order), bool)

    def beats(better: Array, worse: Array) -> Array:
        return paired_ious(own.frames[better], own.frames[worse]) > rule.threshold

    for start in range(0, len(order) if rule.threshold < 1 else 0, _ROUND):
        best = order[start : start + _ROUND]
        best, is_open[best] = best[is_kept[best]], False
        bounds = own.bounds[best]
        better, worse = best[np.argwhere(np.triu(_meet(bounds[:, None], bounds), 1)).T]
        beaten = beats(better, worse)
        for winner, loser in zip(better[beaten].tolist(), worse[beaten].tolist(), strict=True):
            if is_kept[winner]:
                is_kept[loser] = False
        best = best[is_kept[best]]
        for rows, found in tree.near(own.bounds[best]):
            at_stake = is_open[found] & is_kept[found]
            rows, found = rows[at_stake], found[at_stake]
            is_kept[found[beats(best[rows], found)]] = False

    kept, clouds = order[is_kept[order]], np.arange(len(boxes.row_splits))
    kept = kept[
        positions_in_rows(np.searchsorted(own.clouds[kept], clouds), len(kept)) < rule.max_keep
    ]
    return kept, np.searchsorted(own.clouds[kept], clouds)


class _Bounded:
    """Frames, and as bounds the negated least and the greatest of a, b, the label and the cloud."""

    def __init__(self, boxes: Boxes, in_3d: bool, labels: Array | None = None) -> None:
        self.frames = boxes.frames.copy()
        if not in_3d:
            self.frames[:, [2, 5]] = 0, 1
        a, b, _, length, width, height, cos, sin = self.frames.T
        self.clouds, zeros = row_ids(boxes.row_splits, len(a)), np.zeros(len(a))
        ranks = zeros if labels is None else np.unique(labels, return_inverse=True)[1]
        centres = np.stack([a, b, ranks, self.clouds], axis=1)
        with np.errstate(all="ignore"):
            cos, sin, padding = abs(cos), abs(sin), (length + width) * PADDING
            reach = [length * cos + width * sin + padding, length * sin + width * cos + padding]
            reaches = np.stack([*reach, zeros, zeros], axis=1)
            self.bounds = np.stack([reaches - centres, centres + reaches], axis=1)
            self.bounds[~(length * width * height > 0)] = -np.inf


@np.errstate(invalid="ignore")
def _meet(one: Array, other: Array) -> Array:
    return (one >= -other[..., ::-1, :]).all(axis=(-2, -1))


class _Tree:
    """Node i has the children 2i and 2i + 1, and the M leaves are the nodes from M on."""

    def __init__(self, bounds: Array) -> None:
        size, (a, b, labels, clouds) = len(bounds), bounds[:, 1].T
        order = np.lexsort((a, labels, clouds))
        strips = np.arange(size) // math.isqrt(size)
        self.leaves = order[np.lexsort((b[order], strips, labels[order], clouds[order]))]
        self.nodes = np.concatenate([bounds, bounds[self.leaves]])
        stop = size
        while stop > 1:
            start = (stop + 1) // 2
            children = self.nodes[2 * start : 2 * stop]
            self.nodes[start:stop], stop = np.maximum(children[::2], children[1::2]), start

    def near(self, bounds: Array) -> Iterator[tuple[Array, Array]]:
        """In pieces, the pairs of one of `bounds` and a box whose bounds meet it."""
        size, stack = len(self.leaves), [(np.arange(len(bounds)), np.ones(len(bounds), np.int64))]
        while stack:
            give_up_if_late()
            rows, nodes = stack.pop()
            if len(rows) > _PAIRS_AT_ONCE:
                stack += zip(np.array_split(rows, 2), np.array_split(nodes, 2), strict=True)
                continue
            meet = _meet(bounds[rows], self.nodes[nodes])
            is_leaf, is_inner = meet & (nodes >= size), meet & (nodes < size)
            if is_leaf.any():
                yield rows[is_leaf], self.leaves[nodes[is_leaf] - size]
            if is_inner.any():
                children = 2 * nodes[is_inner, None] + (0, 1)
                stack.append((np.repeat(rows[is_inner], 2), children.ravel()))
