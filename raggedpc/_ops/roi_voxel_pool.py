"""RoI-aware pooling: a grid in each box, and a reduction in each of its cells."""

import math
from typing import Any

import numpy as np

from raggedpc._backends import implementation
from raggedpc._backends.boxes import turn
from raggedpc._backends.protocol.boxes import BoxSearch
from raggedpc._backends.protocol.reduce_rows import REDUCTIONS
from raggedpc._basics.devices import Array, ArrayLike, as_array, namespace, on_own_device
from raggedpc._basics.grid_shape import as_grid_shape
from raggedpc._basics.memory import require_memory
from raggedpc._basics.row_splits import row_ids
from raggedpc._basics.validation import as_choice, require_rows, require_searchable
from raggedpc._ops.box_frames import as_scene
from raggedpc._types.box_points import BoxPoints
from raggedpc._types.jagged import flattened
from raggedpc._types.ragged_array import RaggedArray


@on_own_device
def roi_voxel_pool(
    points: RaggedArray, boxes: Any, shape: Any, values: ArrayLike, how: str, convention: str
) -> Array:
    as_choice(how, "how", REDUCTIONS)
    values = as_array(flattened(values, "values", points), "values", points.device)
    require_rows(values, "values", len(points.values), "point")
    cells, grids = box_cells(points, boxes, shape, convention, math.prod(values.shape[1:]))
    return cells.reduce(values, how).reshape(*grids, *values.shape[1:])


@on_own_device
def box_cells(
    points: RaggedArray, boxes: Any, shape: Any, convention: str, channels: int
) -> tuple[BoxPoints, tuple[int, ...]]:
    """A row of points for each cell of each box, and the shape (M, X, Y, Z) of those rows."""
    shape, xp = as_grid_shape(shape), namespace(points.values)
    checked, point_splits = as_scene(points, boxes, convention, 0.0)
    require_searchable(len(points.values))
    num_boxes, per_box = len(checked.frames), math.prod(shape)
    require_memory(
        points.values,
        max(num_boxes, 1) * per_box * 8 * (2 + channels),
        f"{num_boxes:,} boxes of {per_box:,} cells",
        "Use a smaller shape, or pool fewer boxes at a time.",
    )
    indices = cells = xp.empty(0, np.int64)
    if num_boxes and len(points.values):
        coordinates = points.values.astype(checked.frames.dtype, copy=False)
        search: BoxSearch = implementation("boxes", coordinates)
        indices, box_splits, _ = search.points_in_boxes(coordinates, point_splits, checked)
        cells = row_ids(box_splits, len(indices))
        inside, frames = coordinates.take(indices, axis=0), checked.frames.take(cells, axis=0)
        a, b = inside[:, 0] - frames[:, 0], inside[:, 3 - checked.up_axis] - frames[:, 1]
        up = inside[:, 2] - frames[:, 2] if checked.up_axis == 2 else frames[:, 2] - inside[:, 1]
        for axis, offsets in enumerate((*turn(a, b, frames[:, 6], frames[:, 7]), up)):
            cells = cells * shape[axis] + _cells_along(offsets, frames[:, 3 + axis], shape[axis])
    order = xp.argsort(cells, kind="stable")
    rows = BoxPoints(
        indices=indices[order],
        row_splits=xp.searchsorted(cells[order], xp.arange(num_boxes * per_box + 1, dtype="int64")),
        _cloud_row_splits=checked.row_splits * per_box,
        _point_row_splits=points.row_splits,
        _num_points=len(points.values),
    )
    return rows, (num_boxes, *shape)


def _cells_along(offsets: Array, halves: Array, count: int) -> Array:
    xp, halves = namespace(offsets), halves.astype(np.float64)
    with np.errstate(invalid="ignore"):  # points that were overwritten with NaN or infinity
        cells = xp.floor((offsets + halves) / xp.where(halves > 0, 2 * halves, 1.0) * count)
    return xp.fmin(xp.fmax(cells, 0.0), count - 1.0).astype(np.int64)
