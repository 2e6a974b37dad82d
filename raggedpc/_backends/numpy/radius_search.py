"""Radius search: test every point in the 27 cells around each query."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from raggedpc._backends.cells import cell_sizes
from raggedpc._backends.numpy.grid import PAIRS_AT_ONCE, Grid
from raggedpc._backends.numpy.kdtree import build_tree
from raggedpc._backends.numpy.knn import count_within, lowest_pairs
from raggedpc._backends.numpy.sort_rows import sort_rows
from raggedpc._backends.pairs import allocate_pairs
from raggedpc._backends.protocol.pairs import Pairs, Queries
from raggedpc._basics.devices import Array
from raggedpc._basics.row_splits import expand_ranges, rows_of, take

_QUERIES_AT_ONCE = PAIRS_AT_ONCE // 27
# Building a grid costs about as much as this many distance tests for each point.
_TESTS_PER_GRID = 8
# Likewise for building a tree, and for each query that walks it.
_TESTS_PER_TREE, _TESTS_PER_WALK = 256, 2048


def build_index(points: Array, row_splits: Array, radius: float, reusable: bool) -> Any:
    return Grid(points, row_splits, cell_sizes(np.array([radius]), points.dtype))


def count_neighbors(index: Any, queries: Queries) -> Array:
    counts = np.zeros(len(queries.points), np.int64)
    # A query that reaches only part of a crowded cell is left to a tree, which can divide it.
    crowd = max(_TESTS_PER_WALK, _TESTS_PER_TREE * len(index.points) // len(counts))
    is_left = np.zeros(len(counts), np.bool_)
    for grid, rows, cells, whole in _reached_cells(index, queries):
        np.add.at(counts, rows[whole], grid.counts[cells[whole]])
        is_left[rows[~whole & (grid.counts[cells] > crowd)]] = True
        tested = ~(whole | is_left[rows])
        for found_by, _, _ in _accepted(grid, queries, rows[tested], cells[tested]):
            np.add.at(counts, found_by, 1)
    if len(rows := np.flatnonzero(is_left)):
        splits, limits = rows.searchsorted(queries.row_splits), _limits(queries, rows)
        left = Queries(queries.points[rows], splits, limits, queries.metric, None, False)
        tree = build_tree(index.points, index.row_splits)
        counts[rows] = count_within(tree, left, len(index.points))
    return counts - queries.exclude_self  # a point always finds itself


def radius_search(
    index: Any, queries: Queries, index_dtype: np.dtype[Any], with_scores: bool, by_index: bool
) -> Pairs:
    score_dtype = queries.points.dtype if with_scores else None
    pairs = allocate_pairs(count_neighbors(index, queries), index_dtype, score_dtype)
    ends = pairs.row_splits[:-1].copy()
    for rows, points, scores in _accepted_pairs(index, queries):
        firsts = np.flatnonzero(np.diff(rows, prepend=-1))
        owners, counts = rows[firsts], np.diff(firsts, append=len(rows))
        slots, _ = expand_ranges(ends[owners], counts)
        ends[owners] += counts
        pairs.indices[slots] = points
        if pairs.scores is not None:
            pairs.scores[slots] = scores
    return sort_rows(pairs, by_score=False) if by_index else pairs


def first_within(
    index: Any, queries: Queries, cap: int, index_dtype: np.dtype[Any], with_scores: bool
) -> Pairs:
    tree = build_tree(index.points, index.row_splits)
    return lowest_pairs(tree, queries, cap, index_dtype, by_score=False)


def _accepted_pairs(index: Grid, queries: Queries) -> Iterator[tuple[Array, Array, Array]]:
    """Every pair's query, point and score, in bounded chunks. Within each, the queries ascend."""
    for grid, reaching, cells, _ in _reached_cells(index, queries):
        for rows, points, scores in _accepted(grid, queries, reaching, cells):
            keep = points != rows + queries.first_point if queries.exclude_self else slice(None)
            yield rows[keep], points[keep], scores[keep]


def _reached_cells(index: Grid, queries: Queries) -> Iterator[tuple[Grid, Array, Array, Array]]:
    """Pairs of a query and a grid's cell that it reaches, and whether it reaches the whole cell."""
    for grid, served in _fitting_grids(index, queries):
        for start in range(0, len(served), _QUERIES_AT_ONCE):
            rows = served[start : start + _QUERIES_AT_ONCE]
            keys = grid.keys_of(queries.points[rows], rows_of(queries.row_splits, rows))
            owners, cells = grid.cells_around(keys)
            rows = rows[owners]
            least, greatest = grid.score_range(queries.metric, take(queries.points, rows), cells)
            limits = _limits(queries, rows)
            reached = least <= limits
            yield grid, rows[reached], cells[reached], (greatest <= limits)[reached]


def _fitting_grids(grid: Grid, queries: Queries) -> Iterator[tuple[Grid, Array]]:
    """Grids and the queries that each serves. Much smaller radii get a finer one, if that pays."""
    limits, rows = queries.limits.astype(np.float64), np.arange(len(queries.points))
    radii = np.sqrt(limits) if queries.metric == "L2" else limits
    sizes = np.broadcast_to(cell_sizes(radii, grid.points.dtype), len(rows))
    while True:
        is_small = sizes[rows] < grid.sizes[0] / 2
        if is_small.sum() * grid.counts.max() <= _TESTS_PER_GRID * len(grid.points):
            yield grid, rows
            return
        yield grid, rows[~is_small]
        rows = rows[is_small]
        grid = Grid(grid.points, grid.row_splits, sizes[rows].max(keepdims=True))


def _accepted(
    grid: Grid, queries: Queries, reaching: Array, cells: Array
) -> Iterator[tuple[Array, Array, Array]]:
    for rows, points, scores in grid.candidates(queries.metric, queries.points, reaching, cells):
        inside = np.flatnonzero(scores <= _limits(queries, rows))
        yield rows[inside], points[inside], scores[inside]


def _limits(queries: Queries, rows: Array) -> Array:
    return queries.limits if len(queries.limits) == 1 else queries.limits[rows]
