"""Sampling a fixed number of points."""

from typing import Self

from raggedpc._basics.devices import ArrayLike
from raggedpc._cloud.selection import Selection
from raggedpc._ops.farthest_point_sample import farthest_points
from raggedpc._ops.random_sample import random_mask


class SamplingMethods(Selection):
    def farthest_point_sample(self, num_samples: ArrayLike, *, start: ArrayLike = 0) -> Self:
        """Pick `num_samples` points of each cloud, each as far as can be from the earlier picks.

        A point's distance is its least `(dx*dx + dy*dy) + dz*dz` to a pick, in the points' dtype.
        Ties go to the lower index. No point is picked twice, so duplicates come last.

        Parameters
        ----------
        num_samples : int or array of int, shape (B,)
            At least 0. A smaller cloud gives all its points.
        start : int or array of int, shape (B,)
            The first pick, as an index within its cloud. Empty clouds ignore it.

        Returns
        -------
        RaggedPointCloud
            In pick order, so the first m points of a cloud are its sample of size m.

        Raises
        ------
        ValueError
            If a cloud that has points has none at `start`.

        Examples
        --------
        >>> from raggedpc import RaggedPointCloud
        >>> pc = RaggedPointCloud([[0, 0, 0], [1, 0, 0], [4, 0, 0], [9, 0, 0]])
        >>> pc.farthest_point_sample(3).source_indices
        array([0, 3, 2])
        """
        picks = farthest_points(self._ragged, num_samples, start)
        return self._taken(picks.values, picks.row_splits, self._metadata)

    def random_sample(self, num_samples: ArrayLike, *, seed: int = 0) -> Self:
        """Keep `num_samples` random points of each cloud, in input order, without repeats.

        They are the points with the highest default priorities of `poisson_sample`. So the choice
        depends only on the seed and the cloud's size, and a larger sample holds every smaller one.

        Parameters
        ----------
        num_samples : int or array of int, shape (B,)
            At least 0. A smaller cloud is kept whole.
        seed : int
            From 0 to 2**64 - 1. A seed gives the same sample in every version.

        Examples
        --------
        >>> from raggedpc import RaggedPointCloud
        >>> pc = RaggedPointCloud([[x, 0, 0] for x in range(6)], [0, 5, 6])
        >>> pc.random_sample(2, seed=1).counts
        array([2, 1])
        """
        return self.select(random_mask(self._ragged, num_samples, seed))
