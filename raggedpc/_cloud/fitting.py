"""Fitting planes, and one cloud to another."""

from typing import Self

from raggedpc._basics.devices import ArrayLike
from raggedpc._cloud.selection import Selection
from raggedpc._ops.fit_plane import fit_plane
from raggedpc._ops.register import register
from raggedpc._types.fits import Planes, Registration


class FittingMethods(Selection):
    def fit_plane(self, threshold: float, *, iterations: int = 1000, seed: int = 0) -> Planes:
        """The plane that most points of each cloud lie near, by RANSAC.

        Each trial is the plane through three points. The first trial with the most points within
        `threshold` wins, and the result is the least-squares plane of those points.

        Parameters
        ----------
        threshold : float
            Above 0: how far from the plane an inlier may lie.
        iterations : int
            The number of trials, all of which are made. A plane that holds a share `s` of the
            points needs about `7 / s**3`.
        seed : int
            With a cloud's size, it decides which points are tried, on every back end alike.

        Returns
        -------
        Planes
            `coefficients` and `inliers`. A cloud of fewer than three points, or with all in a
            line, has NaN coefficients and no inliers.

        Examples
        --------
        >>> from raggedpc import RaggedPointCloud
        >>> floor = [[x, y, 2] for x in range(3) for y in range(3)]
        >>> planes = RaggedPointCloud([[1, 1, 7], *floor]).fit_plane(0.1)
        >>> planes.coefficients, planes.inliers[:3]
        (array([[ 0.,  0.,  1., -2.]]), array([False,  True,  True]))
        """
        return fit_plane(self._ragged, threshold, iterations, seed)

    def register(
        self,
        target: Self,
        max_distance: float,
        *,
        method: str = "point_to_plane",
        initial: ArrayLike | None = None,
        max_iterations: int = 50,
    ) -> Registration:
        """The rigid motion that lays each cloud on the same cloud of `target`, by ICP.

        ICP refines: it finds the motion if `initial` is within about `max_distance` of it.

        Parameters
        ----------
        target : RaggedPointCloud
            As many clouds, on the same device. Its attribute `"normals"` is used if it has one.
            Otherwise they are estimated from 10 neighbours.
        max_distance : float
            Above 0. Each point is matched with the nearest target point within this distance.
        method : {"point_to_plane", "point_to_point"}
            Minimise the distances along the target's normals, or the whole distances. The first
            is quicker, and more accurate where the clouds are different samples of one surface.
        initial : array of shape (4, 4) or (B, 4, 4), optional
            The motion to start from. By default there is none.
        max_iterations : int
            The most steps for a cloud. With 0, `initial` is only scored.

        Returns
        -------
        Registration
            `matrices`, `fitness`, `rmse` and `converged`. `converged` is False for a cloud
            without overlap, for a scene that lets it slide, such as a plane, and where the steps
            ran out.

        Examples
        --------
        >>> import numpy as np
        >>> from raggedpc import RaggedPointCloud
        >>> pc = RaggedPointCloud(np.random.default_rng(0).random((500, 3)))
        >>> found = pc.register(pc.with_points(pc.points + [0.01, 0.02, 0.03]), 0.1)
        >>> found.matrices[0, :3, 3].round(6), found.converged
        (array([0.01, 0.02, 0.03]), array([ True]))
        """
        return register(self._ragged, target, max_distance, method, initial, max_iterations)
