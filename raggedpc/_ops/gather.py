"""Gathering with -1 for "nothing", and its adjoint. Indices are trusted, and have any shape."""

import numpy as np

from raggedpc._basics.devices import Array, namespace, on_own_device
from raggedpc._basics.row_splits import take
from raggedpc._types.reduce_rows import reduce_rows


@on_own_device
def gather(values: Array, indices: Array) -> Array:
    shape = (*indices.shape, *values.shape[1:])
    if len(values) == 0:
        return namespace(values).zeros(shape, values.dtype)
    flat = indices.reshape(-1)
    out = take(values, flat)
    out[flat < 0] = 0
    return out.reshape(shape)


@on_own_device
def adjoint(gathered: Array, indices: Array, count: int) -> Array:
    """Add each of the `gathered` entries to the one of `count` rows that it came from."""
    entries = gathered.reshape(indices.size, *gathered.shape[indices.ndim :])
    sources = namespace(indices).arange(indices.size, dtype=np.int64)
    return add_to_targets(entries, sources, indices.reshape(-1), count)


@on_own_device
def add_to_targets(entries: Array, sources: Array, targets: Array, count: int) -> Array:
    """(count, ...), where `entries[sources[i]]` is added to row `targets[i]`, unless that is -1.

    `sources` ascend. Sorting and reducing takes the place of atomics, whose order would vary.
    """
    xp = namespace(entries)
    bits = len(entries).bit_length()
    if bits + count.bit_length() < 63:  # sorting one packed key is several times as fast
        keys = (targets.astype(np.int64, copy=False) << bits) | sources
        keys.sort()
        targets, sources = keys >> bits, keys & ((1 << bits) - 1)
    else:
        order = xp.argsort(targets, kind="stable")
        targets, sources = targets[order], sources[order]
    # Target -1 gets a row too, since leaving it out would need a wait for the GPU.
    splits = xp.searchsorted(targets, xp.arange(-1, count + 1, dtype=targets.dtype))
    return reduce_rows(entries, splits, "sum", indices=sources)[1:]
