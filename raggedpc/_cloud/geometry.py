"""Normals, local shape, clusters and outliers."""

from typing import Self

from raggedpc._basics.devices import Array, ArrayLike
from raggedpc._cloud.selection import Selection
from raggedpc._ops.cluster import cluster, radius_inliers
from raggedpc._ops.local_geometry import estimate_normals, local_geometry
from raggedpc._types.local_geometry import LocalGeometry


class GeometryMethods(Selection):
    def estimate_normals(
        self,
        *,
        k: int | None = None,
        radius: float | None = None,
        viewpoint: ArrayLike | None = None,
    ) -> Array:
        """The direction in which each point's neighbourhood varies least.

        A neighbourhood includes its own point. Its normal depends on the neighbours' coordinates
        alone, and is the same to the last bit on every back end. Where no one direction varies
        least, the normal is `(0, 0, 0)`: for fewer than three points, for equal or collinear
        points, and wherever the coordinates' rounding would decide it.

        Parameters
        ----------
        k : int, optional
            Use the `k` nearest points, or all of a smaller cloud.
        radius : float, optional
            Use the points that `radius_search` finds; with `k` too, the `k` nearest of those. At
            least one of the two is needed.
        viewpoint : array of shape (3,) or (B, 3), optional
            The sensor's position, which the normals then face. By default they point up, and
            where they are level, to +y or else to +x.

        Returns
        -------
        array, shape (N, 3)
            Unit or zero vectors, in the points' dtype.

        Examples
        --------
        >>> from raggedpc import RaggedPointCloud
        >>> pc = RaggedPointCloud([[0, 0, 0], [1, 0, 0], [0, 1, 0], [9, 9, 9]])
        >>> pc.estimate_normals(radius=2.0).tolist()
        [[0.0, 0.0, 1.0], [0.0, 0.0, 1.0], [0.0, 0.0, 1.0], [0.0, 0.0, 0.0]]
        >>> pc.estimate_normals(k=3, viewpoint=[0, 0, -5])[0]
        array([ 0.,  0., -1.])
        """
        return estimate_normals(self._ragged, k, radius, viewpoint)

    def local_geometry(self, *, k: int | None = None, radius: float | None = None) -> LocalGeometry:
        """How much each point's neighbourhood is like a line, a plane or a ball.

        The measures come from the eigenvalues of the neighbours' covariance, which divides by
        their number. The neighbour graph is never stored whole.

        Parameters
        ----------
        k : int, optional
        radius : float, optional
            The neighbourhood, as for `estimate_normals`. At least one of the two is needed.

        Returns
        -------
        LocalGeometry
            `eigenvalues`, `normals`, `counts`, `linearity`, `planarity`, `sphericity` and
            `verticality`, each with a row for every point.

        Examples
        --------
        >>> from raggedpc import RaggedPointCloud
        >>> line, square = [[0, 0, 0], [2, 0, 0]], [[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 0]]
        >>> shape = RaggedPointCloud.from_list([line, square]).local_geometry(k=4)
        >>> shape.linearity, shape.planarity
        (array([1., 1., 0., 0., 0., 0.]), array([0., 0., 1., 1., 1., 1.]))
        """
        return local_geometry(self._ragged, k, radius)

    def cluster(self, radius: float, *, min_points: int = 1) -> Array:
        """Label the dense groups of each cloud, by DBSCAN.

        A core point has at least `min_points` points within `radius`, itself included. Core points
        within `radius` of each other are in one cluster. Any other point joins its nearest core
        point within `radius`, a tie going to the lower index, or else is noise. The neighbour
        graph is never stored.

        Parameters
        ----------
        radius : float
            At least 0. The test is that of `radius_search`: the boundary is inside.
        min_points : int
            At least 1. With 1 there is no noise, and the clusters are the connected components.

        Returns
        -------
        array of int64, shape (N,)
            -1 for noise. Each cloud numbers its clusters from 0, in the order of their first
            members.

        Examples
        --------
        >>> from raggedpc import RaggedPointCloud
        >>> pc = RaggedPointCloud([[9, 0, 0], [0, 0, 0], [5, 0, 0], [1, 0, 0], [8, 0, 0]])
        >>> pc.cluster(1.0), pc.cluster(1.0, min_points=2)
        (array([0, 1, 2, 1, 0]), array([ 0,  1, -1,  1,  0]))
        """
        return cluster(self._ragged, radius, min_points)

    def remove_radius_outliers(self, radius: float, min_neighbors: int) -> Self:
        """Drop the points that have too few others near them.

        Parameters
        ----------
        radius : float
            At least 0. The test is that of `radius_search`: the boundary is inside.
        min_neighbors : int
            How many other points of its cloud a point needs within `radius`, as in Open3D. Its
            duplicates count, and so do points that are dropped themselves. At least 0.

        Returns
        -------
        RaggedPointCloud
            The kept points in their order, with their attributes and `source_indices`.

        Examples
        --------
        >>> from raggedpc import RaggedPointCloud
        >>> pc = RaggedPointCloud([[0, 0, 0], [9, 0, 0], [1, 0, 0]])
        >>> pc.remove_radius_outliers(1.0, 1).source_indices
        array([0, 2])
        """
        return self.select(radius_inliers(self._ragged, radius, min_neighbors))
