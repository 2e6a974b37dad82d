"""Greedy Poisson-disk sampling."""

from typing import Protocol

from raggedpc._basics.devices import Array


class PoissonSample(Protocol):
    def keep_mask(
        self, points: Array, row_splits: Array, limits: Array, sizes: Array, priorities: Array
    ) -> Array:
        """(N,) bool, for N >= 1: which points this loop keeps.

        Visit each cloud's points from the highest uint64 priority down, ties to the lower index.
        Keep a point unless a kept point has `(dx*dx + dy*dy) + dz*dz < limit`.

        `limits` is (B,), positive, in the points' dtype. `sizes` is (B,), from `cell_sizes`.
        """


class FusedPoissonSample(Protocol):
    def kept_rows(
        self,
        points: Array,
        row_splits: Array,
        limits: Array,
        sizes: Array,
        priorities: Array | None,
        seed: int,
    ) -> Array:
        """Where `keep_mask` is set, as int64. Without priorities, `seed` gives the default ones.

        `limits` and `sizes` may be on the host, and may there be (1,) for all clouds.
        """
