"""The adjoint of gathering: adding entries to the rows that indices name."""

from typing import Protocol

from raggedpc._basics.devices import Array


class Gather(Protocol):
    def add_to_targets(
        self, entries: Array, row_splits: Array | None, targets: Array, count: int
    ) -> Array:
        """(count, C) in the dtype of `entries`, which is (rows, C) float32, float64 or int64.

        Entry i is added to each of `targets[row_splits[i]:row_splits[i + 1]]`, or without splits
        to `targets[i]`. Targets are int32 or int64, from -1, which means none, to `count - 1`.
        There is at least one target and one channel, and `count` is positive.

        Floats are added in float64 and rounded once. The order is the back end's own, and is the
        same in every run and at any thread count.
        """
