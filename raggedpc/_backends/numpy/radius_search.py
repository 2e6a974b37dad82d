"""Radius search: test every point in the 27 cells around each query."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from raggedpc._backends.cells import cell_sizes
from raggedpc._backends.numpy.grid import PAIRS_AT_ONCE, Grid
from raggedpc._backends.numpy.scores import score
from raggedpc._backends.numpy.sort_rows import sort_rows
from raggedpc._backends.pairs import allocate_pairs
from raggedpc._backends.protocol.pairs import Pairs, Queries
from raggedpc._basics.devices import Array
from raggedpc._basics.row_splits import rows_of, take

_QUERIES_AT_ONCE = PAIRS_AT_ONCE // 27


def build_index(points: Array, row_splits: Array, radius: float, reusable: bool) -> Any:
    return Grid(points, row_splits, cell_sizes(np.array([radius]), points.dtype))


def count_neighbors(index: Any, queries: Queries) -> Array:
    counts = np.zeros(len(queries.points), np.int64)
    for rows, cells, whole in _reached_cells(index, queries):
        np.add.at(counts, rows[whole], index.counts[cells[whole]])
        for found_by, _, _ in _accepted(index, queries, rows[~whole], cells[~whole]):
            np.add.at(counts, found_by, 1)
    return counts - queries.exclude_self  # a point always finds itself


def radius_search(
    index: Any, queries: Queries, index_dtype: np.dtype[Any], with_scores: bool, by_index: bool
) -> Pairs:
    score_dtype = queries.points.dtype if with_scores else None
    pairs = allocate_pairs(count_neighbors(index, queries), index_dtype, score_dtype)
    filled = 0
    for _, points, scores in accepted_pairs(index, queries):
        pairs.indices[filled : filled + len(points)] = points
        if pairs.scores is not None:
            pairs.scores[filled : filled + len(points)] = scores
        filled += len(points)
    return sort_rows(pairs, by_score=False) if by_index else pairs


def accepted_pairs(grid: Grid, queries: Queries) -> Iterator[tuple[Array, Array, Array]]:
    """Every pair's query, point and score, in bounded chunks, with the queries ascending."""
    for reaching, cells, _ in _reached_cells(grid, queries):
        for rows, points, scores in _accepted(grid, queries, reaching, cells):
            keep = points != rows + queries.first_point if queries.exclude_self else slice(None)
            yield rows[keep], points[keep], scores[keep]


def _reached_cells(grid: Grid, queries: Queries) -> Iterator[tuple[Array, Array, Array]]:
    """Pairs of a query and a cell that it reaches, and whether it reaches the whole cell."""
    for start in range(0, len(queries.points), _QUERIES_AT_ONCE):
        rows = np.arange(start, min(start + _QUERIES_AT_ONCE, len(queries.points)))
        keys = grid.keys_of(queries.points[rows], rows_of(queries.row_splits, rows))
        owners, cells = grid.cells_around(keys)
        rows = rows[owners]
        least, greatest = grid.score_range(queries.metric, take(queries.points, rows), cells)
        limits = _limits(queries, rows)
        reached = least <= limits
        yield rows[reached], cells[reached], (greatest <= limits)[reached]


def _accepted(
    grid: Grid, queries: Queries, reaching: Array, cells: Array
) -> Iterator[tuple[Array, Array, Array]]:
    for rows, points in grid.candidates(reaching, cells):
        scores = score(queries.metric, take(grid.points, points), take(queries.points, rows))
        inside = np.flatnonzero(scores <= _limits(queries, rows))
        yield rows[inside], points[inside], scores[inside]


def _limits(queries: Queries, rows: Array) -> Array:
    return queries.limits if len(queries.limits) == 1 else queries.limits[rows]
