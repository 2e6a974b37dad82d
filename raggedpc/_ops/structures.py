"""Where every search gets its tree or its grid, for one call or for a kept index."""

from typing import Any

import numpy as np

from raggedpc._backends import implementation
from raggedpc._backends.protocol.knn import Knn
from raggedpc._backends.protocol.pairs import Pairs, Queries
from raggedpc._backends.protocol.radius_search import RadiusSearch
from raggedpc._basics.devices import Array, is_cuda, on_own_device
from raggedpc._basics.priorities import order_by_priority
from raggedpc._basics.validation import require_searchable
from raggedpc._basics.waits import ForAnyStream
from raggedpc._ops.queries import as_neighbors, query_points
from raggedpc._types.neighbors import Neighbors
from raggedpc._types.ragged_array import RaggedArray
from raggedpc._types.sound_points import sound_pair, sound_points

# Each takes memory in proportion to the points, and any number of radii may be asked for.
_MOST_GRIDS = 4


class Structures:
    """Builds each of a back end's structures when it is first needed. There is at least one point.

    Threads may share it: at worst, two of them build the same structure.
    """

    def __init__(
        self, points: RaggedArray, *, is_kept: bool = False, unchecked: RaggedArray | None = None
    ) -> None:
        """Each search checks `unchecked`, if given, in place of the points."""
        self._unchecked = unchecked
        self.points, self.device, self._is_kept = points, points.device, is_kept
        self._trees: dict[tuple[Knn, np.dtype[Any]], ForAnyStream[Any]] = {}
        self._grids: dict[tuple[RadiusSearch, np.dtype[Any], float], ForAnyStream[Any]] = {}
        self._shuffled: tuple[int, Structures, Array] | None = None

    def checked_queries(self, queries: Any) -> RaggedArray | None:
        """As `query_points`. It also makes them and the points sound, so a search starts here."""
        rows = query_points(self.points, queries)
        if self._unchecked is not None:
            return sound_pair(self._unchecked, rows)[1]
        self.points, rows = sound_pair(self.points, rows)
        return rows

    @on_own_device
    def tree(self, dtype: np.dtype[Any]) -> Any:
        """What `Knn.knn` takes, for queries of `dtype`."""
        backend: Knn = implementation("knn", self.points.values)
        key = backend, dtype
        if key not in self._trees:
            tree = backend.build_tree(*self._arrays(dtype))
            self._trees[key] = ForAnyStream(tree, self.points.values)
        return self._trees[key].get()

    @on_own_device
    def grid(self, dtype: np.dtype[Any], radius: float) -> Any:
        """What `RadiusSearch` takes, for queries of `dtype` and up to `radius`."""
        backend: RadiusSearch = implementation("radius_search", self.points.values)
        key = backend, dtype, radius
        grids = self._grids  # replaced and never changed, since another thread may be reading it
        if key not in grids:
            grid = backend.build_index(*self._arrays(dtype), radius, self._is_kept)
            entry = key, ForAnyStream(grid, self.points.values)
            self._grids = grids = dict([*grids.items(), entry][-_MOST_GRIDS:])
        return grids[key].get()

    def shuffled(self, seed: int) -> tuple["Structures", Array]:
        """On the CPU: those of the clouds in order of priority, and the row of each point."""
        last = self._shuffled
        if last is None or last[0] != seed:
            splits = self.points.row_splits
            order = order_by_priority(splits, seed)
            points = RaggedArray._trusted(self.points.values.take(order, 0), splits, is_sound=True)
            self._shuffled = last = seed, Structures(points, is_kept=self._is_kept), order
        return last[1:]

    def as_neighbors(
        self, queries: Queries, pairs: Pairs, with_distances: bool = True
    ) -> Neighbors:
        """The result shows users its splits, so it never gets the kept ones."""
        points = self.points
        if self._is_kept:
            points = RaggedArray._trusted(points.values, points.row_splits.copy())
            if queries.row_splits is self.points.row_splits:
                queries = queries._replace(row_splits=points.row_splits)
        return as_neighbors(points, queries, pairs, with_distances)

    def _arrays(self, dtype: np.dtype[Any]) -> tuple[Array, Array]:
        return self.points.values.astype(dtype, copy=False), self.points.row_splits


@on_own_device
def kept_structures(points: RaggedArray) -> Structures:
    """For many calls. They stand on a private copy, so that no later edit can make them stale."""
    require_searchable(len(points.values))
    sound = sound_points(points)
    copy = RaggedArray._trusted(sound.values.copy(), sound.row_splits, is_sound=True)
    if not is_cuda(copy.values):
        return Structures(copy, is_kept=True)
    # Nothing here waits for a GPU's verdict, so the searches ask for it again.
    unchecked = RaggedArray._trusted(copy.values, points.row_splits.copy())
    return Structures(copy, is_kept=True, unchecked=unchecked)
