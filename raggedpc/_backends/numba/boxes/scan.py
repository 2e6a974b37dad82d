"""Each box tests every point of its cloud, where it lies. For a few boxes no tree is as quick."""

import numpy as np

from raggedpc._backends.numba import simd
from raggedpc._backends.numba.boxes.frames import Box, box_at, contains
from raggedpc._backends.numba.boxes.lowest_points import write_row
from raggedpc._backends.numba.runtime.compiling import helper, kernel, readonly
from raggedpc._backends.numba.runtime.row_splits import row_of
from raggedpc._backends.numba.runtime.threads import for_spans
from raggedpc._backends.numba.simd import LANES, STORE_ROOM, append
from raggedpc._backends.protocol.boxes import Boxes
from raggedpc._basics.devices import Array
from raggedpc._basics.row_splits import counts_from_splits

# The marks of this many points stay in the L1 cache until they are packed.
_CHUNK = 1024
_WORK_PER_BOX = 64


class Scan:
    def __init__(self, points: Array, row_splits: Array, boxes: Boxes, num_tests: int) -> None:
        self.scene = readonly(points.reshape(-1)), readonly(row_splits), boxes
        self.num_boxes, self.num_tests = len(boxes.frames), num_tests

    def fill(self, rows: Array, row_splits: Array) -> Array:
        """Fill each box's row, of any length, with its lowest points. Returns the true counts."""
        counts = np.empty(self.num_boxes, np.int64)
        room = int(counts_from_splits(row_splits).max()) + _CHUNK + STORE_ROOM

        def task(first: int, last: int) -> None:
            found, marks = np.empty(room, np.int32), np.empty(_CHUNK + STORE_ROOM, np.int32)
            _scan_span(*self.scene, first, last, rows, row_splits, counts, found, marks)

        work = self.num_boxes * _WORK_PER_BOX + (self.num_tests + len(rows)) // LANES
        for_spans(task, self.num_boxes, work)
        return counts


@kernel
def _scan_span(
    coordinates: Array,
    cloud_splits: Array,
    boxes: Boxes,
    first: int,
    last: int,
    rows: Array,
    row_splits: Array,
    counts: Array,
    found: Array,
    marks: Array,
) -> None:
    """A call owns the rows and counts of its boxes, and the scratch arrays."""
    cloud = row_of(boxes.row_splits, first)
    for number in range(first, last):
        while boxes.row_splits[cloud + 1] <= number:
            cloud += 1
        box = box_at(boxes, number, cloud_splits[cloud], cloud_splits[cloud + 1])
        row = rows[row_splits[number] : row_splits[number + 1]]
        count = size = 0
        for start in range(box.start, box.stop, _CHUNK):
            length = min(_CHUNK, box.stop - start)
            inside = _mark(coordinates[3 * start :], box, start, length, marks)
            count += inside
            if inside and size < len(row):
                size = _pack(marks, length, found, size)
        counts[number] = count
        write_row(found, size, row)


@helper
def _mark(coordinates: Array, box: Box, start: int, length: int, marks: Array) -> int:
    """Write each point's index if it is inside, else -1, and count them. LLVM vectorises this."""
    count = 0
    for at in range(length):
        x, y, z = coordinates[3 * at], coordinates[3 * at + 1], coordinates[3 * at + 2]
        b, up = (y, z) if box.up_axis == 2 else (z, y)
        inside = contains(box, x, b, up)
        marks[at] = start + at if inside else -1
        count += inside
    return count


@helper
def _pack(marks: Array, length: int, found: Array, size: int) -> int:
    for at in range(0, length, LANES):
        indices = simd.load(marks, at)
        size = append(found, size, indices, simd.bits(indices >= 0) & simd.first_lanes(length - at))
    return size
