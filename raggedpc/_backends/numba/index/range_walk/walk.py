"""Finds, for small groups of nearby queries, a short list of candidates that holds all neighbours.

There is no grid. The queries are halved again and again along their longest side, and each half
keeps those of its parent's candidates that can reach its bounding box. That test is exact, since a
score never falls as an offset grows. It is also stable, so candidates stay in index order and rows
need no sort. Extent, outliers and the radius's scale play no part. Where the queries' radii differ
by more than that side, they are halved by radius instead.

Use: `Walks(...).run(visit)`, where `visit(walk)` calls a kernel that loops over `next_leaf(walk)`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import int64

from raggedpc._backends.numba import simd
from raggedpc._backends.numba.index import point_lists
from raggedpc._backends.numba.index.point_lists import LIST_GAP, PointLists, Triple, new_lists
from raggedpc._backends.numba.index.range_walk import recording
from raggedpc._backends.numba.index.scores import L2, LINF
from raggedpc._backends.numba.index.tiles import STEPS_PER_POINT, Tile, largest_cloud, plan_tiles
from raggedpc._backends.numba.runtime.compiling import helper, kernel, readonly, subroutine
from raggedpc._backends.numba.runtime.threads import for_each, threads_for
from raggedpc._backends.numba.simd import LANES, STORE_ROOM
from raggedpc._backends.protocol.pairs import METRICS, Queries
from raggedpc._basics.coordinates import require_finite
from raggedpc._basics.devices import Array
from raggedpc._basics.validation import MAX_INT32

# Below these sizes, another split costs more than the tests that it saves.
_LEAF_QUERIES = 32
_LEAF_CANDIDATES = 32
# The walk descends into the smaller half, and there are fewer than 2**31 queries.
_MAX_DEPTH = 32
_PADDING = LIST_GAP * _MAX_DEPTH
# Room, in lengths of the first list. A list of queries is at most half of the one below it, and
# a list of candidates always finds room if it is at most two thirds.
_QUERY_ROOM, _CANDIDATE_ROOM = 2, 3
# Points that are left out cannot be replayed, so a recorded walk does that only in crowds.
_CROWD = 4096
# Entries of `Walk.state`.
_CLOUD, _DEPTH, _REPLAYED = range(3)

_List = tuple[PointLists, int]
"""From slot 0, and its length."""


class Leaf(NamedTuple):
    """Slots in `Walk.queries` and `Walk.candidates`, valid until the next leaf is taken."""

    query_start: int
    query_stop: int
    start: int
    stop: int
    left_out: int
    """How many more points are neighbours of all these queries. 0 unless `only_counts`."""


class Walk(NamedTuple):
    """One thread's way through one tile. Both kinds of lists are stacks, children above parents."""

    tile: int
    queries: PointLists
    candidates: PointLists
    limits: Array
    node_limits: Array
    """If each query has its own: those of the node in hand, in the slots of `queries`."""
    metric: int
    leave_out_from: int
    """The shortest list of candidates from which certain neighbours are left out."""
    enough: int
    """A list may end after so many certain neighbours."""
    points: Array
    row_splits: Array
    query_points: Array
    query_splits: Array
    box: Array
    largest_limit: float
    waiting: Array
    """The larger halves that are still to be walked, as rows of `Leaf` fields."""
    state: Array
    tape: Array


class Walks:
    """The tiles of one search, which can be walked any number of times."""

    def __init__(self, points: Array, row_splits: Array, queries: Queries) -> None:
        # A batch shares its user's array, and a NaN written there since would be in no leaf.
        require_finite(queries.points, queries.row_splits, "points")
        self._points, self._row_splits = readonly(points), readonly(row_splits)
        self._queries = queries
        self._metric, self._limit = METRICS.index(queries.metric), float(queries.limits.max())
        self.threads = threads_for(STEPS_PER_POINT * len(queries.points))
        self._tiles = plan_tiles(queries.points, queries.row_splits, self.threads)
        self._is_self = queries.points is points
        self._sizes: dict[int, tuple[int, int, float]] = {}
        self.tapes: dict[int, Array] = {}
        """Of the tiles whose recording is whole."""

    def run(
        self,
        visit: Callable[[Walk], Any],
        only_counts: bool = False,
        record: bool = False,
        enough: int = MAX_INT32,
        shortcut: Callable[[int], bool] = lambda tile: False,
    ) -> None:
        """Call `visit` for each tile, from several threads. Each query is in exactly one leaf.

        With `record`, later runs are quicker. `visit` must then take every leaf. A leaf's list
        need hold only the first `enough` neighbours of each query. A tile is not walked if
        `shortcut` has done it.
        """

        def visit_tile(number: int) -> None:
            if shortcut(number):
                return
            walk = self._start(number, only_counts, record, enough)
            visit(walk)
            if walk.tape[0]:
                self.tapes[number] = walk.tape

        for_each(visit_tile, range(len(self._tiles)), self.threads)

    def num_candidates(self, tile: int) -> int:
        """No leaf of a tile that has been walked has more."""
        return self._sizes[tile][1]

    def _first_lists(self, tile: Tile) -> tuple[_List, _List, float]:
        """A part's queries, its candidates and its largest limit. A scan reads the whole cloud."""
        queries, limit = self._queries, self._limit
        inside = None
        if len(queries.limits) > 1 or not self._is_self:
            cloud = queries.points, queries.row_splits
            inside = _gather(tile, *cloud, LINF, 0.0, tile.share, _QUERY_ROOM)
            if len(queries.limits) > 1:  # one wide radius must not widen every tile
                limit = float(queries.limits.take(inside[0].rows[: inside[1]]).max(initial=0))
        share = tile.share * len(self._points) // len(queries.points)
        cloud = self._points, self._row_splits
        near = _gather(tile, *cloud, self._metric, limit, share, _CANDIDATE_ROOM)
        if inside is None:
            lists = _new_stack(near[1], _QUERY_ROOM, self._points)
            inside = lists, _keep_inside(*near, tile.box, lists)
        return inside, near, limit

    def _start(self, number: int, only_counts: bool, record: bool, enough: int) -> Walk:
        tile, tape = self._tiles[number], self.tapes.get(number)
        if tape is not None:
            walk = self._new_walk(number, tape, MAX_INT32 + 1, enough)
            walk.state[_REPLAYED] = recording.START
            return walk
        tape = recording.new_tape(tile.share if record else 0)
        leave_out_from = (_CROWD if record else 0) if only_counts else MAX_INT32 + 1
        if not tile.is_part:
            queries = largest_cloud(tile, self._queries.row_splits)
            near = largest_cloud(tile, self._row_splits)
            self._sizes[number] = queries, near, self._limit
            return self._new_walk(number, tape, leave_out_from, enough)
        inside, candidates, limit = self._first_lists(tile)
        self._sizes[number] = inside[1], candidates[1], limit
        walk = self._new_walk(number, tape, leave_out_from, enough, inside[0], candidates[0])
        walk.waiting[0] = Leaf(0, inside[1], 0, candidates[1], 0)
        walk.state[_CLOUD], walk.state[_DEPTH] = 1, inside[1] > 0
        return walk

    def _new_walk(
        self, number: int, tape: Array, leave_out_from: int, enough: int, *filled: PointLists
    ) -> Walk:
        tile, queries, dtype = self._tiles[number], self._queries, self._points.dtype
        num_queries, num_candidates, limit = self._sizes[number]
        clouds = slice(tile.first_cloud, tile.stop_cloud + 1)
        query_lists, candidates = filled or (
            _new_stack(num_queries, _QUERY_ROOM, self._points),
            _new_stack(num_candidates, _CANDIDATE_ROOM, self._points),
        )
        return Walk(
            number,
            query_lists,
            candidates,
            readonly(queries.limits),
            np.empty(len(query_lists.rows) if len(queries.limits) > 1 else 0, dtype),
            self._metric,
            leave_out_from,
            enough,
            self._points,
            self._row_splits[clouds],
            readonly(queries.points),
            readonly(queries.row_splits[clouds]),
            tile.box,
            limit,
            np.empty((_MAX_DEPTH, len(Leaf._fields)), np.int64),
            np.zeros(3, np.int64),
            tape,
        )


def _new_stack(first_size: int, room: int, like: Array) -> PointLists:
    return new_lists(room * first_size + _PADDING, like.dtype)


def _gather(
    part: Tile, points: Array, row_splits: Array, metric: int, limit: float, guess: int, room: int
) -> _List:
    """The points within `limit` of a part, in one scan unless they far exceed the `guess`."""
    start, stop = row_splits[part.first_cloud : part.stop_cloud + 1]
    points, most = readonly(points), min(guess + guess // 2, int(stop - start))
    while True:
        lists = _new_stack(most, room, points)
        size = point_lists.gather_near(points, start, stop, part.box, metric, limit, lists)
        if size <= most:
            return lists, size
        del lists
        most = size


@kernel
def _keep_inside(source: PointLists, size: int, box: Array, target: PointLists) -> int:
    """List those of a list's points that are in a box, and return their number."""
    low, high, kept = (box[0, 0], box[0, 1], box[0, 2]), (box[1, 0], box[1, 1], box[1, 2]), 0
    for slot in range(0, size, LANES):
        lanes = point_lists.load(source, slot)
        keep = simd.bits(point_lists.least_scores(int64(LINF), lanes, low, high) <= 0)
        keep &= simd.first_lanes(size - slot)
        kept = point_lists.append(target, kept, lanes, simd.load(source.rows, slot), keep)
    point_lists.close(target, kept)
    return kept


@helper
def limit_at(walk: Walk, place: int) -> Any:
    """The limit of the leaf's query in the slot `place`."""
    return walk.node_limits[np.uint64(place)] if len(walk.limits) > 1 else walk.limits[0]


@subroutine
def next_leaf(walk: Walk) -> Leaf:
    """The next group of queries, with its candidates. A leaf without queries ends the walk."""
    if walk.state[_REPLAYED]:
        leaf = _replay(walk)
    else:
        leaf = _descend(walk)
        if leaf.left_out:
            walk.tape[0] = 0
        recording.write_list(walk.tape, walk.queries, leaf.query_start, leaf.query_stop)
        recording.write_list(walk.tape, walk.candidates, leaf.start, leaf.stop)
    _fetch_limits(walk, leaf)
    return leaf


@helper
def _replay(walk: Walk) -> Leaf:
    at = walk.state[_REPLAYED]
    queries = recording.read_list(walk.tape, at, walk.query_points, walk.queries)
    candidates = recording.read_list(walk.tape, at + queries + 1, walk.points, walk.candidates)
    walk.state[_REPLAYED] += queries + candidates + 2
    return Leaf(int64(0), queries, int64(0), candidates, int64(0))


@helper
def _descend(walk: Walk) -> Leaf:
    node = _pop(walk) if walk.state[_DEPTH] else _next_cloud(walk)
    while node.stop - node.start > _LEAF_CANDIDATES:
        low, high = point_lists.bounds(walk.queries, node.query_start, node.query_stop)
        axis = _longest_axis(low, high)
        least, greatest = _limit_range(walk, node)
        side = high[axis] - low[axis]
        by_limit = least < greatest and _radius(walk, greatest) - _radius(walk, least) >= side
        are_alike = low[axis] == high[axis] and not by_limit
        is_leaf = node.query_stop - node.query_start <= _LEAF_QUERIES or are_alike
        if walk.metric == L2:  # a constant metric leaves no branch in the loop
            narrowed = _narrow(walk, node, int64(L2), (low, high), least, greatest)
        else:
            narrowed = _narrow(walk, node, walk.metric, (low, high), least, greatest)
        if is_leaf or narrowed.stop - narrowed.start <= _LEAF_CANDIDATES:
            return narrowed
        if point_lists.all_in_reach(
            walk.candidates, narrowed.start, narrowed.stop, walk.metric, (low, high), least
        ):
            return narrowed  # no split could shorten the list
        # The children share the parent's list, unless the new one leaves its own room free.
        free = len(walk.candidates.rows) - narrowed.stop - LIST_GAP - STORE_ROOM
        if free >= (_CANDIDATE_ROOM - 1) * (narrowed.stop - narrowed.start):
            node = narrowed
        values, first, last = walk.queries.xyz[axis], low[axis], high[axis]
        if by_limit:  # there is no halfway to an infinite limit
            values, first = walk.node_limits, least
            last = simd.minimum(greatest, np.finfo(values.dtype).max)
        node = _split(walk, node, values, _middle(first, last))
    return node


@helper
def _next_cloud(walk: Walk) -> Leaf:
    while walk.state[_CLOUD] < len(walk.row_splits) - 1:
        cloud = walk.state[_CLOUD]
        walk.state[_CLOUD] += 1
        start, stop = walk.query_splits[cloud], walk.query_splits[cloud + 1]
        queries = point_lists.gather_inside(walk.query_points, start, stop, walk.box, walk.queries)
        if queries:
            start, stop = walk.row_splits[cloud], walk.row_splits[cloud + 1]
            candidates = point_lists.gather_near(
                walk.points, start, stop, walk.box, walk.metric, walk.largest_limit, walk.candidates
            )
            return Leaf(int64(0), queries, int64(0), candidates, int64(0))
    none = int64(0)
    return Leaf(none, none, none, none, none)


@helper
def _pop(walk: Walk) -> Leaf:
    walk.state[_DEPTH] -= 1
    fields = walk.waiting[walk.state[_DEPTH]]
    return Leaf(fields[0], fields[1], fields[2], fields[3], fields[4])


@helper
def _push(walk: Walk, node: Leaf) -> None:
    fields = walk.waiting[walk.state[_DEPTH]]
    fields[0], fields[1], fields[2], fields[3], fields[4] = node
    walk.state[_DEPTH] += 1


@helper
def _longest_axis(low: Triple, high: Triple) -> int:
    x, y, z = high[0] - low[0], high[1] - low[1], high[2] - low[2]
    return 2 if z > max(x, y) else int64(y > x)


@helper
def _middle(low: Any, high: Any) -> Any:
    """A value from `low` up to, but not at, `high`, in their dtype."""
    middle = simd.maximum(low, 0.5 * low + 0.5 * high)
    return middle if middle < high else low


@helper
def _fetch_limits(walk: Walk, node: Leaf) -> None:
    """Fill `node_limits`. In a loop of their own, the cache misses overlap."""
    if len(walk.limits) > 1:
        for slot in range(np.uint64(node.query_start), np.uint64(node.query_stop)):
            walk.node_limits[slot] = walk.limits[np.uint32(walk.queries.rows[slot])]
        simd.store(walk.node_limits, node.query_stop, simd.splat(np.nan))


@helper
def _limit_range(walk: Walk, node: Leaf) -> tuple[Any, Any]:
    """The least and the greatest limit of the node's queries."""
    _fetch_limits(walk, node)
    least = greatest = simd.splat(limit_at(walk, node.query_start))
    if len(walk.limits) > 1:
        for slot in range(node.query_start, node.query_stop, LANES):
            lanes = simd.load(walk.node_limits, slot)
            least, greatest = simd.minimum(lanes, least), simd.maximum(lanes, greatest)
    return simd.lowest_lane(least), simd.highest_lane(greatest)


@helper
def _radius(walk: Walk, limit: Any) -> Any:
    return np.sqrt(limit) if walk.metric == L2 else limit


@helper
def _narrow(
    walk: Walk, node: Leaf, metric: int, box: tuple[Triple, Triple], least: Any, greatest: Any
) -> Leaf:
    """The node with a new list, above its own, of the candidates that can reach its box."""
    lists, (low, high), left_out = walk.candidates, box, node.left_out
    # No point reaches all of a box that is wider than a ball.
    half = 0.5 * (high[0] - low[0]), 0.5 * (high[1] - low[1]), 0.5 * (high[2] - low[2])
    is_narrow = point_lists.scores_to(metric, half, (0, 0, 0)) <= least
    leave_out = is_narrow and node.stop - node.start >= walk.leave_out_from
    may_end = is_narrow and node.stop - node.start > 2 * walk.enough
    start = stop = point_lists.next_start(node.stop)
    missing = walk.enough
    for slot in range(node.start, node.stop, LANES):
        lanes = point_lists.load(lists, slot)
        keep = simd.bits(point_lists.least_scores(metric, lanes, low, high) <= greatest)
        if leave_out:
            certain = simd.bits(point_lists.greatest_scores(metric, lanes, low, high) <= least)
            keep, left_out = keep & ~certain, left_out + simd.popcount(certain)
        stop = point_lists.append(lists, stop, lanes, simd.load(lists.rows, slot), keep)
        if may_end:
            farthest = point_lists.greatest_scores(metric, lanes, low, high)
            missing -= simd.popcount(simd.bits(farthest <= least))
            if missing <= 0:
                break
    point_lists.close(lists, stop)
    return Leaf(node.query_start, node.query_stop, start, stop, left_out)


@helper
def _split(walk: Walk, node: Leaf, keys: Array, pivot: Any) -> Leaf:
    """Pack the larger half of the queries in place, to wait, and return the smaller, above it."""
    lists, first, last = walk.queries, node.query_start, node.query_stop
    lower = 0
    for slot in range(first, last, LANES):
        lower += simd.popcount(simd.bits(simd.load(keys, slot) <= pivot))
    lower_waits = 2 * lower >= last - first
    larger_stop = first
    smaller_start = smaller_stop = point_lists.next_start(last)
    for slot in range(first, last, LANES):
        values = simd.load(keys, slot)
        below, above = simd.bits(values <= pivot), simd.bits(values > pivot)
        larger, smaller = (below, above) if lower_waits else (above, below)
        lanes, rows = point_lists.load(lists, slot), simd.load(lists.rows, slot)
        larger_stop = point_lists.append(lists, larger_stop, lanes, rows, larger)
        smaller_stop = point_lists.append(lists, smaller_stop, lanes, rows, smaller)
    point_lists.close(lists, larger_stop)
    point_lists.close(lists, smaller_stop)
    _push(walk, Leaf(first, larger_stop, node.start, node.stop, node.left_out))
    return Leaf(smaller_start, smaller_stop, node.start, node.stop, node.left_out)
