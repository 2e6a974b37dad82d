"""Trilinear reading in one launch, and writing by a sort, so that each voxel has one writer."""

import math
from typing import Any

import numpy as np

from raggedpc._backends.cuda.launcher import BLOCK_SIZE, REALS, Kernel
from raggedpc._backends.cuda.partials import fill_partials
from raggedpc._backends.protocol.trilinear import CORNERS, Placement
from raggedpc._basics.devices import Array, namespace

# As in trilinear.cu.
_TILE = 8
_CELL_CHUNK = 64

_devoxelize = Kernel("trilinear.cu", "devoxelize", REALS, REALS)
_find_cells = Kernel("trilinear.cu", "find_cells", REALS, REALS)
_sum_crowded_cells = Kernel("trilinear.cu", "sum_crowded_cells", REALS)
_collect_voxels = Kernel("trilinear.cu", "collect_voxels", REALS)


def devoxelize(placement: Placement, grid: Array) -> Array:
    points, channels = placement.points, grid.shape[1]
    out = namespace(grid).empty((len(points), channels), grid.dtype)
    threads = len(points) * math.ceil(channels / _TILE)
    _devoxelize[points.dtype, grid.dtype](*_spell(placement), grid, channels, out, threads=threads)
    return out


def splat(placement: Placement, values: Array) -> Array:
    xp = namespace(values)
    (num_points, channels), num_clouds = values.shape, len(placement.origins)
    order, cell_splits, weights = _sort_by_cell(placement, values.dtype)

    source = (order, weights, values, num_points, channels, cell_splits, len(cell_splits) - 1)
    sum_pieces, columns = _sum_crowded_cells[values.dtype], CORNERS * channels
    partials = fill_partials(sum_pieces, source, num_points, columns, _CELL_CHUNK, np.float64)

    grid = xp.empty((num_clouds, channels, *placement.shape), values.dtype)
    width = min(_TILE, 1 << (channels - 1).bit_length())  # a power of two divides the block
    blocks = math.ceil(grid.size // channels * width / BLOCK_SIZE) * math.ceil(channels / width)
    _collect_voxels[values.dtype](*source, partials, *placement.shape, width, grid, blocks=blocks)
    return grid


def _sort_by_cell(placement: Placement, dtype: np.dtype[Any]) -> tuple[Array, Array, Array]:
    """The points in the order of their cells, each cell's range of them, and their weights."""
    points = placement.points
    xp = namespace(points)
    cells, weights = xp.empty(len(points), np.int64), xp.empty((len(points), CORNERS), dtype)
    _find_cells[points.dtype, dtype](*_spell(placement), cells, weights, threads=len(points))
    order = xp.argsort(cells, kind="stable")
    num_cells = len(placement.origins) * math.prod(count + 1 for count in placement.shape)
    return order, xp.searchsorted(cells[order], xp.arange(num_cells + 1, dtype=np.int64)), weights


def _spell(placement: Placement) -> tuple[Any, ...]:
    points, row_splits, origins, sizes, shape, clamp = placement
    return points, row_splits, len(points), len(origins), origins, sizes, *shape, clamp
