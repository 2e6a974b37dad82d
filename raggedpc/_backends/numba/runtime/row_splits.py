"""Row splits inside a kernel."""

from raggedpc._backends.numba.runtime.compiling import helper
from raggedpc._basics.devices import Array


@helper
def row_of(row_splits: Array, position: int) -> int:
    """The row that holds `position`."""
    low, high = 0, len(row_splits) - 1
    while high - low > 1:
        middle = (low + high) >> 1
        if row_splits[middle] <= position:
            low = middle
        else:
            high = middle
    return low
