"""Cutting a batch into tiles: jobs for threads, each small enough to stay in a cache."""

from typing import Any, NamedTuple

import numpy as np

from raggedpc._backends.numba.index.parts import cut_batch, sample_positions
from raggedpc._backends.numba.runtime import threads
from raggedpc._backends.numba.runtime.compiling import kernel, readonly
from raggedpc._basics.devices import Array
from raggedpc._basics.row_splits import counts_from_splits

# A point costs an operation on tiles about this many of `threads_for`'s simple steps.
STEPS_PER_POINT = 8
# More tiles even out unequal costs, but each tile of a large cloud scans that whole cloud.
_TILES_PER_THREAD = 2
_MIN_TILES = 8
_SAMPLES_PER_TILE = 32
# A point near a cut costs about as much as this many on the wrong side of it.
_CROWDING_COST = 4
_BLOCK = 512  # points that stay in an L1 cache
_EVERYWHERE = np.array([[-np.inf] * 3, [np.inf] * 3])


class Tile(NamedTuple):
    """A run of whole clouds, or the points of one cloud within a box. Tiles share no point."""

    first_cloud: int
    stop_cloud: int
    box: Array
    """(2, 3), low and high, in the points' dtype. Faces are inside, and may be infinite."""
    is_part: bool
    share: int
    """About how many points it has."""


class _Node(NamedTuple):
    box: Array
    side: Any
    """The longest of its part of the sample."""
    depth: int
    children: tuple[int, int]
    """Below `value` on `axis`, and from there on. A leaf has itself."""
    axis: int = 0
    value: Any = 0


class Cuts:
    """A tree that cuts space into boxes with about equal shares of some points."""

    def __init__(self, sample: Array, pieces: int, clearance: float = 0.0) -> None:
        """A cut moves aside where many points are within `clearance` of it."""
        self._nodes: list[_Node] = []
        self._clearance = clearance
        with np.errstate(all="ignore"):
            self._cut(sample.T.copy(), everywhere(sample.dtype), pieces, 0)
        self.boxes, sides, depths, children, axes, values = zip(*self._nodes, strict=True)
        leaves = [node for node, pair in enumerate(children) if node in pair]
        self.leaves = sorted(leaves, key=sides.__getitem__)
        """The densest first."""
        forks = np.array(axes, np.uint32), np.array(values, sample.dtype), np.int32(children)
        self._forks = max(depths), *forks

    def find_leaves(self, points: Array, out: Array) -> None:
        _find_leaves(readonly(points), *self._forks, out)

    def _cut(self, sample: Array, box: Array, pieces: int, depth: int) -> int:
        """Add the node of a (3, n) sample, and those below it. Returns its number."""
        sides = sample.max(axis=1) - sample.min(axis=1)
        axis, node = sides.argmax(), len(self._nodes)
        self._nodes.append(_Node(box, sides[axis], depth, (node, node)))
        if pieces == 1 or not sides[axis] > 0:
            return node
        sample = sample.take(sample[axis].argsort(), axis=1)
        values, rank = sample[axis], sample.shape[1] * (pieces // 2) // pieces
        lower = pieces // 2
        if self._clearance:
            rank = _clear_of_crowds(values, rank, self._clearance)
            lower = min(max(round(pieces * rank / len(values)), 1), pieces - 1)
        # Equal values stay together, and each side gets at least one.
        cut = values.searchsorted(values[rank])
        cut = cut or values.searchsorted(values[0], side="right")
        left, right = box.copy(), box.copy()
        left[1, axis], right[0, axis] = np.nextafter(values[cut], values[0]), values[cut]
        children = (
            self._cut(sample[:, :cut], left, lower, depth + 1),
            self._cut(sample[:, cut:], right, pieces - lower, depth + 1),
        )
        self._nodes[node] = _Node(box, sides[axis], depth, children, axis, values[cut])
        return node


def _clear_of_crowds(values: Array, rank: int, clearance: float) -> int:
    """The best rank near this one at which to cut the sorted values."""
    # Not at the very ends, which would make the tree deep.
    ranks = np.arange(len(values) // 5, len(values) * 4 // 5 + 1, len(values) // 128 + 1)
    cuts = values[ranks]
    near = values.searchsorted(cuts + clearance) - values.searchsorted(cuts - clearance)
    return int(ranks[(abs(ranks - rank) + _CROWDING_COST * near).argmin()])


def everywhere(dtype: np.dtype[Any]) -> Array:
    return _EVERYWHERE.astype(dtype)


def plan_tiles(points: Array, row_splits: Array, workers: int) -> list[Tile]:
    """Tiles of about equal size, the densest first."""
    smallest = -(-threads.MIN_WORK_PER_THREAD // STEPS_PER_POINT)
    size = max(len(points) // max(_MIN_TILES, _TILES_PER_THREAD * workers), smallest)
    tiles, whole = [], everywhere(points.dtype)
    for first, stop, pieces in cut_batch(row_splits, size):
        own = points[row_splits[first] : row_splits[stop]]
        if pieces == 1:
            tiles.append(Tile(first, stop, whole, False, len(own)))
            continue
        cuts = Cuts(own.take(sample_positions(len(own), pieces * _SAMPLES_PER_TILE), 0), pieces)
        share = len(own) // len(cuts.leaves)
        tiles += [Tile(first, stop, cuts.boxes[leaf], True, share) for leaf in cuts.leaves]
    return tiles


def largest_cloud(tile: Tile, row_splits: Array) -> int:
    splits = row_splits[tile.first_cloud : tile.stop_cloud + 1]
    return int(splits[1] - splits[0] if len(splits) == 2 else counts_from_splits(splits).max())


@kernel
def _find_leaves(
    points: Array, depth: int, axes: Array, values: Array, children: Array, nodes: Array
) -> None:
    for at in range(len(nodes)):
        nodes[at] = 0
    for first in range(0, len(nodes), _BLOCK):
        some, own = points[first : first + _BLOCK], nodes[first : first + _BLOCK]
        for _ in range(depth):  # level by level, so that no step waits for the one before
            for at in range(len(own)):
                node = np.uint32(own[at])
                own[at] = children[node, np.uint32(some[at, axes[node]] >= values[node])]
