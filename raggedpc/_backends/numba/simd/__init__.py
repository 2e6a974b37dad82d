"""Vectors for kernels, on any CPU. `vectors` says what they can do."""

from raggedpc._backends.numba.simd.array_ends import copy_exactly, load_within, store_within
from raggedpc._backends.numba.simd.floats import divide, square_root, sum_of_lanes
from raggedpc._backends.numba.simd.packing import append, append_to_row
from raggedpc._backends.numba.simd.prefetching import prefetch
from raggedpc._backends.numba.simd.vectors import (
    LANES,
    STORE_ROOM,
    bits,
    compress,
    first_lanes,
    highest_lane,
    lane_numbers,
    leading_zeros,
    load,
    load_xyz,
    lowest_lane,
    maximum,
    minimum,
    popcount,
    select,
    splat,
    store,
    store_lanes,
    trailing_zeros,
)

__all__ = [
    "LANES",
    "STORE_ROOM",
    "append",
    "append_to_row",
    "bits",
    "compress",
    "copy_exactly",
    "divide",
    "first_lanes",
    "highest_lane",
    "lane_numbers",
    "leading_zeros",
    "load",
    "load_within",
    "load_xyz",
    "lowest_lane",
    "maximum",
    "minimum",
    "popcount",
    "prefetch",
    "select",
    "splat",
    "square_root",
    "store",
    "store_lanes",
    "store_within",
    "sum_of_lanes",
    "trailing_zeros",
]
