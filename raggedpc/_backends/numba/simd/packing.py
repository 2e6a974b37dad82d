"""Adding some lanes of a vector to a list. The list needs `STORE_ROOM` after its end."""

from typing import Any

from raggedpc._backends.numba.runtime.compiling import helper
from raggedpc._backends.numba.simd.vectors import compress, popcount, store
from raggedpc._basics.devices import Array


@helper
def append(values: Array, size: int, lanes: Any, keep: int) -> int:
    """Add the lanes named by the bits of `keep` to `values[:size]`, and return the new size."""
    store(values, size, compress(lanes, keep))
    return size + popcount(keep)


@helper
def append_to_row(rows: Array, end: tuple[int, int], lanes: Any, keep: int) -> int:
    """As `append`, where `end` is a row and its size."""
    store(rows, end, compress(lanes, keep))
    return end[1] + popcount(keep)
