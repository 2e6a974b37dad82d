"""Asking a mask about all its entries. On a GPU each answer is one wait.

CuPy's `all`, `any` and `count_nonzero`, and its `sum` of bools or narrow integers, compile a CUB
kernel for each of five size classes, for seconds each. Its `min` and `max` of bytes and its `sum`
of int64 come compiled.
"""

import numpy as np

from raggedpc._basics.devices import Array, is_cuda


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
