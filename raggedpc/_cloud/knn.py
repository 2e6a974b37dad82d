"""Nearest neighbours, and what builds on them."""

from typing import Any, Self

from raggedpc._basics.devices import Array, ArrayLike
from raggedpc._cloud.selection import Selection
from raggedpc._ops.interpolate import interpolate
from raggedpc._ops.knn import knn
from raggedpc._ops.statistical_outliers import statistical_inliers
from raggedpc._ops.structures import Structures
from raggedpc._types.neighbors import Neighbors


class KnnMethods(Selection):
    def knn(
        self,
        k: int,
        *,
        queries: Self | ArrayLike | None = None,
        max_distance: float | ArrayLike | None = None,
        exclude_self: bool = False,
        index_dtype: Any = "int64",
    ) -> Neighbors:
        """The `k` nearest points of its own cloud for each query, nearest first.

        Points rank by `(dx*dx + dy*dy) + dz*dz` in their own dtype, and a tie goes to the lower
        index. A row has fewer than `k` entries if fewer are available; it is never padded.

        Parameters
        ----------
        k : int
            At least 1. There is no upper limit.
        queries : RaggedPointCloud or array of shape (Q, 3), optional
            A batch with as many clouds; a plain array will do for one cloud. By default the
            points themselves. Mixed precisions compute in float64.
        max_distance : float or array of shape (Q,), optional
            Leave out points beyond this distance, by the test of `radius_search`.
        exclude_self : bool
            Leave each point out of its own row. Its duplicates stay. Needs `queries=None`.
        index_dtype : {"int64", "int32"}

        Returns
        -------
        Neighbors
            A row for each query, with global indices and true distances.

        Raises
        ------
        MemoryError
            If the result cannot fit, before it is allocated.

        Examples
        --------
        >>> from raggedpc import RaggedPointCloud
        >>> pc = RaggedPointCloud.from_list([[[0, 0, 0], [3, 0, 0], [4, 0, 0]], [[0, 0, 0]]])
        >>> nearest = pc.knn(2)
        >>> nearest.indices, nearest.counts
        (array([0, 1, 1, 2, 2, 1, 3]), array([2, 2, 2, 1]))
        >>> nearest.distances
        array([0., 3., 0., 1., 0., 1., 0.])
        """
        return knn(Structures(self._ragged), k, queries, max_distance, exclude_self, index_dtype)

    def interpolate(self, values: ArrayLike, queries: Self | ArrayLike, *, k: int = 3) -> Array:
        """Carry one value per point over to other positions, weighted by inverse distance.

        A query gets the mean of its `k` nearest points' values, with weights `1 / distance`. At a
        distance of zero it takes that point's value unchanged; of several, the first point's.

        Parameters
        ----------
        values : array, shape (N, ...)
            Bools and integers are averaged as numbers. For labels, use `knn(1)` and index.
        queries : RaggedPointCloud or array of shape (Q, 3)
            A batch with as many clouds; a plain array will do for one cloud.
        k : int
            At least 1. A smaller cloud uses all its points.

        Returns
        -------
        array, shape (Q, ...)
            In the dtype of `values` if that is a float, else float64.

        Raises
        ------
        ValueError
            If a cloud has queries but no points.

        Examples
        --------
        >>> from raggedpc import RaggedPointCloud
        >>> pc = RaggedPointCloud([[0, 0, 0], [4, 0, 0]])
        >>> pc.interpolate([10.0, 30.0], [[1, 0, 0], [4, 0, 0]])
        array([15., 30.])
        """
        return interpolate(self._ragged, values, queries, k)

    def remove_statistical_outliers(self, k: int, std_ratio: float) -> Self:
        """Drop the points that are unusually far from their neighbours.

        A point's spacing is its mean distance to its `k` nearest points, itself included. It is
        kept if that is at most `mean + std_ratio * std` of its own cloud's spacings, where `std`
        divides by n - 1. This is Open3D's rule. The neighbour graph is never stored whole.

        Parameters
        ----------
        k : int
            At least 1. A smaller cloud uses all its points.
        std_ratio : float
            At least 0. The lower it is, the more points go.

        Returns
        -------
        RaggedPointCloud
            The kept points in their order, with their attributes and `source_indices`. A cloud
            whose spacings are all equal keeps every point.

        Raises
        ------
        ValueError
            If a squared distance to a neighbour overflows the points' dtype.

        Examples
        --------
        >>> from raggedpc import RaggedPointCloud
        >>> pc = RaggedPointCloud([[0, 0, 0], [1, 0, 0], [50, 0, 0], [2, 0, 0], [3, 0, 0]])
        >>> pc.remove_statistical_outliers(2, 1.0).source_indices
        array([0, 1, 3, 4])
        """
        return self.select(statistical_inliers(self._ragged, k, std_ratio))
