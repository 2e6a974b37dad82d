"""Filling rows from the *marks* that counting left: a bit for each test of a query and a candidate.

With a tile's tape of leaves, they spare the second pass all coordinates.
"""

import numpy as np

from raggedpc._backends.numba import simd
from raggedpc._backends.numba.index.range_walk import recording
from raggedpc._backends.numba.runtime.compiling import helper, kernel
from raggedpc._backends.numba.runtime.interrupts import allow_interrupt
from raggedpc._backends.numba.simd import LANES
from raggedpc._basics.devices import Array

# Reading a row straight after packing it stalls the CPU. This many pairs still fit its L1 cache.
PAIRS_AT_ONCE = 2048


@kernel
def fill_marked(
    tape: Array, marks: Array, self_offset: int, row_splits: Array, indices: Array, found: Array
) -> None:
    """Owns the rows of its tile's queries. Query q leaves out the point `q + self_offset`."""
    at, mark = recording.START, np.uint64(0)
    while tape[at]:
        queries = tape[at + 1 : at + 1 + tape[at]]
        start = at + len(queries) + 2
        at = start + tape[start - 1]
        first = size = 0
        for place in range(len(queries)):
            allow_interrupt(at - start + LANES)
            simd.prefetch(indices, row_splits[np.uint32(queries[place])])
            for slot in range(start, at, LANES):
                rows, keep = simd.load(tape, slot), np.int64(marks[mark])
                if self_offset >= 0:
                    keep &= simd.bits(rows != queries[place] + self_offset)
                size, mark = simd.append(found, size, rows, keep), mark + np.uint64(1)
            if size >= PAIRS_AT_ONCE or place + 1 == len(queries):
                copy_rows(found, queries[first : place + 1], row_splits, indices)
                first, size = place + 1, 0


@helper
def copy_rows(packed: Array, queries: Array, row_splits: Array, target: Array) -> None:
    """Writes nothing past a row's end, where another thread may be at work."""
    source = 0
    for place in range(len(queries)):
        query = np.uint64(queries[place])
        at, stop = row_splits[query], row_splits[query + np.uint64(1)]
        size = stop - at
        if size >= LANES:
            for offset in range(0, size - LANES, LANES):
                simd.store(target, at + offset, simd.load(packed, source + offset))
            simd.store(target, stop - LANES, simd.load(packed, source + size - LANES))
        else:
            own = simd.bits(simd.lane_numbers() < size)  # LLVM makes a mask of this at no cost
            simd.store_lanes(target, at, simd.load(packed, source), own)
        source += size
