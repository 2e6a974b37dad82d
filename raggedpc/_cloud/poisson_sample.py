"""Poisson-disk sampling."""

from typing import Self

from raggedpc._basics.devices import ArrayLike
from raggedpc._cloud.selection import Selection
from raggedpc._ops.poisson_sample import poisson_rows


class PoissonSampleMethods(Selection):
    def poisson_sample(
        self,
        radius: ArrayLike,
        *,
        seed: int = 0,
        priority: ArrayLike | None = None,
        relative: bool = False,
    ) -> Self:
        """Thin each cloud so that no two points are closer than `radius`.

        The result is that of this loop: visit a cloud's points from the highest priority down,
        ties to the lower index, and keep a point unless a kept one has `d2 < r*r`. So every
        dropped point is nearer than `radius` to a sample.

        Parameters
        ----------
        radius : float, or array of shape (B,)
            Finite and above 0.
        seed : int
            From 0 to 2**64 - 1. It sets the default priorities, which depend only on it and on a
            point's index within its cloud, and which never change between releases.
        priority : array, shape (N,), optional
            A number for each point, such as a score, in place of the default.
        relative : bool
            Multiply the radius by the longest side of each cloud's bounding box.

        Returns
        -------
        RaggedPointCloud
            The samples in input order, with their attributes and `source_indices`.

        Examples
        --------
        >>> from raggedpc import RaggedPointCloud
        >>> pc = RaggedPointCloud([[0, 0, 0], [3, 0, 0], [6, 0, 0], [9, 0, 0]])
        >>> pc.poisson_sample(4.0, priority=[4, 3, 2, 1]).source_indices
        array([0, 2])
        """
        rows = poisson_rows(self._ragged, radius, seed, priority, relative)
        return self._taken(rows.values, rows.row_splits, self._metadata)
