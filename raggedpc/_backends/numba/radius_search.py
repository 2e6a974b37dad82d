"""Radius search: one pass counts each row, and a second fills it. Capped rows take one pass."""

import contextlib
from typing import Any, NamedTuple

import numpy as np
from numba import int64

from raggedpc._backends.cells import cell_sizes
from raggedpc._backends.numba import simd
from raggedpc._backends.numba.index import point_lists
from raggedpc._backends.numba.index.grid import BatchGrid
from raggedpc._backends.numba.index.range_walk.marks import PAIRS_AT_ONCE, copy_rows, fill_marked
from raggedpc._backends.numba.index.range_walk.walk import Leaf, Walk, Walks, limit_at, next_leaf
from raggedpc._backends.numba.index.scores import L2
from raggedpc._backends.numba.runtime.compiling import helper, kernel
from raggedpc._backends.numba.runtime.counts import add_up_counts
from raggedpc._backends.numba.runtime.interrupts import allow_interrupt
from raggedpc._backends.numba.runtime.threads import for_each, threads_for
from raggedpc._backends.numba.simd import LANES, STORE_ROOM
from raggedpc._backends.pairs import allocate_pairs, allocate_rows, require_room_for_pairs
from raggedpc._backends.protocol.pairs import Pairs, Queries
from raggedpc._basics.devices import Array

# With fewer points than this to a query, looking up cells costs more than reading every point.
_POINTS_PER_QUERY = 64
# In bytes a query: the room that the threads share for marks, and as many again may be kept.
_MARKS_ROOM = 64
# Capped rows wait in bundles of at most these sizes, until all their lengths are known.
_BUNDLE_QUERIES, _BUNDLE_PAIRS = 1 << 14, 1 << 18


class _Index(NamedTuple):
    points: Array
    row_splits: Array
    grid: BatchGrid | None


class _Bundle(NamedTuple):
    """The rows of some queries, end to end."""

    queries: Array
    indices: Array
    scores: Array


def build_index(points: Array, row_splits: Array, radius: float, reusable: bool) -> Any:
    """A walk needs nothing built. A grid spares a search of few queries from reading the batch."""
    if not reusable:
        return _Index(points, row_splits, None)
    size = float(cell_sizes(np.array([radius]), points.dtype)[0])
    return _Index(points, row_splits, BatchGrid(points, row_splits, size))


def count_neighbors(index: Any, queries: Queries) -> Array:
    walks, _ = _walks(index, queries)
    counts, own = np.empty(len(queries.points), np.int64), int(queries.exclude_self)
    walks.run(lambda walk: _count(walk, own, counts, np.empty(1, np.uint8)), only_counts=True)
    return counts


def radius_search(
    index: Any, queries: Queries, index_dtype: np.dtype[Any], with_scores: bool, by_index: bool
) -> Pairs:
    walks, rows = _walks(index, queries)
    dtype = queries.points.dtype
    row_splits, marks = _count_and_record(walks, queries, with_marks=not with_scores)
    total = int(row_splits[-1])
    pairs = allocate_rows(row_splits, total, index_dtype, dtype if with_scores else None)
    scores = np.empty(0, dtype) if pairs.scores is None else pairs.scores
    self_offset = _self_offset(queries, rows)

    def new_found(tile: int) -> Array:
        return np.empty(PAIRS_AT_ONCE + walks.num_candidates(tile) + STORE_ROOM, np.int32)

    def fill_from_marks(tile: int) -> bool:
        if tile in marks:
            record = walks.tapes[tile], marks[tile]
            fill_marked(*record, self_offset, row_splits, pairs.indices, new_found(tile))
        return tile in marks

    def fill(walk: Walk) -> None:
        found = new_found(walk.tile)
        found_scores = np.empty(len(found) if with_scores else 0, dtype)
        _fill(walk, self_offset, row_splits, pairs.indices, scores, found, found_scores)

    walks.run(fill, shortcut=fill_from_marks)
    if rows is not None:
        _renumber(pairs.indices, rows)
    return pairs


def first_within(
    index: Any, queries: Queries, cap: int, index_dtype: np.dtype[Any], with_scores: bool
) -> Pairs:
    dtype = queries.points.dtype
    _require_room(index, queries, cap, 4 + index_dtype.itemsize + 2 * with_scores * dtype.itemsize)
    walks, rows = _walks(index, queries)
    self_offset, counts = _self_offset(queries, rows), np.empty(len(queries.points), np.int64)
    bundles: list[_Bundle] = []
    room = _BUNDLE_PAIRS + cap + LANES + STORE_ROOM
    # A large block gets huge pages. Small ones would cost more to map than to fill.
    per_block = min(1 + len(counts) * min(cap, 32) // (4 * room), 32)
    spare: list[tuple[Array, Array]] = []

    def new_bundle() -> _Bundle:
        with contextlib.suppress(IndexError):
            return _Bundle(np.empty(_BUNDLE_QUERIES, np.int32), *spare.pop())
        scores = np.empty((per_block, room if with_scores else 0), dtype)
        spare.extend(list(zip(np.empty((per_block, room), np.int32), scores, strict=True)))
        return new_bundle()

    def gather(walk: Walk) -> None:
        rest = np.zeros(len(Leaf._fields), np.int64)
        while True:
            bundle = new_bundle()
            taken = _gather_first(walk, rest, cap, self_offset, counts, bundle)
            bundles.append(bundle._replace(queries=bundle.queries[:taken]))
            if rest[0] == rest[1]:
                return

    walks.run(gather, enough=cap + queries.exclude_self)
    pairs = allocate_pairs(counts, index_dtype, dtype if with_scores else None)
    output = (
        pairs.row_splits,
        pairs.indices,
        np.empty(0, dtype) if pairs.scores is None else pairs.scores,
    )
    for_each(lambda bundle: _unpack(bundle, *output), bundles, threads_for(len(pairs.indices)))
    if rows is not None:
        _renumber(pairs.indices, rows)
    return pairs


def _require_room(index: _Index, queries: Queries, cap: int, pair_size: int) -> None:
    """Counts the pairs only if full rows would not fit."""
    with contextlib.suppress(MemoryError):
        require_room_for_pairs(queries.points, len(queries.points) * cap, pair_size)
        return
    total = int(np.minimum(count_neighbors(index, queries), cap).sum())
    require_room_for_pairs(queries.points, total, pair_size)


def _self_offset(queries: Queries, rows: Array | None) -> int:
    """Query q leaves out the walk's point `q + offset`."""
    if queries.first_point is None or not queries.exclude_self:
        return -len(queries.points)
    return queries.first_point if rows is None else int(rows.searchsorted(queries.first_point))


def _walks(index: _Index, queries: Queries) -> tuple[Walks, Array | None]:
    """Walks over the whole batch, or over the returned rows of it, which hold every neighbour."""
    points, row_splits, grid = index
    rows = None
    if grid is not None and len(queries.points) * _POINTS_PER_QUERY <= len(points):
        rows = grid.rows_near(queries.points, queries.row_splits)
    if rows is not None:
        points, row_splits = points.take(rows, axis=0), rows.searchsorted(row_splits)
    return Walks(points, row_splits, queries), rows


def _count_and_record(
    walks: Walks, queries: Queries, with_marks: bool
) -> tuple[Array, dict[int, Array]]:
    """The row splits, and the marks of those tiles that have all of theirs."""
    row_splits = np.zeros(len(queries.points) + 1, np.int64)
    marks: dict[int, Array] = {}
    room = _MARKS_ROOM * len(queries.points) if with_marks else 0

    def count(walk: Walk) -> None:
        has_room = sum(map(len, list(marks.values()))) < room
        own = np.empty(1 + has_room * room // walks.threads, np.uint8)
        used = _count(walk, int(queries.exclude_self), row_splits[1:], own)
        if used < len(own) and walk.tape[0]:
            marks[walk.tile] = own[:used].copy()

    walks.run(count, only_counts=True, record=True)
    add_up_counts(row_splits)
    return row_splits, marks if with_marks else {}


@kernel
def _count(walk: Walk, own: int, counts: Array, marks: Array) -> int:
    """Owns the counts of its tile's queries, less `own`, since a point always finds itself.

    Returns how many bytes of marks it has. They are written only while one more would fit.
    """
    used = 0
    while True:
        leaf = next_leaf(walk)
        if leaf.query_start == leaf.query_stop:
            return used
        tests = (leaf.query_stop - leaf.query_start) * ((leaf.stop - leaf.start + LANES - 1) >> 3)
        allow_interrupt((tests + 1) * LANES)
        step = int64(used + tests < len(marks))
        own_marks, used = marks[used * step :], used + tests
        if walk.metric == L2:  # a constant metric leaves no branch in the loop
            _count_leaf(walk, leaf, int64(L2), own, counts, own_marks, step)
        else:
            _count_leaf(walk, leaf, walk.metric, own, counts, own_marks, step)


@helper
def _count_leaf(
    walk: Walk, leaf: Leaf, metric: int, own: int, counts: Array, marks: Array, step: int
) -> None:
    mark = np.uint64(0)
    for place in range(leaf.query_start, leaf.query_stop):
        query, point = walk.queries.rows[place], point_lists.point_at(walk.queries, place)
        limit, count = limit_at(walk, place), leaf.left_out - own
        for slot in range(leaf.start, leaf.stop, LANES):
            scores = point_lists.scores_to(metric, point_lists.load(walk.candidates, slot), point)
            keep = simd.bits(scores <= limit)
            marks[mark], mark, count = keep, mark + np.uint64(step), count + simd.popcount(keep)
        counts[np.uint64(query)] = count
        allow_interrupt(leaf.stop - leaf.start)


@kernel
def _fill(
    walk: Walk,
    self_offset: int,
    row_splits: Array,
    indices: Array,
    scores: Array,
    found: Array,
    found_scores: Array,
) -> None:
    """Owns the rows of its tile's queries. Query q leaves out the point `q + self_offset`.

    Vector stores overrun, so rows are packed in `found` and then copied exactly.
    """
    is_plain = walk.metric == L2 and len(scores) == 0 and self_offset < 0
    while True:
        leaf = next_leaf(walk)
        if leaf.query_start == leaf.query_stop:
            return
        first, size = leaf.query_start, 0
        for place in range(leaf.query_start, leaf.query_stop):
            allow_interrupt(leaf.stop - leaf.start + LANES)
            if is_plain:
                size = _pack_plain(walk, leaf, place, found, size, None)
            else:
                size = _pack(walk, leaf, place, self_offset, found, found_scores, size, None)
            if size >= PAIRS_AT_ONCE or place + 1 == leaf.query_stop:
                queries = walk.queries.rows[first : place + 1]
                copy_rows(found, queries, row_splits, indices)
                if len(scores):
                    copy_rows(found_scores, queries, row_splits, scores)
                first, size = place + 1, 0


@kernel
def _gather_first(
    walk: Walk, rest: Array, cap: int, self_offset: int, counts: Array, bundle: _Bundle
) -> int:
    """Fill `bundle`, and return its number of queries. Owns the counts of its tile's queries.

    `rest` is the `Leaf` still to do, before and after. It ends without queries when the walk does.
    """
    is_plain = walk.metric == L2 and len(bundle.scores) == 0 and self_offset < 0
    leaf, taken, size = Leaf(rest[0], rest[1], rest[2], rest[3], rest[4]), 0, 0
    while True:
        for place in range(leaf.query_start, leaf.query_stop):
            if taken == _BUNDLE_QUERIES or size > _BUNDLE_PAIRS:
                rest[0], rest[1], rest[2], rest[3] = place, leaf.query_stop, leaf.start, leaf.stop
                return taken
            allow_interrupt(leaf.stop - leaf.start + LANES)
            full, query = size + cap, walk.queries.rows[place]
            if is_plain:
                end = _pack_plain(walk, leaf, place, bundle.indices, size, full)
            else:
                end = _pack(
                    walk, leaf, place, self_offset, bundle.indices, bundle.scores, size, full
                )
            bundle.queries[taken], counts[np.uint64(query)] = query, min(end, full) - size
            taken, size = taken + 1, min(end, full)
        leaf = next_leaf(walk)
        if leaf.query_start == leaf.query_stop:
            rest[0] = rest[1]
            return taken


@kernel
def _unpack(bundle: _Bundle, row_splits: Array, indices: Array, scores: Array) -> None:
    """Owns the rows of the bundle's queries."""
    copy_rows(bundle.indices, bundle.queries, row_splits, indices)
    if len(scores):
        copy_rows(bundle.scores, bundle.queries, row_splits, scores)


@helper
def _pack_plain(
    walk: Walk, leaf: Leaf, place: int, found: Array, size: int, full: int | None
) -> int:
    point = point_lists.point_at(walk.queries, place)
    limit = limit_at(walk, place)
    for slot in range(leaf.start, leaf.stop, LANES):
        scores = point_lists.scores_to(int64(L2), point_lists.load(walk.candidates, slot), point)
        keep = simd.bits(scores <= limit)
        simd.store(found, size, simd.compress(simd.load(walk.candidates.rows, slot), keep))
        size += simd.popcount(keep)
        if full is not None and size >= full:
            break
    return size


@helper
def _pack(
    walk: Walk,
    leaf: Leaf,
    place: int,
    self_offset: int,
    found: Array,
    found_scores: Array,
    size: int,
    full: int | None,
) -> int:
    query, point = walk.queries.rows[place], point_lists.point_at(walk.queries, place)
    limit = limit_at(walk, place)
    for slot in range(leaf.start, leaf.stop, LANES):
        scores = point_lists.scores_to(walk.metric, point_lists.load(walk.candidates, slot), point)
        rows = simd.load(walk.candidates.rows, slot)
        keep = simd.bits((scores <= limit) & (rows != query + self_offset))
        simd.store(found, size, simd.compress(rows, keep))
        if len(found_scores):
            simd.store(found_scores, size, simd.compress(scores, keep))
        size += simd.popcount(keep)
        if full is not None and size >= full:
            break
    return size


@kernel
def _renumber(indices: Array, rows: Array) -> None:
    for pair in range(len(indices)):
        indices[pair] = rows[indices[pair]]
