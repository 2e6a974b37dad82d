"""Poisson-disk sampling: the greedy loop, with vectorised rounds doing most of it."""

from collections.abc import Iterator

import numpy as np

from raggedpc._backends.numpy.grid import PAIRS_AT_ONCE, Grid
from raggedpc._basics.devices import Array
from raggedpc._basics.patience import give_up_if_late
from raggedpc._basics.priorities import default_priorities
from raggedpc._basics.row_splits import positions_in_rows, row_ids, take

# A round that decides less than this share of the undecided points no longer pays.
_LEAST_PROGRESS = 1 / 32


def kept_rows(
    points: Array,
    row_splits: Array,
    limits: Array,
    sizes: Array,
    priorities: Array | None,
    seed: int,
) -> Array:
    if priorities is None:
        priorities = default_priorities(positions_in_rows(row_splits, len(points)), seed)
    clouds = row_ids(row_splits, len(points))
    ranks = np.empty(len(points), np.int64)  # 0 is visited first
    ranks[np.argsort(~priorities, kind="stable")] = np.arange(len(points))
    kept = np.zeros(len(points), np.bool_)
    undecided = np.arange(len(points))
    while len(undecided):
        give_up_if_late()
        splits = np.searchsorted(undecided, row_splits)
        left = _Undecided(take(points, undecided), splits, limits[clouds[undecided]], sizes)
        winners = left.winners(ranks[undecided])
        left.strike_around(winners)
        kept[undecided[winners]] = True
        if left.struck.mean() < _LEAST_PROGRESS:
            for point in np.argsort(ranks[undecided]):
                if not left.struck[point]:
                    kept[undecided[point]] = True
                    left.strike_around(np.array([point]))
        undecided = undecided[~left.struck]
    return np.flatnonzero(kept)


class _Undecided:
    """The points that are neither kept nor dropped yet, numbered among themselves."""

    def __init__(self, points: Array, row_splits: Array, limits: Array, sizes: Array) -> None:
        self.points, self.limits = points, limits
        self.grid = Grid(points, row_splits, sizes)
        self.keys = self.grid.keys_of(points, row_ids(row_splits, len(points)))
        self.struck = np.zeros(len(points), np.bool_)

    def winners(self, ranks: Array) -> Array:
        """Points that outrank all their neighbours. Only each cell's best is asked, for speed."""
        grid = self.grid
        best_ranks = np.minimum.reduceat(ranks[grid.members], grid.splits[:-1])
        best = grid.members[ranks[grid.members] == np.repeat(best_ranks, grid.counts)]
        beaten = np.zeros(len(ranks), np.bool_)
        for centres, others in self._close_pairs(best):
            beaten[centres[ranks[others] < ranks[centres]]] = True
        return best[~beaten[best]]

    def strike_around(self, kept: Array) -> None:
        """Strike out the kept points and those too close to them."""
        self.struck[kept] = True
        for _, others in self._close_pairs(kept):
            self.struck[others] = True

    def _close_pairs(self, centres: Array) -> Iterator[tuple[Array, Array]]:
        step = PAIRS_AT_ONCE // 27
        for start in range(0, len(centres), step):
            some = centres[start : start + step]
            owners, cells = self.grid.cells_around(self.keys[some])
            found = self.grid.candidates("L2", self.points, some[owners], cells)
            for near, others, scores in found:
                close = scores < self.limits[near]
                yield near[close], others[close]
