"""Sampling a fixed number of points."""

from typing import Self

from raggedpc._basics.devices import ArrayLike
from raggedpc._cloud.selection import Selection
from raggedpc._ops.random_sample import random_mask


class SamplingMethods(Selection):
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
