"""Points sorted by cell. A grid only proposes candidates; `cells` says why it loses none."""

import itertools
from collections.abc import Iterator

import numpy as np

from raggedpc._backends.cells import bits_per_axis, window_in_cells
from raggedpc._backends.numpy.scores import score
from raggedpc._basics.devices import Array
from raggedpc._basics.patience import give_up_if_late
from raggedpc._basics.row_splits import chunk_bounds, expand_ranges, row_ids, take

# Candidate pairs are tested this many at a time, which bounds the memory and fits the cache.
PAIRS_AT_ONCE = 1 << 16
_COLUMNS = np.array(list(itertools.product((-1, 0, 1), repeat=2)))


class Grid:
    """The occupied cells in key order, each with its points in index order."""

    def __init__(self, points: Array, row_splits: Array, sizes: Array) -> None:
        """`sizes` has one cell size for all clouds, or one each."""
        self.points, self.row_splits = points, row_splits
        self.sizes = np.broadcast_to(sizes, len(row_splits) - 1)
        self.bits = bits_per_axis(len(row_splits) - 1)
        keys = self.keys_of(points, row_ids(row_splits, len(points)))
        self.members = np.argsort(keys, kind="stable")
        self.keys, starts = np.unique(keys[self.members], return_index=True)
        self.splits = np.append(starts, len(points))
        self.counts = np.diff(self.splits)
        # Axis by axis, on which NumPy is several times as fast as on rows of three.
        self._axes = take(points, self.members).T.copy()
        self.low = np.minimum.reduceat(self._axes, starts, axis=1).T
        self.high = np.maximum.reduceat(self._axes, starts, axis=1).T

    def keys_of(self, positions: Array, clouds: Array) -> Array:
        """The packed (cloud, x, y, z) of each position's cell."""
        sizes = self.sizes[clouds, None]
        folded = fold(positions.astype(np.float64), sizes * window_in_cells(self.bits))
        x, y, z = (np.floor(folded / sizes).astype(np.int64) + 2 ** (self.bits - 1)).T
        return ((clouds << self.bits | x) << self.bits | y) << self.bits | z

    def cells_around(self, keys: Array) -> tuple[Array, Array]:
        """Pairs of a position in `keys`, ascending, and an occupied cell among its 27."""
        # The three cells of a column have consecutive keys.
        middles = (keys[:, None] + _COLUMNS @ [1 << 2 * self.bits, 1 << self.bits]).ravel()
        starts = np.searchsorted(self.keys, middles - 1)
        stops = np.searchsorted(self.keys, middles + 1, side="right")
        cells, splits = expand_ranges(starts, stops - starts)
        return row_ids(splits, len(cells)) // len(_COLUMNS), cells

    def score_range(self, metric: str, positions: Array, cells: Array) -> tuple[Array, Array]:
        """The least and the greatest score that a point of each cell can have."""
        low, high = (corner.T.take(cells, axis=1).T for corner in (self.low, self.high))
        positions = np.asfortranarray(positions)
        with np.errstate(over="ignore"):
            farthest = np.where(positions - low > high - positions, low, high)
        nearest = np.clip(positions, low, high)
        return score(metric, nearest, positions), score(metric, farthest, positions)

    def candidates(
        self, metric: str, positions: Array, owners: Array, cells: Array
    ) -> Iterator[tuple[Array, Array, Array]]:
        """Pairs of a row of `positions` and a cell, as that row, a point and their score.

        They come in bounded chunks.
        """
        counts = self.counts[cells]
        for start, stop in chunk_bounds(counts, PAIRS_AT_ONCE):
            give_up_if_late()
            some, sizes = owners[start:stop], counts[start:stop]
            slots, _ = expand_ranges(self.splits[cells[start:stop]], sizes)
            centres = take(positions, some).T.repeat(sizes, axis=1)
            scores = score(metric, self._axes.take(slots, axis=1).T, centres.T)
            yield some.repeat(sizes), self.members.take(slots), scores


def fold(coordinates: Array, window: Array) -> Array:
    """Reflect into [-window, window]. Every step is exact."""
    with np.errstate(invalid="ignore"):  # an infinite window, in branches that are not taken
        turn = np.fmod(coordinates, 4 * window)
        turn = np.where(abs(turn) > 2 * window, turn - np.copysign(4 * window, turn), turn)
        return np.where(abs(turn) > window, np.copysign(2 * window, turn) - turn, turn)
