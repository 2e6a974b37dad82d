"""One pass over the queries, as the scan and the walk both take it."""

from typing import Any, NamedTuple

from raggedpc._backends.numba.runtime.compiling import helper
from raggedpc._basics.devices import Array

COUNT, FIRST, NEAREST = range(3)


class Task(NamedTuple):
    points: Array
    point_splits: Array
    queries: Array
    query_splits: Array
    limits: Array
    first_excluded: int
    """Query i leaves out the point this far after i, unless it is negative."""
    mode: int
    sizes: Array
    """The rows' lengths. To `COUNT` lowers them to the number of accepted pairs."""
    row_splits: Array
    """Of the output, which is empty while counting."""
    indices: Array
    scores: Array


@helper
def limit_of(task: Task, row: int) -> Any:
    return task.limits[min(row, len(task.limits) - 1)]


@helper
def excluded_by(task: Task, row: int) -> int:
    return task.first_excluded + row if task.first_excluded >= 0 else -1


@helper
def write_row(task: Task, row: int, scores: Array, indices: Array) -> None:
    first = task.row_splits[row]
    for slot in range(task.sizes[row]):
        task.scores[first + slot], task.indices[first + slot] = scores[slot], indices[slot]
