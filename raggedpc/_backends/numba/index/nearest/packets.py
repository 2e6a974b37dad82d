"""The fastest way to rows of L2 neighbours: a *packet* of nearby queries walks the tree as one.

Each query has a lane. Each point of a visited leaf gets a *slot*, and in each lane a *key*: its
score as float32, with the slot for its last bits. Sorting networks keep each lane's lowest keys.
Keys order as pairs do, except where scores nearly tie, and there the exact scores decide. Rows of
one point need no keys.

A packet that meets too many leaves is halved. Where even one query does, as in a crowd of equal
points, the queries are left to `singly`.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint64

from raggedpc._backends.numba import simd
from raggedpc._backends.numba.index.kdtree.tree import (
    LEAF_SIZE,
    Query,
    Tree,
    box_of,
    children_of,
    nearest_scores,
    scores_between,
    span_bits,
)
from raggedpc._backends.numba.index.kdtree.walk import MAX_LEVELS, Path, depth_first, new_path
from raggedpc._backends.numba.index.nearest.task import Output, Task, prefetch_row
from raggedpc._backends.numba.index.point_lists import Triple, least_scores, scores_to
from raggedpc._backends.numba.index.scores import L2
from raggedpc._backends.numba.runtime.allocation import empty_together
from raggedpc._backends.numba.runtime.compiling import helper, kernel
from raggedpc._backends.numba.runtime.interrupts import WALK_STEPS, allow_interrupt
from raggedpc._backends.numba.runtime.row_splits import row_of
from raggedpc._backends.numba.simd import LANES, load, prefetch, splat, store
from raggedpc._backends.numba.simd.float_bits import (
    INFINITY_BITS,
    LEAST_NORMAL_BITS,
    from_bits,
    to_bits,
)
from raggedpc._backends.numba.sorting.by_heap import precedes
from raggedpc._backends.numba.sorting.by_network import BLOCK, block_of, keep_lowest
from raggedpc._basics.devices import Array
from raggedpc._basics.validation import MAX_INT32

MAX_K = 128
_SLOTS = 1 << 11
_SLOT_MASK = _SLOTS - 1
_NO_SLOT = _SLOTS - 1  # its scores are NaN
_NO_KEY = 0x7FC00000  # a NaN's bits: above the key of every score
# With half of k more, several times what a compact packet meets. Their points must fit the slots.
_MOST_LEAVES = 48
# So many queries follow one that has failed alone, which makes failures cheap.
_GIVEN_UP = 256
# Vectors of `_Scratch.reals`: the limits, the scores above which no point is wanted any more, and
# each slot's scores.
_LIMITS, _BOUNDS, _SCORES = 0, LANES, 2 * LANES
# Vectors of `_Scratch.integers`: the rows' lengths, the excluded points, the points of rows of one,
# and for each level the order of the pending children.
_SIZES, _EXCLUDED, _NEAREST, _ORDERS = 0, LANES, 2 * LANES, 3 * LANES
# Entries of `_Scratch.progress`: how many slots there are, are wanted, and are merged.
_USED, _WANTED, _MERGED = range(3)


class _Scratch(NamedTuple):
    reals: Array
    integers: Array
    lowest: Array
    indices: Array
    """Of each slot's point."""
    wanted: Array
    """The slots that some lane may need."""
    progress: Array


class _Packet(NamedTuple):
    lanes: Triple
    box: tuple[Any, ...]
    size: int
    """Of its longest row, or for counting the most that a lane needs."""
    counts: bool
    excludes: bool
    scratch: _Scratch


def search(tree: Tree, task: Task, start: int, stop: int, counts: bool, output: Output) -> Array:
    """Count or fill the rows from place `start` to `stop`. Returns the places that are left."""
    real, left = tree.boxes.dtype, np.empty(stop - start, np.int32)
    arrays = empty_together(
        ((_SCORES + _SLOTS * LANES,), real),
        ((_ORDERS + MAX_LEVELS * LANES,), np.int32),
        (((MAX_K + 1) * LANES,), np.int32),
        ((_SLOTS,), np.int32),
        ((_SLOTS,), np.int32),
        ((3,), np.int64),
    )
    scratch = _Scratch(*arrays)
    scratch.reals[-LANES:] = np.nan
    return left[: _search(tree, task, start, counts, scratch, new_path(real), left, output)]


@kernel
def _search(
    tree: Tree,
    task: Task,
    start: int,
    counts: bool,
    scratch: _Scratch,
    path: Path,
    left: Array,
    output: Output,
) -> int:
    """A call owns the rows of as many places as `left` has room for."""
    place, stop, cloud = start, start + len(left), row_of(task.row_splits, start)
    most_leaves, widest, num_left = _MOST_LEAVES + task.k // 2, LANES, 0
    while place < stop:
        allow_interrupt(WALK_STEPS)
        while task.row_splits[cloud + 1] <= place:
            cloud += 1
        width = min(widest - (place & (widest - 1)), min(stop, task.row_splits[cloud + 1]) - place)
        first, last = tree.row_splits[cloud], tree.row_splits[cloud + 1]
        size = _load_rows(task, place, width, counts, scratch, output)
        lanes, box, (x, y, z) = _load_points(task, place, width)
        packet = _Packet(lanes, box, size, counts, task.first_excluded >= 0, scratch)
        middle = Query(x, y, z, first, last, -1, L2)
        if size and first < last and _walk(tree, middle, packet, most_leaves, path) == most_leaves:
            if width > 1:
                widest >>= 1
                continue
            for _ in range(min(_GIVEN_UP, stop - place)):
                left[num_left] = place
                place, num_left = place + 1, num_left + 1
            continue
        _finish(task, place, width, packet, output)
        place += width
        if place & (2 * widest - 1) == 0:
            widest = min(2 * widest, LANES)
    return num_left


@helper
def _load_rows(
    task: Task, place: int, width: int, counts: bool, scratch: _Scratch, output: Output
) -> int:
    """Start a packet's scratch, and return its `size`. A lane without a row wants nothing."""
    reals, integers, longest = scratch.reals, scratch.integers, 0
    store(reals, _LIMITS, splat(-1.0))
    for lane in range(uint64(width)):
        at = uint64(place) + lane
        row = int64(np.uint32(task.rows[at]))
        prefetch(output.row_splits, task.rows[at + uint64(LANES)])
        first = output.row_splits[row]
        size = output.row_splits[row + 1] - first
        if counts:
            size, longest = 0, task.k
        elif size:
            prefetch_row(output, first, size)
        if counts or size:
            reals[uint64(_LIMITS) + lane] = task.limits[min(row, len(task.limits) - 1)]
        integers[uint64(_SIZES) + lane], longest = size, max(longest, size)
    store(reals, _BOUNDS, load(reals, _LIMITS))
    store(integers, _EXCLUDED, load(task.rows, place) + task.first_excluded)
    store(integers, _NEAREST, splat(MAX_INT32))
    scratch.progress[_USED] = scratch.progress[_WANTED] = scratch.progress[_MERGED] = 0
    for row in range(0 if counts or longest == 1 else _in_blocks(longest) + 1):
        store(scratch.lowest, row * LANES, splat(_NO_KEY))
    return longest


@helper
def _in_blocks(size: int) -> int:
    return size + BLOCK - 1 & -BLOCK


@helper
def _load_points(task: Task, place: int, width: int) -> tuple[Triple, tuple[Any, ...], Triple]:
    """The lanes, their box, and its middle."""
    xs, low_x, high_x, x = _load_axis(task, int64(0), place, width)
    ys, low_y, high_y, y = _load_axis(task, int64(1), place, width)
    zs, low_z, high_z, z = _load_axis(task, int64(2), place, width)
    return (xs, ys, zs), (low_x, low_y, low_z, high_x, high_y, high_z), (x, y, z)


@helper
def _load_axis(task: Task, axis: int, place: int, width: int) -> tuple[Any, Any, Any, Any]:
    lanes, first = load(task.coordinates, (axis, place)), task.coordinates[axis, place]
    lanes = simd.select(simd.lane_numbers() < width, lanes, first)
    low, high = simd.lowest_lane(lanes), simd.highest_lane(lanes)
    return lanes, low, high, low * np.float32(0.5) + high * np.float32(0.5)


@helper
def _admit(tree: Tree, middle: Query, packet: _Packet, path: Path, level: int, parent: int) -> int:
    """Children are visited by their distance from the packet's middle, with the lane for a slot.

    Those at the cloud's ends lose a tie, since other clouds may have widened their boxes.
    """
    group = tree.level_starts[level] + parent
    store(path.nearest, (level, 0), scores_between(tree.boxes, group, packet.box))
    nodes, is_own = children_of(middle, level, parent)
    first, last = middle.start >> span_bits(level), (middle.stop - 1) >> span_bits(level)
    order = to_bits(nearest_scores(tree.boxes, group, middle)) & -2 * LANES | simd.lane_numbers()
    order = simd.select((nodes > first) & (nodes < last), order, order | LANES)
    store(packet.scratch.integers, _ORDERS + level * LANES, simd.select(is_own, order, _NO_KEY))
    return 0


@helper
def _choose(tree: Tree, packet: _Packet, path: Path, level: int, parent: int) -> int:
    """The next child that some lane wants."""
    integers, bounds = packet.scratch.integers, load(packet.scratch.reals, _BOUNDS)
    is_near = load(path.nearest, (level, 0)) <= simd.highest_lane(bounds)
    order = simd.select(is_near, load(integers, _ORDERS + level * LANES), _NO_KEY)
    while simd.bits(order < _NO_KEY):
        best = simd.lowest_lane(order)
        order, lane = simd.select(order != best, order, _NO_KEY), best & (LANES - 1)
        box = box_of(tree, level, parent * LANES + lane)
        if simd.bits(least_scores(int64(L2), packet.lanes, box[:3], box[3:]) <= bounds):
            store(integers, _ORDERS + level * LANES, order)
            return int(lane)
    return -1


@helper
def _offer(tree: Tree, middle: Query, packet: _Packet, leaf: int) -> int:
    scratch, start = packet.scratch, leaf * LEAF_SIZE
    if packet.counts or packet.size == 1:
        _score_leaf(tree, middle, packet, start, int64(0))
        if packet.counts:
            _count(packet)
        else:
            _keep_nearest(tree, packet, start)
    else:
        slot, size = scratch.progress[_USED], scratch.progress[_WANTED]
        wanted = _score_leaf(tree, middle, packet, start, slot)
        for at in range(0, LEAF_SIZE, LANES):
            store(scratch.indices, slot + at, load(tree.indices, start + at))
            slots = simd.lane_numbers() + (slot + at)
            size = simd.append(scratch.wanted, size, slots, wanted >> at & simd.first_lanes(LANES))
        scratch.progress[_USED], scratch.progress[_WANTED] = slot + LEAF_SIZE, size
        _merge(packet, packet.size <= BLOCK)  # short rows gain more from a tight bound
    return 1


_walk = depth_first(_admit, _choose, _offer)


@helper
def _score_leaf(tree: Tree, middle: Query, packet: _Packet, start: int, slot: int) -> int:
    """Write the scores from `slot` on, and return a bit for each point that some lane wants."""
    xyz, reals = tree.coordinates, packet.scratch.reals
    bounds, wanted = load(reals, _BOUNDS), 0
    for at in range(LEAF_SIZE):
        position = uint64(start + at)
        point = xyz[0, position], xyz[1, position], xyz[2, position]
        scores = scores_to(int64(L2), packet.lanes, point)
        store(reals, _SCORES + (slot + at) * LANES, scores)
        wanted |= int64(simd.bits(scores <= bounds) != 0) << at
    if packet.excludes or start < middle.start or start + LEAF_SIZE > middle.stop:
        _strike_out(tree, middle, packet, start, slot)
    return wanted


@helper
def _strike_out(tree: Tree, middle: Query, packet: _Packet, start: int, slot: int) -> None:
    """Give NaN for a score to the points of other clouds, and to each lane's excluded one."""
    reals, excluded = packet.scratch.reals, load(packet.scratch.integers, _EXCLUDED)
    if not packet.excludes:
        excluded = splat(np.int32(-1))
    for at in range(LEAF_SIZE):
        index, vector = tree.indices[uint64(start + at)], _SCORES + (slot + at) * LANES
        if not middle.start <= index < middle.stop:
            store(reals, vector, splat(np.nan))
        store(reals, vector, simd.select(excluded != index, load(reals, vector), np.nan))


@helper
def _count(packet: _Packet) -> None:
    reals, integers = packet.scratch.reals, packet.scratch.integers
    bounds, sizes = load(reals, _BOUNDS), load(integers, _SIZES)
    for slot in range(LEAF_SIZE):
        sizes = simd.select(load(reals, _SCORES + slot * LANES) <= bounds, sizes + 1, sizes)
    store(integers, _SIZES, sizes)
    store(reals, _BOUNDS, simd.select(sizes < packet.size, bounds, -1))


@helper
def _keep_nearest(tree: Tree, packet: _Packet, start: int) -> None:
    """Each lane's bound is the score of its nearest point so far."""
    reals, integers = packet.scratch.reals, packet.scratch.integers
    lowest = before = load(reals, _BOUNDS)
    for slot in range(LEAF_SIZE):
        lowest = simd.minimum(load(reals, _SCORES + slot * LANES), lowest)
    nearest = simd.select(lowest == before, load(integers, _NEAREST), MAX_INT32)
    for slot in range(LEAF_SIZE):
        lower = simd.minimum(nearest, tree.indices[uint64(start + slot)])
        nearest = simd.select(load(reals, _SCORES + slot * LANES) == lowest, lower, nearest)
    store(reals, _BOUNDS, lowest)
    store(integers, _NEAREST, nearest)


@helper
def _keys_at(source: tuple[Array, Array], number: int) -> Any:
    reals, wanted = source
    slot = wanted[uint64(number)]
    return to_bits(load(reals, _SCORES + slot * LANES)) & ~_SLOT_MASK | slot


_block_of_keys = block_of(_keys_at)


@helper
def _merge(packet: _Packet, pads: bool) -> None:
    """Merge the whole blocks of new keys, and tighten the bounds. Padding makes the last whole."""
    scratch = packet.scratch
    size, merged = scratch.progress[_WANTED], scratch.progress[_MERGED]
    if pads:
        store(scratch.wanted, size, splat(_NO_SLOT))
        size = scratch.progress[_WANTED] = _in_blocks(size)
    for start in range(merged, size - BLOCK + 1, BLOCK):
        block = _block_of_keys((scratch.reals, scratch.wanted), start)
        keep_lowest(scratch.lowest, _in_blocks(packet.size), start, block)
    scratch.progress[_MERGED] = size & -BLOCK
    # Above every score that has such a key, even where denormals are flushed.
    above = (load(scratch.lowest, (packet.size - 1) * LANES) | _SLOT_MASK) + 1
    above = simd.minimum(simd.maximum(above, LEAST_NORMAL_BITS), INFINITY_BITS)
    bounds = simd.minimum(load(scratch.reals, _LIMITS), from_bits(above))
    store(scratch.reals, _BOUNDS, bounds)


@helper
def _finish(task: Task, place: int, width: int, packet: _Packet, output: Output) -> None:
    if packet.size > 1 and not packet.counts:
        _merge(packet, packet.size > BLOCK)
    for lane in range(uint64(width)):
        row = int64(np.uint32(task.rows[uint64(place) + lane]))
        size = int64(packet.scratch.integers[uint64(_SIZES) + lane])
        if packet.counts:
            output.row_splits[row + 1] = min(size, task.k)
        elif size:
            first = output.row_splits[row]
            if len(output.narrow_indices):
                _write(packet, lane, output.scores, output.narrow_indices, first, size)
            else:
                _write(packet, lane, output.scores, output.wide_indices, first, size)


@helper
def _write(
    packet: _Packet, lane: int, scores: Array, indices: Array, first: int, size: int
) -> None:
    """Write a lane's row in the order of its keys, and mend what their lost bits hide."""
    start, last, highest = uint64(first), uint64(first + size - 1), np.float32(-1)
    scratch = packet.scratch
    if packet.size == 1:
        scores[start] = scratch.reals[uint64(_BOUNDS) + lane]
        indices[start] = scratch.integers[uint64(_NEAREST) + lane]
        return
    keys, own_scores = scratch.lowest[lane:], scratch.reals[uint64(_SCORES) + lane :]
    for rank in range(uint64(size)):
        slot = keys[rank * uint64(LANES)] & _SLOT_MASK
        score, index = own_scores[slot * LANES], scratch.indices[slot]
        if score > highest:
            scores[start + rank], indices[start + rank], highest = score, index, score
        else:
            _insert(scores, indices, start, start + rank, score, index)
    last_key, kept = keys[(size - 1) * LANES], _in_blocks(packet.size)
    highest_tied = last_key | _SLOT_MASK
    for later in range(size, kept + 1):
        if keys[later * LANES] > highest_tied:
            return
        last_key = keys[later * LANES]
        slot = last_key & _SLOT_MASK
        _improve(scores, indices, start, last, own_scores[slot * LANES], scratch.indices[slot])
    for number in range(scratch.progress[_WANTED]):  # more keys tie than were kept
        tied = _keys_at((scratch.reals, scratch.wanted), number)
        if simd.bits((tied > last_key) & (tied <= highest_tied)) >> int64(lane) & 1:
            slot = scratch.wanted[number]
            _improve(scores, indices, start, last, own_scores[slot * LANES], scratch.indices[slot])


@helper
def _improve(scores: Array, indices: Array, start: int, last: int, score: Any, index: int) -> None:
    """Put a pair in a full row, if it precedes the last one."""
    if precedes(score, index, scores[last], indices[last]):
        _insert(scores, indices, start, last, score, index)


@helper
def _insert(scores: Array, indices: Array, start: int, at: int, score: Any, index: int) -> None:
    """Put a pair among the sorted ones from `start` up to `at`, which it overwrites."""
    while at > start:
        before = at - uint64(1)
        if not precedes(score, index, scores[before], indices[before]):
            break
        scores[at], indices[at] = scores[before], indices[before]
        at = before
    scores[at], indices[at] = score, index
