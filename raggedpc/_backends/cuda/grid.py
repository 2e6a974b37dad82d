"""Points sorted by grid cell, as ``kernels/grid.cuh`` reads them. Nothing here waits for the GPU.

Call these functions with the arrays' device current.
"""

from typing import Any, NamedTuple

import numpy as np

from raggedpc._backends.cells import bits_per_axis, cell_sizes, window_in_cells
from raggedpc._backends.cuda.launcher import REALS, WARP_SIZE, Kernel
from raggedpc._basics.devices import Array, namespace

# Positions in the sorted order are int32, with room to step past the end. Pairs count in int64.
MAX_POINTS = 2_000_000_000
# As in grid.cuh.
_BOX_LEVELS = 3
_QUERIES_PER_WARP = 4

_cell_keys = Kernel("grid.cu", "cell_keys", REALS)
_codes_in_cells = Kernel("grid.cu", "codes_in_cells", REALS)
_pack_points = Kernel("grid.cu", "pack_points", REALS)
_bound_points = Kernel("grid.cu", "bound_points", REALS)


class SortedPoints(NamedTuple):
    keys: Array
    """(N,) int64, ascending. Each cloud keeps its range of `row_splits`."""
    packed: Array
    """(N, 4), opaque: one `Point` for each key."""

    @property
    def arguments(self) -> tuple[Any, ...]:
        """What a kernel makes a `SortedPoints` from."""
        return self.keys, self.packed, np.int32(len(self.keys))

    @property
    def num_warps(self) -> int:
        """How many warps `for_each_query` needs for these queries."""
        return -(-len(self.keys) // _QUERIES_PER_WARP)


class Grid(NamedTuple):
    sorted: SortedPoints
    boxes: Array
    """(boxes, 2, 4), opaque: every level's `Box`es."""
    cell_size: float
    num_clouds: int

    @property
    def arguments(self) -> tuple[Any, ...]:
        """What `GRID_PARAMETERS` declares."""
        return *self.sorted.arguments, self.boxes, np.int32(bits_per_axis(self.num_clouds))


def build_grid(points: Array, row_splits: Array, radius: float, *, tight_boxes: bool) -> Grid:
    """A grid over at least one point, for searches of up to `radius`.

    A cell's points are in index order or, with `tight_boxes`, along a Morton curve. That takes a
    second sort, and lets a query skip, or count whole, most of a crowded cell.
    """
    size = float(cell_sizes(np.array([radius]), points.dtype)[0])
    by_cell = sort_by_cell(points, row_splits, size, along_curve=tight_boxes)
    return Grid(by_cell, _bound(by_cell.packed), size, len(row_splits) - 1)


def sort_by_cell(
    points: Array, row_splits: Array, size: float, *, along_curve: bool = False
) -> SortedPoints:
    """Points or queries in the order of (key, index), or of (key, Morton code, index)."""
    keys = _keys(points, row_splits, size)
    if not along_curve:
        return _pack(points, keys, _stable_order(keys))
    by_code = _stable_order(_morton_codes(points, size))
    return _pack(points, keys, by_code[_stable_order(keys[by_code])])


def _stable_order(values: Array) -> Array:
    return namespace(values).argsort(values, kind="stable")


def _keys(points: Array, row_splits: Array, size: float) -> Array:
    count, num_clouds = len(points), len(row_splits) - 1
    if count > MAX_POINTS:
        raise ValueError(
            f"a grid on a GPU takes at most {MAX_POINTS:,} points or queries, got {count:,}. "
            "Split the batch, or move it with .to('cpu')."
        )
    bits = bits_per_axis(num_clouds)
    cells = np.float64(size), np.int32(bits), np.float64(window_in_cells(bits))
    keys = namespace(points).empty(count, np.int64)
    _cell_keys[points.dtype](
        points, np.int32(count), row_splits, num_clouds, *cells, keys, threads=count
    )
    return keys


def _morton_codes(points: Array, size: float) -> Array:
    count, extent = len(points), (points.min(), points.max())
    codes = namespace(points).empty(count, np.int64)
    _codes_in_cells[points.dtype](
        points, np.int32(count), np.float64(size), *extent, codes, threads=count
    )
    return codes


def _pack(points: Array, keys: Array, order: Array) -> SortedPoints:
    xp, count = namespace(points), len(points)
    by_cell = SortedPoints(xp.empty(count, np.int64), xp.empty((count, 4), points.dtype))
    _pack_points[points.dtype](points, keys, order, np.int32(count), *by_cell, threads=count)
    return by_cell


def _bound(packed: Array) -> Array:
    count = len(packed)
    widths = [-(-count // WARP_SIZE**level) for level in range(1, _BOX_LEVELS + 1)]
    boxes = namespace(packed).empty((sum(widths), 2, 4), packed.dtype)
    _bound_points[packed.dtype](
        packed, np.int32(count), boxes, blocks=widths[-1], block_size=WARP_SIZE**2
    )
    return boxes
