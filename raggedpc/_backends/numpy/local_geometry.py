"""The shape of each neighbourhood, by the steps of `protocol.local_geometry`."""

import numpy as np

from raggedpc._backends.numpy.eigen import diagonalise
from raggedpc._backends.numpy.grid import PAIRS_AT_ONCE, Grid
from raggedpc._backends.numpy.group_keys import group_keys
from raggedpc._backends.numpy.own_queries import as_queries
from raggedpc._backends.numpy.radius_search import build_index, count_neighbors, radius_search
from raggedpc._backends.protocol.ball import Ball
from raggedpc._backends.protocol.local_geometry import LEVEL, SUM_ERROR, TINY, Shapes
from raggedpc._basics.devices import Array
from raggedpc._basics.row_splits import chunk_bounds, counts_from_splits, row_ids, spread, take


def describe_rows(points: Array, indices: Array, row_splits: Array, out: Shapes) -> None:
    out.counts[:] = counts_from_splits(row_splits)
    for start, stop in chunk_bounds(out.counts, PAIRS_AT_ONCE):
        splits = row_splits[start : stop + 1]
        neighbors = take(points, indices[splits[0] : splits[-1]])
        out.eigenvalues[start:stop], out.normals[start:stop] = _shapes(
            neighbors, splits - splits[0]
        )


def describe_nearest(
    points: Array, row_splits: Array, k: int, ball: Ball | None, out: Shapes
) -> bool:
    """Nothing here is quicker than rows that are found in chunks."""
    return False


def describe_balls(points: Array, row_splits: Array, ball: Ball, out: Shapes) -> None:
    grid = build_index(points, row_splits, ball.radius, False)
    leaders = _first_duplicates(points, row_splits)
    rows = _own_leaders(leaders)
    out.counts[rows] = count_neighbors(grid, as_queries(points, row_splits, rows, ball))
    leaders = _first_with_all_candidates(grid, rows, out.counts[rows])[leaders]
    rows = _own_leaders(leaders)
    for start, stop in chunk_bounds(out.counts[rows], PAIRS_AT_ONCE):
        some = rows[start:stop]
        queries = as_queries(points, row_splits, some, ball)
        pairs = radius_search(grid, queries, np.dtype(np.int32), False, False)
        out.eigenvalues[some], out.normals[some] = _shapes(
            take(points, pairs.indices), pairs.row_splits
        )
    for array in out:
        array[:] = take(array, leaders)


def _shapes(neighbors: Array, row_splits: Array) -> tuple[Array, Array]:
    """The eigenvalues and the normal of each row of points."""
    starts, n, total = row_splits[:-1], counts_from_splits(row_splits), len(neighbors)
    low = np.minimum.reduceat(neighbors, starts).astype(np.float64)
    high = np.maximum.reduceat(neighbors, starts).astype(np.float64)
    with np.errstate(all="ignore"):
        side = np.maximum((high - low).max(axis=1), TINY)
        scale = 1 / side
        offsets = neighbors - spread(low, row_splits, total)
        x, y, z = offsets.T * spread(scale, row_splits, total)
        shift = spread(n.astype(np.float64), row_splits, total)

        def means(*terms: Array) -> Array:
            return np.array([np.add.reduceat((t + shift) - shift, starts) for t in terms]) * (1 / n)

        center = means(x, y, z)
        variances = means(x * x, y * y, z * z) - center * center
        couplings = means(y * z, z * x, x * y) - center[[1, 2, 0]] * center[[2, 0, 1]]
        vectors = diagonalise(variances, couplings)

        normals = vectors[variances.argmin(axis=0), :, np.arange(len(n))]
        least, middle, most = np.maximum(np.sort(variances, axis=0), 0)
        rounding = np.maximum(high, -low).max(axis=1) * float(np.finfo(neighbors.dtype).eps) * scale
        is_clear = middle - least > n * SUM_ERROR + rounding * (np.sqrt(middle) + np.sqrt(least))
        eigenvalues = (np.array([most, middle, least]) * side * side).T.astype(neighbors.dtype)
    return eigenvalues, np.where(is_clear[:, None], _upward(normals), 0)


def _upward(normals: Array) -> Array:
    x, y, z = normals.T
    deciding = np.where(abs(z) > LEVEL, z, np.where(abs(y) > LEVEL, y, x))
    return np.where(deciding[:, None] < 0, -normals, normals) + 0.0  # which clears a minus zero


# Points with the same neighbours share one result, which their *leader* computes.


def _own_leaders(leaders: Array) -> Array:
    return np.flatnonzero(leaders == np.arange(len(leaders)))


def _first_duplicates(points: Array, row_splits: Array) -> Array:
    """For each point, the first of its cloud with the same coordinates."""
    order, splits, _ = group_keys(points.T.astype(np.float64).view(np.int64), row_splits)
    leaders = np.empty_like(order)
    leaders[order] = spread(order[splits[:-1]], splits, len(order))
    return leaders


def _first_with_all_candidates(grid: Grid, rows: Array, counts: Array) -> Array:
    """A leader for every point: those of `rows` that accept all 27 cells share one in each cell."""
    cells = np.empty(len(grid.points), np.int64)
    cells[grid.members] = row_ids(grid.splits, len(cells))
    candidates = np.zeros(len(grid.keys), np.int64)
    for start in range(0, len(candidates), PAIRS_AT_ONCE // 27):
        owners, around = grid.cells_around(grid.keys[start : start + PAIRS_AT_ONCE // 27])
        np.add.at(candidates, start + owners, grid.counts[around])
    full = rows[counts == candidates[cells[rows]]]
    _, firsts, groups = np.unique(cells[full], return_index=True, return_inverse=True)
    leaders = np.arange(len(cells))
    leaders[full] = full[firsts[groups]]
    return leaders
