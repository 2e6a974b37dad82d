"""DBSCAN on a GPU, with no wait for it. See ``kernels/cluster.cu``."""

import numpy as np

from raggedpc._backends.cluster_labels import numbered_by_first_member
from raggedpc._backends.cuda.grid import Grid, build_grid
from raggedpc._backends.cuda.launcher import REALS, Kernel
from raggedpc._backends.cuda.run_starts import run_starts
from raggedpc._backends.protocol.ball import Ball
from raggedpc._basics.devices import Array, namespace

_mark_cores = Kernel("cluster.cu", "mark_cores", REALS)
_mark_chains = Kernel("cluster.cu", "mark_chains", REALS)
_link_points = Kernel("cluster.cu", "link_points", REALS)
_read_clusters = Kernel("cluster.cu", "read_clusters", REALS)


def find_cores(points: Array, row_splits: Array, ball: Ball, min_points: int) -> Array:
    grid = build_grid(points, row_splits, ball.radius, tight_boxes=True)
    return _cores(grid, ball, min_points)[1]


def find_clusters(points: Array, row_splits: Array, ball: Ball, min_points: int) -> Array:
    xp, real, total = namespace(points), points.dtype, len(points)
    grid = build_grid(points, row_splits, ball.radius, tight_boxes=True)
    is_core, starts_chain = _cores(grid, ball, min_points)[0], xp.empty(total, np.bool_)
    linking = *grid.arguments, ball.limit, is_core
    _mark_chains[real](*linking, starts_chain, threads=total)
    chain_starts = run_starts(starts_chain)
    parents, cores = chain_starts.copy(), xp.empty(total, np.int32)
    _link_points[real](*linking, chain_starts, parents, cores, warps=grid.sorted.num_warps)
    clusters = xp.empty(total, np.int32)
    _read_clusters[real](*grid.arguments, cores, parents, clusters, threads=total)
    return numbered_by_first_member(clusters, row_splits)


def _cores(grid: Grid, ball: Ball, min_points: int) -> tuple[Array, Array]:
    """Which points are core points, by position and by row."""
    xp, total = namespace(grid.boxes), len(grid.sorted.keys)
    if min_points == 1:
        everyone = xp.ones(total, np.bool_)
        return everyone, everyone
    marks = xp.empty(total, np.bool_), xp.empty(total, np.bool_)
    _mark_cores[grid.boxes.dtype](
        *grid.arguments, ball.limit, np.int32(min_points), *marks, warps=grid.sorted.num_warps
    )
    return marks
