"""Allocating arrays that start on a cache line."""

import itertools
import math
from typing import Any

import numpy as np

from raggedpc._basics.devices import Array

# A cache line, since a vector that straddles two takes two loads. It suits every dtype too.
_ALIGNMENT = 64

Layout = tuple[tuple[int, ...], Any]
"""A shape and a dtype."""


def empty_aligned(shape: tuple[int, ...], dtype: Any) -> Array:
    block = np.empty(_num_bytes(shape, dtype) + _ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, block, -block.ctypes.data % _ALIGNMENT)


def empty_together(*layouts: Layout) -> list[Array]:
    """Parts of one block. Fresh pages cost more than filling them, and one large block spares most.

    NumPy asks for huge pages for it, and malloc keeps it for the next call.
    """
    sizes = [_num_bytes(*layout) for layout in layouts]
    starts = [0, *itertools.accumulate(size + -size % _ALIGNMENT for size in sizes)]
    block = empty_aligned((starts.pop(),), np.uint8)
    return [
        np.ndarray(shape, dtype, block, start)
        for (shape, dtype), start in zip(layouts, starts, strict=True)
    ]


def _num_bytes(shape: tuple[int, ...], dtype: Any) -> int:
    return math.prod(shape) * np.dtype(dtype).itemsize
