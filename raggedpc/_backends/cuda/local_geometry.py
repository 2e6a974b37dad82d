"""Neighbourhoods' shapes on a GPU, with no wait for it. See ``kernels/local_geometry.cu``."""

import numpy as np

from raggedpc._backends.cuda.grid import Grid, build_grid
from raggedpc._backends.cuda.launcher import REALS, Kernel
from raggedpc._backends.cuda.run_starts import run_starts
from raggedpc._backends.protocol.ball import Ball
from raggedpc._backends.protocol.local_geometry import Shapes
from raggedpc._basics.devices import Array, namespace

_COVARIANCE_SIZE = 9  # the doubles of a `Covariance` in covariance.cuh

_describe_rows = Kernel("local_geometry.cu", "describe_rows", REALS)
_mark_sharing = Kernel("local_geometry.cu", "mark_sharing", REALS)
_measure_balls = Kernel("local_geometry.cu", "measure_balls", REALS)
_solve_balls = Kernel("local_geometry.cu", "solve_balls", REALS)


def describe_rows(points: Array, indices: Array, row_splits: Array, out: Shapes) -> None:
    rows = len(out.counts)
    _describe_rows[points.dtype](points, indices, row_splits, rows, *out, threads=rows)


def describe_nearest(
    points: Array, row_splits: Array, k: int, ball: Ball | None, out: Shapes
) -> bool:
    """Nothing here is quicker than rows that are found in chunks."""
    return False


def describe_balls(points: Array, row_splits: Array, ball: Ball, out: Shapes) -> None:
    grid = build_grid(points, row_splits, ball.radius, tight_boxes=True)
    leaders = _leaders(grid, ball)
    covariances = namespace(points).empty((len(points), _COVARIANCE_SIZE), np.float64)
    _measure_balls[points.dtype](
        *grid.arguments, ball.limit, leaders, covariances, warps=grid.sorted.num_warps
    )
    _solve_balls[points.dtype](*grid.arguments, leaders, covariances, *out, threads=len(points))


def _leaders(grid: Grid, ball: Ball) -> Array:
    """For each position, one whose ball has the same points, and which is its own leader."""
    keys = grid.sorted.keys
    xp, total = namespace(keys), len(keys)
    differs, accepts_all = xp.empty(total, np.bool_), xp.empty(total, np.bool_)
    _mark_sharing[grid.boxes.dtype](
        *grid.arguments, ball.limit, differs, accepts_all, warps=grid.sorted.num_warps
    )
    # Those that accept all follow the first of them from the start of their cell.
    so_far = xp.cumsum(accepts_all, dtype=np.int32)
    before_cell = (so_far - accepts_all).take(xp.searchsorted(keys, keys))
    first_in_cell = xp.searchsorted(so_far, before_cell, side="right").astype(np.int32)
    return xp.where(accepts_all, first_in_cell, run_starts(differs))
