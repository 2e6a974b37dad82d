"""Copying rows of points and attributes into the boxes' slots."""

from raggedpc._backends.numba import simd
from raggedpc._backends.numba.boxes.lowest_points import repeat_start
from raggedpc._backends.numba.runtime.allocation import empty_together
from raggedpc._backends.numba.runtime.compiling import kernel, readonly
from raggedpc._backends.numba.runtime.threads import for_spans
from raggedpc._backends.numba.simd import LANES
from raggedpc._basics.devices import Array


def gather_slots(tables: list[Array], slots: Array, counts: Array) -> list[Array]:
    results = empty_together(*(((*slots.shape, t.shape[1]), t.dtype) for t in tables))
    jobs = [
        (readonly(table.reshape(-1)), table.shape[1], result.reshape(len(slots), -1))
        for table, result in zip(tables, results, strict=True)
    ]

    def task(first: int, last: int) -> None:
        for source, width, target in jobs:
            _gather(source, width, slots[first:last], counts[first:last], target[first:last])

    for_spans(task, len(slots), sum(result.size for result in results) // LANES)
    return results


@kernel
def _gather(source: Array, width: int, slots: Array, counts: Array, gathered: Array) -> None:
    """A call owns whole boxes.

    Rows move as whole vectors, whose surplus the next slot overwrites. The last ones do not, where
    that would pass the end of the source or of the box: a box's distinct indices ascend.
    """
    reach = (width + LANES - 1) & -LANES
    for box in range(len(slots)):
        points, target = slots[box], gathered[box]
        distinct = safe = min(counts[box], len(points))
        while safe and (
            points[safe - 1] * width + reach > len(source)
            or (safe - 1) * width + reach > len(target)
        ):
            safe -= 1
        if reach == LANES:
            for slot in range(safe):
                simd.store(target, slot * width, simd.load(source, points[slot] * width))
        else:
            for slot in range(safe):
                for at in range(0, reach, LANES):
                    lanes = simd.load(source, points[slot] * width + at)
                    simd.store(target, slot * width + at, lanes)
        for slot in range(safe, distinct):
            for at in range(width):
                target[slot * width + at] = source[points[slot] * width + at]
        if distinct == 0:
            target[0] = 0
        repeat_start(target, max(distinct * width, 1))
