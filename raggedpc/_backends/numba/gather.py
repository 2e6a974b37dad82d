"""The adjoint of gathering. Each thread reads all the targets, and serves those that it owns."""

import itertools

import numpy as np

from raggedpc._backends.numba.runtime.compiling import kernel, readonly
from raggedpc._backends.numba.runtime.index_slots import IndexSlots, index_at, index_slots
from raggedpc._backends.numba.runtime.interrupts import allow_interrupt
from raggedpc._backends.numba.runtime.threads import for_each, threads_for
from raggedpc._backends.protocol.reduce_rows import accumulator
from raggedpc._basics.devices import Array


def add_to_targets(entries: Array, row_splits: Array | None, targets: Array, count: int) -> Array:
    out = np.empty((count, entries.shape[1]), entries.dtype)
    source = (readonly(entries), index_slots(row_splits), index_slots(targets))

    def add(span: tuple[int, int]) -> None:
        own = out[slice(*span)]
        sums = np.zeros(own.shape, accumulator(entries.dtype))
        _add(*source, span[0], sums)
        with np.errstate(over="ignore"):
            own[...] = sums

    # Every thread more reads the targets once more, which only enough channels pay for.
    threads = min(threads_for(len(targets) * entries.shape[1]), entries.shape[1] + 1)
    bounds = [count * share // threads for share in range(threads + 1)]
    for_each(add, list(itertools.pairwise(bounds)), threads)
    return out


@kernel
def _add(
    entries: Array, row_splits: IndexSlots, targets: IndexSlots, first: int, sums: Array
) -> None:
    """Own the targets from `first` on, one for each row of `sums`."""
    channels = entries.shape[1]
    for row in range(len(entries)):
        start, stop = np.int64(index_at(row_splits, row)), np.int64(index_at(row_splits, row + 1))
        allow_interrupt((stop - start) * channels)
        for position in range(start, stop):
            target = index_at(targets, position) - np.uint64(first)
            if target >= np.uint64(len(sums)):  # unsigned, so this is also true of those below
                continue
            if channels == 1:  # spares the set-up of a vector loop
                sums[target, 0] += entries[row, 0]
                continue
            for channel in range(channels):
                sums[target, channel] += entries[row, channel]
