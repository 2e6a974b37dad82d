"""Searching within a radius."""

from collections.abc import Iterator
from typing import Any

from raggedpc._basics.devices import Array, ArrayLike, on_own_device
from raggedpc._cloud.radius_index import RadiusIndex
from raggedpc._cloud.selection import Selection
from raggedpc._ops.radius_search import Searcher, as_layout, plan
from raggedpc._ops.structures import Structures, kept_structures
from raggedpc._types.neighbors import Neighbors


class RadiusSearchMethods(Selection):
    @on_own_device
    def radius_search(
        self,
        radius: ArrayLike,
        *,
        queries: Any = None,
        metric: str = "L2",
        max_neighbors: int | None = None,
        keep: str = "nearest",
        seed: int = 0,
        exclude_self: bool = False,
        order: str = "index",
        return_distances: bool = False,
        index_dtype: Any = "int64",
    ) -> Neighbors:
        """Every point within `radius` of each query, in the query's own cloud.

        The boundary is inside. The test is `(dx*dx + dy*dy) + dz*dz <= r*r` for L2,
        `(|dx| + |dy|) + |dz| <= r` for L1 and `max(|dx|, |dy|, |dz|) <= r` for Linf, computed in
        the points' dtype, or in float64 if the queries' dtype differs.

        Parameters
        ----------
        radius : float, or array of shape (Q,)
            Finite and at least 0.
        queries : RaggedPointCloud, optional
            With as many clouds as this batch; a (Q, 3) array will do for one cloud. By default,
            the points themselves.
        metric : {"L2", "L1", "Linf"}
        max_neighbors : int, optional
            Keep only this many of each row.
        keep : {"nearest", "first", "random"}
            Which ones: the nearest, with ties to the lower index; the lowest indices, as
            PointNet++'s ball query does; or those of the highest `poisson_sample` priority.
        seed : int
            Of the priorities, for `keep="random"`.
        exclude_self : bool
            Leave each point out of its own row, before any cap. Its duplicates stay. Needs
            `queries=None`.
        order : {"index", "distance", "any"}
            The order within a row. "any" is repeatable, but may differ between back ends.
        return_distances : bool
            Whether to fill `distances`, with true distances and not their squares.
        index_dtype : {"int64", "int32"}

        Returns
        -------
        Neighbors
            One row per query, of indices into `points`.

        Raises
        ------
        MemoryError
            If the pairs cannot fit, before they are allocated.

        Examples
        --------
        >>> from raggedpc import RaggedPointCloud
        >>> pc = RaggedPointCloud.from_list([[[0, 0, 0], [1, 0, 0], [3, 0, 0]], [[0, 0, 0]]])
        >>> pc.radius_search(1.0).to_awkward().tolist()
        [[[0, 1], [0, 1], [2]], [[0]]]
        """
        layout = as_layout(max_neighbors, order, return_distances, index_dtype, keep, seed)
        structures = Structures(self._ragged)
        largest, checked = plan(structures, radius, queries, metric, exclude_self)
        return Searcher(structures, largest).search(checked, layout)

    @on_own_device
    def count_neighbors(
        self,
        radius: ArrayLike,
        *,
        queries: Any = None,
        metric: str = "L2",
        exclude_self: bool = False,
    ) -> Array:
        """The length of each row of `radius_search`, without storing the rows.

        Returns
        -------
        array of int64, shape (Q,)

        Examples
        --------
        >>> from raggedpc import RaggedPointCloud
        >>> RaggedPointCloud([[0, 0, 0], [1, 0, 0], [3, 0, 0]]).count_neighbors(2.0)
        array([2, 3, 2])
        """
        structures = Structures(self._ragged)
        largest, checked = plan(structures, radius, queries, metric, exclude_self)
        return Searcher(structures, largest).count(checked)

    @on_own_device
    def iter_radius_search(
        self,
        radius: ArrayLike,
        *,
        max_pairs: int,
        queries: Any = None,
        metric: str = "L2",
        max_neighbors: int | None = None,
        keep: str = "nearest",
        seed: int = 0,
        exclude_self: bool = False,
        order: str = "index",
        return_distances: bool = False,
        index_dtype: Any = "int64",
    ) -> Iterator[Neighbors]:
        """The rows of `radius_search`, for consecutive runs of queries.

        Each chunk holds whole rows, with at most `max_pairs` pairs in all. A single longer row
        comes in a chunk of its own. The other arguments are those of `radius_search`.

        Yields
        ------
        Neighbors
            The next `len(chunk)` rows. Indices are into the whole batch.

        Examples
        --------
        >>> from raggedpc import RaggedPointCloud
        >>> pc = RaggedPointCloud([[0, 0, 0], [1, 0, 0], [3, 0, 0]])
        >>> [chunk.counts.tolist() for chunk in pc.iter_radius_search(2.0, max_pairs=5)]
        [[2, 3], [2]]
        """
        layout = as_layout(max_neighbors, order, return_distances, index_dtype, keep, seed)
        structures = kept_structures(self._ragged)
        largest, checked = plan(structures, radius, queries, metric, exclude_self)
        return Searcher(structures, largest).chunks(checked, layout, max_pairs)

    def build_index(self, radius: float | None = None) -> RadiusIndex:
        """Prepare this batch for many searches.

        It pays when each search has far fewer queries than the batch has points. The index keeps
        a copy of the points, so later changes to them do not reach it.

        Parameters
        ----------
        radius : float, optional
            The default and the largest radius of its radius searches. Without one, it is built
            for `knn`, and serves any radius.

        Examples
        --------
        >>> from raggedpc import RaggedPointCloud
        >>> index = RaggedPointCloud([[0, 0, 0], [1, 0, 0], [3, 0, 0]]).build_index()
        >>> index.knn(1, queries=[[2.5, 0, 0]]).indices
        array([2])
        >>> index.radius_search(1.0, queries=[[2, 0, 0]]).indices
        array([1, 2])
        """
        return RadiusIndex(self._ragged, radius)
