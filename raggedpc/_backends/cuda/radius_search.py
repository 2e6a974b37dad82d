"""Radius search on a GPU: count, allocate, fill. See ``kernels/radius_search.cu``."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from raggedpc._backends.cuda import small_clouds
from raggedpc._backends.cuda.grid import Grid, build_grid, sort_by_cell
from raggedpc._backends.cuda.launcher import INDICES, REALS, Kernel
from raggedpc._backends.cuda.search import count_rows, pair_test
from raggedpc._backends.cuda.sort_rows import sort_long_rows, sort_rows
from raggedpc._backends.pairs import allocate_pairs
from raggedpc._backends.protocol.pairs import Pairs, Queries
from raggedpc._basics.devices import Array, device_of, namespace, on_own_device

# Warps share a query only while they are fewer than this, about what the largest GPUs run at once.
BUSY_WARPS = 8192
# A warp's piece of a query that has every point as a candidate.
_POINTS_PER_PIECE = 1024
_MAX_NOTED_ROW = 16  # as in radius_search.cu

_count_rows = Kernel("radius_search.cu", "count_rows", REALS)
_fill_rows = Kernel("radius_search.cu", "fill_rows", REALS, INDICES)
_walk_pieces = Kernel("radius_search.cu", "walk_pieces", REALS, INDICES)


class _Index(NamedTuple):
    points: Array
    row_splits: Array
    radius: float
    grid: Grid | None
    """For a single use the search builds it, since it knows whether a grid and tight boxes pay."""

    @property
    def device(self) -> str:
        return device_of(self.points)


class _Search(NamedTuple):
    arguments: tuple[Any, ...]
    """The grid, the sorted queries and their test: how all kernels' parameters begin."""
    num_warps: int


@on_own_device
def build_index(points: Array, row_splits: Array, radius: float, reusable: bool) -> Any:
    grid = build_grid(points, row_splits, radius, tight_boxes=True) if reusable else None
    return _Index(points, row_splits, radius, grid)


@on_own_device
def count_neighbors(index: Any, queries: Queries) -> Array:
    lengths = namespace(queries.points).empty(len(queries.points) + 1, np.int64)
    _count(_prepare(index, queries, tight_boxes=True), queries, None, lengths, None)
    return lengths[1:]


@on_own_device
def radius_search(
    index: Any, queries: Queries, index_dtype: np.dtype[Any], with_scores: bool, by_index: bool
) -> Pairs:
    dtype = index.points.dtype
    score_dtype = dtype if with_scores else None
    if index.grid is None and small_clouds.are_likely(index.points, index.row_splits):
        scan = small_clouds.Scan(index.points, index.row_splits, queries)
        rows = scan.count(len(index.points))
        if not rows.largest_cloud:
            return scan.fill_first(rows.allocate(index_dtype, score_dtype))

    # With one radius, a crowded cell yields so many pairs that there is little to skip.
    search = _prepare(index, queries, tight_boxes=len(queries.limits) > 1)
    num_queries = len(queries.points)
    crew = min(BUSY_WARPS // num_queries, len(index.points) // max(num_queries, _POINTS_PER_PIECE))
    if crew > 1:
        pairs = _search_in_pieces(search, queries, crew, index_dtype, with_scores)
        return sort_rows(pairs, False) if by_index else pairs

    notes = namespace(queries.points).empty((num_queries, _MAX_NOTED_ROW), np.int32)
    rows = count_rows(queries, partial(_count, search, queries, notes))
    pairs = rows.allocate(index_dtype, score_dtype)
    if rows.num_pairs:
        output = pairs.row_splits, pairs.indices, pairs.scores
        _fill_rows[dtype, index_dtype](
            *search.arguments, notes, by_index, index.points, *output, warps=search.num_warps
        )
    if by_index:
        sort_long_rows(pairs, False, rows.long_rows)
    return pairs


def _search_in_pieces(
    search: _Search, queries: Queries, crew: int, index_dtype: np.dtype[Any], with_scores: bool
) -> Pairs:
    """Unsorted rows, each counted and filled by `crew` warps."""
    dtype = queries.points.dtype
    counts = namespace(queries.points).empty(len(queries.points) * crew, np.int64)
    arguments = *search.arguments, crew, counts
    walk = partial(_walk_pieces[dtype, index_dtype], *arguments, warps=len(counts))
    walk(None, None, None)
    pieces = allocate_pairs(counts, index_dtype, dtype if with_scores else None)
    if len(pieces.indices):
        walk(pieces.row_splits, pieces.indices, pieces.scores)
    return pieces._replace(row_splits=pieces.row_splits[::crew].copy())


def _prepare(index: _Index, queries: Queries, *, tight_boxes: bool) -> _Search:
    grid = index.grid
    if grid is None:
        grid = build_grid(index.points, index.row_splits, index.radius, tight_boxes=tight_boxes)
    if queries.first_point == 0 and len(queries.points) == len(index.points):
        by_cell = grid.sorted
    else:
        by_cell = sort_by_cell(queries.points, queries.row_splits, grid.cell_size)
    return _Search((*grid.arguments, *by_cell.arguments, *pair_test(queries)), by_cell.num_warps)


def _count(
    search: _Search, queries: Queries, notes: Array | None, lengths: Array, words: Array | None
) -> None:
    launch = _count_rows[queries.points.dtype]
    launch(*search.arguments, notes, lengths, words, warps=search.num_warps)
