"""Greedy Poisson-disk sampling."""

from typing import Protocol

from raggedpc._basics.devices import Array


class PoissonSample(Protocol):
    def kept_rows(
        self,
        points: Array,
        row_splits: Array,
        limits: Array,
        sizes: Array,
        priorities: Array | None,
        seed: int,
    ) -> Array:
        """Ascending int64, for N >= 1: the points that this loop keeps.

        Visit each cloud's points from the highest uint64 priority down, ties to the lower index.
        Keep a point unless a kept point has `(dx*dx + dy*dy) + dz*dz < limit`. Without priorities,
        `seed` gives the default ones.

        `limits` is (B,), positive, in the points' dtype. `sizes` is (B,), from `cell_sizes`. For
        points on a GPU they may be on the host, and may there be (1,) for all clouds.
        """
