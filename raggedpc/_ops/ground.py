"""Ground by the simple morphological filter (Pingel, Clarke and McBride 2013), and heights."""

import math
from typing import Any

import numpy as np

from raggedpc._backends import implementation
from raggedpc._backends.protocol.raster import SIDE, Raster
from raggedpc._basics.devices import Array, ArrayLike, as_array, namespace
from raggedpc._basics.masks import any_true, true_positions
from raggedpc._basics.row_splits import spread, take
from raggedpc._basics.validation import as_number
from raggedpc._ops import raster
from raggedpc._ops.knn import nearest_in_chunks
from raggedpc._ops.queries import as_queries
from raggedpc._types.jagged import flattened
from raggedpc._types.ragged_array import RaggedArray
from raggedpc._types.reduce_rows import reduce_rows
from raggedpc._types.sound_points import on_sound_points

# The paper finds low outliers with the same filter upside down: one cell wide, at this slope.
_PIT_SLOPE = 5.0
_SMOOTH_RELIEF = 2.0  # in cells
# Time grows with the square of the window's radius in cells.
_MAX_RADIUS = 500
_GROUND_NEIGHBORS = 6
_WEIGHT_COST = 4  # the float64 temporaries of the weights, in pairs' worth of memory
HEIGHT_REACH = 50.0
"""The default `max_distance` of `height_above_ground`, which is also its halo."""


def ground_halo(cell: float = 1.0, window: float = 18.0) -> float:
    """Points farther than this along x or y have no say in whether a point is ground."""
    radius = _radius_in_cells(cell, window)
    # Each stage of `_terrain` adds its reach: the outline, a fill, pits, a fill, their relief,
    surface = raster.BETWEEN_REACH + SIDE + 2 + SIDE + 4
    # the openings and the last fill. Then come the sampling, and the point's own cell.
    return (surface + 2 * radius + max(radius, SIDE) + 1 + 1) * cell


@on_sound_points
def classify_ground(
    points: RaggedArray, cell: Any, slope: Any, window: Any, threshold: Any, scalar: Any
) -> Array:
    radius, cell = _radius_in_cells(cell, window), as_number(cell, "cell")
    slope = as_number(slope, "slope", sign="non-negative")
    threshold = as_number(threshold, "threshold", sign="non-negative")
    scalar = as_number(scalar, "scalar", sign="non-negative")
    xp = namespace(points.values)
    if not len(points.values):
        return xp.zeros(0, np.bool_)
    with np.errstate(all="ignore"):
        layout, heights = raster.lay_out(points, cell), points.values[:, 2].astype(np.float64)
        terrain = _terrain(raster.lowest(layout, heights), layout.links, cell, slope, radius)
        allowed = threshold + (scalar / cell) * raster.gradient_lengths(terrain, layout.links)
        return xp.abs(heights - raster.sample(terrain, layout)) <= allowed.take(layout.cells)


def _radius_in_cells(cell: Any, window: Any) -> int:
    cell = as_number(cell, "cell", sign="positive")
    window = as_number(window, "window", sign="positive")
    if window / cell > _MAX_RADIUS:
        raise ValueError(
            f"window must be at most {_MAX_RADIUS} cells, got {window:g} with a cell of {cell:g}. "
            "Use a larger cell or a smaller window."
        )
    return max(math.ceil(round(window / cell, 9)), 1)  # 18 cells in any unit, however it rounds


def _terrain(lowest: Array, links: Array, cell: float, slope: float, radius: int) -> Array:
    """The lowest surface, with its objects and pits cut out and all holes filled."""
    xp = namespace(lowest)
    backend: Raster = implementation("raster", lowest)
    is_empty = xp.isnan(lowest)
    inside = raster.between(~is_empty, links)
    surface = backend.relax(lowest, links, inside & is_empty, SIDE)
    pits = _objects(-surface, links, _PIT_SLOPE * cell, 1) & ~is_empty
    unknown = is_empty | pits
    if any_true(pits):
        # In the paper every pit stays in the openings, where a few would make objects of all the
        # land between them. Only those in a rough surface stay here: they may be a forest's floor.
        surface = backend.relax(xp.where(pits, np.nan, lowest), links, inside & unknown, SIDE)
        is_noise = _relief(surface, links) <= _SMOOTH_RELIEF * cell
        surface = xp.where(pits & ~is_noise, lowest, surface)
    unknown |= _objects(surface, links, slope * cell, radius)
    del surface
    bare = xp.where(unknown, np.nan, lowest)
    return backend.relax(bare, links, inside & unknown, max(radius, SIDE))


def _relief(surface: Array, links: Array) -> Array:
    """The range of heights in the 5 x 5 cells around each, once single high cells are cut off."""
    backend: Raster = implementation("raster", surface)
    opened = backend.dilate(-backend.dilate(-surface, links, [False]), links, [False])
    return backend.dilate(opened, links, [True] * 2) + backend.dilate(-opened, links, [True] * 2)


def _objects(surface: Array, links: Array, rise: float, radius: int) -> Array:
    """The cells that an opening of some radius r lowers by over r * `rise` more than the last."""
    backend: Raster = implementation("raster", surface)
    # With this share of diagonal steps, a cell grows into a regular octagon: nearly a disc.
    share = math.sqrt(2) - 1
    diagonals = [int((step + 1) * share) > int(step * share) for step in range(radius)]
    found, depths = namespace(surface).zeros(surface.shape, np.bool_), -surface
    for size in range(1, radius + 1):
        depths = backend.dilate(depths, links, diagonals[size - 1 : size])  # erodes the surface
        opened = backend.dilate(-depths, links, diagonals[:size][::-1])
        found |= surface - opened > rise * size
        surface = opened
    return found


@on_sound_points
def height_above_ground(points: RaggedArray, ground: ArrayLike, max_distance: Any) -> Array:
    ground = _as_ground(ground, points)
    reach = np.full(1, as_number(max_distance, "max_distance", sign="non-negative"))
    xp = namespace(ground)
    heights = xp.where(ground, 0.0, np.nan).astype(points.values.dtype)
    (low, below), (high, above) = (_in_plan(points, mask) for mask in (ground, ~ground))
    if not (len(low) and len(high)):
        return heights
    levels, k = points.values[:, 2].astype(np.float64), min(_GROUND_NEIGHBORS, len(low))
    for chunk, pairs in nearest_in_chunks(below, as_queries(below, above, reach), k, _WEIGHT_COST):
        splits, rows = pairs.row_splits, high[chunk]
        squares: Array = pairs.scores
        with np.errstate(all="ignore"):
            # A ground point right below outweighs all others.
            weights = 1 / xp.maximum(squares.astype(np.float64), 1e-100)
            rises = spread(levels[rows], splits, len(weights)) - levels[low[pairs.indices]]
            total = reduce_rows(rises * weights, splits, "sum")
            heights[rows] = total / reduce_rows(weights, splits, "sum")
    return heights


def _in_plan(points: RaggedArray, mask: Array) -> tuple[Array, RaggedArray]:
    """The rows in `mask`, and their points at z = 0."""
    xp = namespace(mask)
    rows = true_positions(mask)
    flat = take(points.values, rows)
    flat[:, 2] = 0
    return rows, RaggedArray._trusted(flat, xp.searchsorted(rows, points.row_splits), is_sound=True)


def _as_ground(ground: ArrayLike, points: RaggedArray) -> Array:
    mask = as_array(flattened(ground, "ground", points), "ground", points.device)
    if mask.dtype != np.bool_ and mask.size:
        raise TypeError(
            f"ground must be bools, got {mask.dtype}. Use pc.classify_ground(), or "
            'pc.attributes["classification"] == 2 for the ground of a LAS file.'
        )
    if mask.shape != (len(points.values),):
        raise ValueError(
            f"ground must have one entry per point, shape ({len(points.values)},), got {mask.shape}"
        )
    return mask.astype(np.bool_)
