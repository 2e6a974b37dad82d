"""A search's input and output, in types that are the same for every call."""

from typing import NamedTuple

from raggedpc._backends.numba.runtime.compiling import helper
from raggedpc._backends.numba.simd import prefetch
from raggedpc._basics.devices import Array


class Task(NamedTuple):
    """The queries, in the order in which they are visited. Each cloud keeps its range of places."""

    coordinates: Array
    """(3, Q and padding)."""
    rows: Array
    """int32: the row of the query at each place."""
    row_splits: Array
    limits: Array
    """One, or one for each row."""
    metric: int
    first_excluded: int
    """Row i leaves out the point this far after i, unless it is negative."""
    k: int


class Output(NamedTuple):
    """`Pairs`. Of the int32 and the int64 indices, those not wanted are empty."""

    row_splits: Array
    """While rows are counted, each row's length stands in place of its end."""
    scores: Array
    narrow_indices: Array
    wide_indices: Array


@helper
def prefetch_row(output: Output, first: int, size: int) -> None:
    """Both its ends. Rows are visited in no order that the CPU could foresee."""
    for slot in (first, first + size - 1):
        prefetch(output.scores, slot)
        if len(output.narrow_indices):
            prefetch(output.narrow_indices, slot)
        else:
            prefetch(output.wide_indices, slot)
