"""Asking a mask about all its entries. On a GPU each answer is one wait.

CuPy's `all`, `any` and `count_nonzero`, and its `sum` of bools or narrow integers, compile a CUB
kernel for each of five size classes, for seconds each. Its `min` and `max` of bytes and its `sum`
of int64 come compiled.
"""

import numpy as np

from raggedpc._basics.devices import Array, is_cuda, namespace


def any_true(mask: Array) -> bool:
    if is_cuda(mask):
        return bool(mask.size and mask.reshape(-1).view(np.uint8).max())
    return bool(mask.any())


def all_true(mask: Array) -> bool:
    if is_cuda(mask):
        return not mask.size or bool(mask.reshape(-1).view(np.uint8).min())
    return bool(mask.all())


def count_true(mask: Array) -> Array:
    """A scalar, which stays on the mask's device."""
    return mask.astype(np.int64).sum() if is_cuda(mask) else np.int64(np.count_nonzero(mask))


def true_positions(mask: Array) -> Array:
    """As `flatnonzero` of a flat mask. CuPy's own compiles other kernels past 512 entries."""
    if not is_cuda(mask):
        return np.flatnonzero(mask)
    xp = namespace(mask)
    seen = xp.cumsum(mask, dtype=np.int32 if len(mask) < 2**31 else np.int64)
    return xp.searchsorted(
        seen, xp.arange(int(seen[-1]) if len(seen) else 0, dtype=seen.dtype), "right"
    )
