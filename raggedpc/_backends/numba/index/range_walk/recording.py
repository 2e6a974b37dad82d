"""A record of a walk's leaves, so that a second pass need not find them again.

A tape is an int32 array: its own length so far, then lists, each as its length and its rows.
A length of 0 marks a tape that was given up.
"""

import numpy as np

from raggedpc._backends.numba import simd
from raggedpc._backends.numba.index import point_lists
from raggedpc._backends.numba.index.point_lists import PointLists
from raggedpc._backends.numba.runtime.compiling import helper
from raggedpc._backends.numba.simd import LANES, STORE_ROOM
from raggedpc._basics.devices import Array
from raggedpc._basics.validation import MAX_INT32

# Bounds the memory. A tile that needs more has rows so long that walking again costs little.
_ENTRIES_PER_QUERY = 16
START = 1


def new_tape(num_queries: int) -> Array:
    """An empty tape, or for no queries one that is given up."""
    tape = np.empty(min(num_queries * _ENTRIES_PER_QUERY + START, MAX_INT32), np.int32)
    tape[0] = START if num_queries else 0
    return tape


@helper
def write_list(tape: Array, lists: PointLists, start: int, stop: int) -> None:
    at = tape[0]
    end = at + 1 + stop - start
    if at == 0 or end + STORE_ROOM > len(tape):
        tape[0] = 0
        return
    tape[0], tape[at] = end, stop - start
    for slot in range(start, stop, LANES):
        simd.store(tape, at + 1 + slot - start, simd.load(lists.rows, slot))


@helper
def read_list(tape: Array, at: int, points: Array, lists: PointLists) -> int:
    """Make the list that is recorded at `at`, from slot 0. Returns its length."""
    rows = tape[at + 1 : at + 1 + tape[at]]
    for slot in range(len(rows)):
        row = np.uint32(rows[slot])
        lists.rows[slot] = row
        for axis in range(3):
            lists.xyz[axis, slot] = points[row, axis]
    point_lists.close(lists, len(rows))
    return len(rows)
