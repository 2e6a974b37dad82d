"""Gathering with -1 for "nothing", and its adjoint. Indices are trusted, and have any shape."""

import numpy as np

from raggedpc._backends import implementation
from raggedpc._backends.protocol.gather import Gather
from raggedpc._basics.devices import Array, is_cuda, namespace, on_own_device
from raggedpc._basics.row_splits import take


@on_own_device
def gather(values: Array, indices: Array) -> Array:
    shape = (*indices.shape, *values.shape[1:])
    if len(values) == 0:
        return namespace(values).zeros(shape, values.dtype)
    flat = indices.reshape(-1)
    out = take(values, flat)
    if is_cuda(out):  # where assigning through a mask would wait for the device
        is_absent = (flat < 0).reshape(-1, *[1] * (out.ndim - 1))
        namespace(out).copyto(out, out.dtype.type(0), where=is_absent)
    else:
        out[flat < 0] = 0
    return out.reshape(shape)


def adjoint(gathered: Array, indices: Array, count: int) -> Array:
    """Add each of the `gathered` entries to the one of `count` rows that it came from."""
    entries = gathered.reshape(indices.size, *gathered.shape[indices.ndim :])
    return add_to_targets(entries, None, indices.reshape(-1), count)


@on_own_device
def add_to_targets(entries: Array, row_splits: Array | None, targets: Array, count: int) -> Array:
    """(count, ...) in the entries' dtype: each entry added to its row of `targets`, except -1.

    Without `row_splits`, each entry has one target.
    """
    xp, shape = namespace(entries), (count, *entries.shape[1:])
    if entries.dtype.kind not in "iuf" or entries.dtype.itemsize > 8:
        raise TypeError(f"gradients must be real numbers of up to 64 bits, got {entries.dtype}")
    if len(targets) == 0 or 0 in shape:
        return xp.zeros(shape, entries.dtype)
    working = np.promote_types(entries.dtype, np.float32) if entries.dtype.kind == "f" else np.int64
    table = xp.ascontiguousarray(entries.astype(working, copy=False)).reshape(len(entries), -1)
    backend: Gather = implementation("gather", table)
    sums = backend.add_to_targets(table, row_splits, targets, count)
    with np.errstate(over="ignore"):
        return sums.astype(entries.dtype, copy=False).reshape(shape)
