"""Exact farthest-point sampling."""

from typing import Protocol

from raggedpc._basics.devices import Array

UNPICKED = -1


class FarthestPointSample(Protocol):
    def pick_farthest(
        self, points: Array, row_splits: Array, starts: Array, pick_splits: Array
    ) -> Array:
        """(P,) int64 rows of the batch, for P = `pick_splits[-1]` >= 1.

        Cloud b fills `pick_splits[b]:pick_splits[b + 1]`, which is no longer than the cloud. It
        begins with the row `starts[b]`. Each later pick is the point whose least
        `(dx*dx + dy*dy) + dz*dz` to the picks so far is the greatest, ties to the lower index.
        Once that is zero, the cloud's remaining slots are left `UNPICKED`.
        """


class FusedFarthestPointSample(Protocol):
    def sample_farthest(
        self, points: Array, row_splits: Array, num_samples: Array, starts: Array
    ) -> tuple[Array, Array] | None:
        """For B >= 1, the picks and their splits, or None if a cloud has no point at its start.

        `num_samples` and `starts`, which count within a cloud, are non-negative int64: (B,), or
        (1,) on the host. Picks are those of `pick_farthest`, and then the other points by index.
        """
