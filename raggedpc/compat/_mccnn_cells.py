"""MCCNN's bounding boxes, and its sort by cell."""

from typing import Any, NamedTuple, Self

import numpy as np

from raggedpc import RaggedArray, RaggedPointCloud
from raggedpc._basics.coordinates import as_points
from raggedpc._basics.devices import Array, ArrayLike, namespace
from raggedpc._basics.masks import all_true, any_true
from raggedpc._basics.memory import require_memory
from raggedpc._basics.untraced import untraced
from raggedpc._basics.validation import (
    MAX_INT32,
    as_flag,
    as_integer,
    as_number,
    as_numbers,
    require_in_range,
    require_rows,
    require_searchable,
)
from raggedpc.compat._caller import Caller, calling

# Finer cells would have numbers that no float tells apart.
_MAX_CELLS = 2**53
_WITHOUT_TABLE = "Use larger cells, or skip the sort and pass cell_indexs=None to poisson_sampling."


class Batch(NamedTuple):
    """Checked points, in the caller's order and grouped by cloud."""

    points: Array
    ids: Array
    clouds: RaggedPointCloud

    @classmethod
    def check(
        cls, caller: Caller, points: ArrayLike, batch_ids: ArrayLike, batch_size: int
    ) -> Self:
        size = as_integer(batch_size, "batch_size", minimum=1)
        points = as_points(caller.array(points, "points"), "points")
        require_searchable(len(points), "points")
        ids = caller.integers(batch_ids, "batch_ids")
        if ids.shape not in ((len(points), 1), (len(points),)):
            raise ValueError(f"batch_ids must have shape ({len(points)}, 1), got {ids.shape}")
        ids = ids.reshape(-1)
        return cls(points, ids, RaggedPointCloud.from_batch_ids(points, ids, num_clouds=size))


class Cubes(NamedTuple):
    """Each cloud's grid: a cube on the low corner of its box, as long as the box's longest side."""

    corners: Array
    sides: Array
    is_relative: bool

    @classmethod
    def check(
        cls, caller: Caller, batch: Batch, aabb_min: ArrayLike, aabb_max: ArrayLike, scale_inv: bool
    ) -> Self:
        low, high = (
            as_numbers(caller.array(bound, name, len(batch.clouds), 3), name, caller.device)
            for name, bound in (("aabb_min", aabb_min), ("aabb_max", aabb_max))
        )
        with np.errstate(over="ignore"):
            low, high = low.astype(batch.points.dtype), high.astype(batch.points.dtype)
            sides = as_numbers(
                high - low, "aabb_max - aabb_min", caller.device, sign="non-negative"
            )
        return cls(low, sides.max(axis=1).astype(low.dtype), as_flag(scale_inv, "scale_inv"))

    def cells_per_side(self, cell_size: float, name: str) -> int:
        cell_size = as_number(cell_size, name, sign="positive")
        length = 1.0 if self.is_relative else float(self.sides.max())
        with np.errstate(all="ignore"):
            count = float(np.float32(length) / np.float32(cell_size))
        return int(min(count, _MAX_CELLS)) if count > 1 else 1

    def cells(self, batch: Batch, count: int) -> Array:
        """Each point's cell, as (N, 3) int64."""
        xp = namespace(self.sides)
        widths = self.sides / self.sides.dtype.type(count)
        widths = xp.where(widths > 0, widths, np.inf)  # a box of no size is one cell
        with np.errstate(over="ignore"):
            cells = xp.floor((batch.points - self.corners[batch.ids]) / widths[batch.ids, None])
        return xp.clip(cells.astype(np.float64), 0, count - 1).astype(np.int64)


@untraced
def compute_aabb(
    points: ArrayLike, batch_ids: ArrayLike, batch_size: int, scale_inv: bool = True
) -> tuple[Any, Any]:
    """The low and high corners of each cloud's bounding box, both of shape (B, 3).

    Parameters
    ----------
    points : array, shape (N, 3)
    batch_ids : array of int, shape (N, 1)
        Each point's cloud, in any order.
    batch_size : int
        B, at least 1.
    scale_inv : bool
        Whether each cloud has a box of its own, which is zeros if it is empty. If not, all get
        the box of the whole batch.
    """
    with calling(points=points, batch_ids=batch_ids) as caller:
        batch = Batch.check(caller, points, batch_ids, batch_size)
        is_own = as_flag(scale_inv, "scale_inv")
        rows = RaggedArray(
            batch.clouds.points, batch.clouds.row_splits if is_own else [0, len(batch.points)]
        )
        xp, copies = namespace(batch.points), (1 if is_own else len(batch.clouds), 1)
        return caller.give(xp.tile(rows.min(), copies)), caller.give(xp.tile(rows.max(), copies))


@untraced
def sort_points_step1(
    points: ArrayLike,
    batch_ids: ArrayLike,
    aabb_min: ArrayLike,
    aabb_max: ArrayLike,
    batch_size: int,
    cell_size: float,
    scale_inv: bool,
) -> tuple[Any, Any]:
    """Each point's cell key, and its row after a stable sort by key. Both are (N,) int32.

    With L the longest side of a cloud's box, its grid has `G = max(1, trunc(1 / cell_size))` cells
    a side with `scale_inv`, else `max(1, trunc(L / cell_size))`, in float32. A point's cell is
    `clamp(floor((p - aabb_min) / (L / G)), 0, G - 1)`, and its key `b*G**3 + x*G*G + y*G + z`.
    """
    with calling(points=points, batch_ids=batch_ids) as caller:
        batch = Batch.check(caller, points, batch_ids, batch_size)
        cubes = Cubes.check(caller, batch, aabb_min, aabb_max, scale_inv)
        count = _table_shape(batch, cubes, cell_size)[1]
        x, y, z = cubes.cells(batch, count).T
        keys = ((batch.ids * count + x) * count + y) * count + z
        order = namespace(keys).argsort(keys, kind="stable")
        return caller.give_int32(keys), caller.give_int32(_inverse(order))


@untraced
def sort_points_step2(
    points: ArrayLike,
    batch_ids: ArrayLike,
    features: ArrayLike,
    keys: ArrayLike,
    new_positions: ArrayLike,
    aabb_min: ArrayLike,
    aabb_max: ArrayLike,
    batch_size: int,
    cell_size: float,
    scale_inv: bool,
) -> tuple[Any, Any, Any, Any]:
    """Sort by the `keys` and `new_positions` of `sort_points_step1`, given the same arguments.

    Returns
    -------
    points, batch_ids, features
        Sorted. Given tensors, the gradients of the points and the features flow through.
    cell_indexs : array of int32, shape (B, G, G, G, 2)
        Each cell's first and one-past-last sorted row, or (0, 0) if it is empty.

    Raises
    ------
    MemoryError
        If that table cannot fit.
    """
    with calling(points=points, batch_ids=batch_ids, features=features) as caller:
        batch = Batch.check(caller, points, batch_ids, batch_size)
        cubes = Cubes.check(caller, batch, aabb_min, aabb_max, scale_inv)
        total, shape = len(batch.points), _table_shape(batch, cubes, cell_size)
        require_rows(caller.array(features, "features"), "features", total, "point")
        order = _old_rows(caller.integers(new_positions, "new_positions", total))
        table = _cell_table(caller.integers(keys, "keys", total)[order], shape)
        return (
            caller.give_rows(points, "points", order),
            caller.give_int32(batch.ids[order][:, None]),
            caller.give_rows(features, "features", order),
            caller.give(table),
        )


@untraced
def transform_indexs(indices: ArrayLike, new_positions: ArrayLike) -> Any:
    """Turn `indices`, shape (S,), from sorted rows back into original rows, as int32."""
    with calling(indices=indices, new_positions=new_positions) as caller:
        order = _old_rows(caller.integers(new_positions, "new_positions", "N"))
        indices = caller.integers(indices, "indices", "S")
        require_in_range(indices, "indices", len(order))
        return caller.give_int32(order[indices])


def _table_shape(batch: Batch, cubes: Cubes, cell_size: float) -> tuple[int, ...]:
    count = cubes.cells_per_side(cell_size, "cell_size")
    if len(batch.clouds) * count**3 > MAX_INT32:
        raise ValueError(
            f"cell_size {cell_size} makes {len(batch.clouds)} x {count:,}**3 cells, a table too "
            f"large for int32 keys. {_WITHOUT_TABLE}"
        )
    return len(batch.clouds), count, count, count, 2


def _cell_table(sorted_keys: Array, shape: tuple[int, ...]) -> Array:
    xp, num_cells = namespace(sorted_keys), shape[0] * shape[1] ** 3
    require_in_range(sorted_keys, "keys", num_cells)
    if any_true(sorted_keys[1:] < sorted_keys[:-1]):
        raise ValueError("new_positions must sort the keys: take both from one sort_points_step1")
    size = 2 * num_cells * np.dtype(np.int32).itemsize
    require_memory(sorted_keys, size, f"cell_indexs of shape {shape}", _WITHOUT_TABLE)
    table = xp.zeros((num_cells, 2), np.int32)
    ends = [xp.searchsorted(sorted_keys, sorted_keys, side=side) for side in ("left", "right")]
    table[sorted_keys] = xp.stack(ends, axis=1).astype(np.int32)
    return table.reshape(shape)


def _old_rows(new_positions: Array) -> Array:
    xp, total = namespace(new_positions), len(new_positions)
    require_in_range(new_positions, "new_positions", total)
    taken = xp.zeros(total, np.bool_)
    taken[new_positions] = True
    if not all_true(taken):
        missing = int(xp.argmin(taken))
        raise ValueError(f"new_positions must name every row once, but it lacks {missing}")
    return _inverse(new_positions)


def _inverse(permutation: Array) -> Array:
    xp = namespace(permutation)
    inverse = xp.empty_like(permutation)
    inverse[permutation] = xp.arange(len(permutation), dtype=permutation.dtype)
    return inverse
