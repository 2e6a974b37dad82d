"""The lowest pairs by (score, index) so far, as a heap with the worst on top.

The arrays have a spare entry after the heap.
"""

from typing import Any

from raggedpc._backends.numba.runtime.compiling import helper
from raggedpc._backends.numba.runtime.interrupts import allow_interrupt
from raggedpc._basics.devices import Array

Heap = tuple[Array, Array, int]
"""Scores, indices, and how many."""


@helper
def precedes(score: Any, index: Any, other_score: Any, other_index: Any) -> Any:
    return (score < other_score) | ((score == other_score) & (index < other_index))


@helper
def replace_top(scores: Array, indices: Array, size: int, score: float, index: int) -> None:
    slot = 0
    while 2 * slot + 1 < size:
        child = 2 * slot + 1
        is_lesser = precedes(scores[child], indices[child], scores[child + 1], indices[child + 1])
        child += is_lesser & (child + 1 < size)
        if not precedes(score, index, scores[child], indices[child]):
            break
        scores[slot], indices[slot] = scores[child], indices[child]
        slot = child
    scores[slot], indices[slot] = score, index


@helper
def sort_heap(scores: Array, indices: Array, size: int) -> None:
    for last in range(size - 1, 0, -1):
        allow_interrupt(1)
        score, index = scores[last], indices[last]
        scores[last], indices[last] = scores[0], indices[0]
        replace_top(scores, indices, last, score, index)
