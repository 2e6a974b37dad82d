"""A raster over the x and y of each cloud, of which only the patches that hold points exist.

Cells and patches lie at whole multiples of their sizes, so a part of a cloud has the same ones.
"""

from typing import NamedTuple

import numpy as np

from raggedpc._backends.patches import framed, shifted
from raggedpc._backends.protocol.raster import SIDE
from raggedpc._basics.devices import Array, namespace, to_device
from raggedpc._basics.group_maxima import group_maxima
from raggedpc._basics.memory import cached_runs, require_memory
from raggedpc._basics.row_splits import row_ids
from raggedpc._ops.group_keys import group_keys
from raggedpc._types.ragged_array import RaggedArray

BETWEEN_REACH = 2 * SIDE - 1
"""How many cells `between` looks along x and y."""
# Floats have no fractions this far out. Farther points share the last cell.
_LAST_CELL = 2.0**60
_BYTES_PER_CELL = 80  # of all the rasters that are alive at once
_SIDE_BITS = SIDE.bit_length() - 1


class Layout(NamedTuple):
    """Where N >= 1 points lie in a raster of `protocol.raster`."""

    links: Array
    cells: Array
    """(N,) int64: each point's position in the flattened raster."""
    offsets: Array
    """(2, N) float64: x and y from the centre of its cell, in cells."""


def lay_out(points: RaggedArray, cell: float) -> Layout:
    xp, total = namespace(points.values), len(points.values)
    offsets, keys = xp.empty((2, total)), xp.empty((2, total), np.int64)
    cells = xp.zeros(total, np.int64)
    for run in cached_runs(cells):
        for axis in range(2):
            place = points.values[run, axis].astype(np.float64) / cell
            place = xp.fmin(xp.fmax(place, -_LAST_CELL), _LAST_CELL)
            whole = xp.floor(place)
            offsets[axis, run] = place - whole - 0.5
            numbers = whole.astype(np.int64)
            keys[axis, run] = numbers >> _SIDE_BITS
            cells[run] += (numbers & (SIDE - 1)) * SIDE**axis
    patches = group_keys(keys, points.row_splits)
    count = len(patches.row_splits) - 1
    what = f"a raster of {count * SIDE**2:,} cells of size {cell:g}"
    advice = "Give cell in the points' unit, and near their spacing, or work in tiles."
    require_memory(cells, count * SIDE**2 * _BYTES_PER_CELL, what, advice)
    starts = xp.empty_like(cells)
    starts[patches.indices] = row_ids(patches.row_splits, total) * SIDE**2
    places = keys[:, patches.indices[patches.row_splits[:-1]]]
    links = _link(row_ids(patches.group_row_splits, count), places, points.device)
    return Layout(links, cells + starts, offsets)


def _link(clouds: Array, places: Array, device: str) -> Array:
    """Sort the patches together with the places around them, so that each leads its own group."""
    xp, count = namespace(clouds), len(clouds)
    steps = np.array([(0, 0), *((link % 3 - 1, link // 3 - 1) for link in range(9))]).T
    keys = xp.empty((3, 10, count), np.int64)
    keys[0], keys[1:] = clouds, places[:, None] + to_device(steps.copy(), device)[:, :, None]
    groups = group_keys(keys.reshape(3, -1), xp.arange(2, dtype=np.int64) * (10 * count))
    leaders = xp.minimum(groups.indices[groups.row_splits[:-1]], count)
    found = xp.empty(10 * count, np.int64)
    found[groups.indices] = leaders[row_ids(groups.row_splits, 10 * count)]
    links = xp.full((count + 1, 9), count, np.int64)
    links[:count] = found.reshape(10, count)[1:].T
    return links


def lowest(layout: Layout, heights: Array) -> Array:
    """The raster of each cell's least height."""
    xp = namespace(heights)
    raster = -group_maxima(-heights, layout.cells, len(layout.links) * SIDE**2)
    return xp.where(raster < np.inf, raster, np.nan).reshape(-1, SIDE, SIDE)


def between(marked: Array, links: Array) -> Array:
    """The cells with a marked one in each of their four quadrants, in the patches around."""
    xp = namespace(marked)
    inside = xp.ones(marked.shape, np.bool_)
    for dx in (-1, 1):
        in_row = _seen(marked.swapaxes(1, 2), links[:, 4 + dx], dx).swapaxes(1, 2)
        for dy in (-1, 1):
            inside &= _seen(in_row, links[:, 4 + 3 * dy], dy)
    return inside


def _seen(marked: Array, next_patches: Array, direction: int) -> Array:
    """Whether a mark lies this way along axis 1, up to the far side of the next patch."""
    seen = marked[:, ::-direction].copy()
    for bit in range(_SIDE_BITS):
        seen[:, 1 << bit :] = seen[:, 1 << bit :] | seen[:, : -(1 << bit)]
    return (seen | seen[:, -1:][next_patches])[:, ::-direction]


def gradient_lengths(raster: Array, links: Array) -> Array:
    """The rise for each cell, by central differences, or one-sided ones beside a missing cell."""
    xp, frames = namespace(raster), framed(raster, links)
    squares = xp.zeros(raster.shape)
    for dy, dx in ((0, 1), (1, 0)):
        ahead, behind = shifted(frames, dy, dx) - raster, raster - shifted(frames, -dy, -dx)
        rise = (xp.fmin(ahead, behind) + xp.fmax(ahead, behind)) * 0.5
        squares += xp.fmax(rise * rise, 0.0)
    return xp.sqrt(squares)


def sample(raster: Array, layout: Layout) -> Array:
    """(N,): bilinear between cell centres. A point's own cell stands in for missing ones."""
    xp, frames = namespace(raster), framed(raster, layout.links)
    positions = shifted(xp.arange(frames.size).reshape(frames.shape), 0, 0).reshape(-1)
    flat, result = frames.reshape(-1), xp.empty(len(layout.cells))
    for run in cached_runs(result):
        at, (x, y) = positions.take(layout.cells[run]), layout.offsets[:, run]
        step_x, step_y = 1 - 2 * (x < 0), (SIDE + 2) * (1 - 2 * (y < 0))
        x, y, own = xp.abs(x), xp.abs(y), flat.take(at)
        result[run] = own
        corners = (step_x, x * (1 - y)), (step_y, y * (1 - x)), (step_x + step_y, x * y)
        for step, weight in corners:
            rise = flat.take(at + step) - own
            result[run] += xp.where(xp.isnan(rise), 0.0, rise) * weight
    return result
