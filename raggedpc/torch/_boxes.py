"""RoI-aware pooling, with a gradient for the values."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from raggedpc import RaggedArray, RaggedPointCloud
from raggedpc._basics.devices import Array
from raggedpc._basics.grid_shape import as_grid_shape
from raggedpc._basics.untraced import untraced
from raggedpc._ops import roi_voxel_pool as pooling
from raggedpc._ops.box_frames import as_rows
from raggedpc._types.box_rows import UNSTATED, unwrap_boxes
from raggedpc.torch._arguments import batch_tensors, number_tensor, require_values
from raggedpc.torch._functions import _reduce
from raggedpc.torch._graph_inputs import input_tensor, tensors_of
from raggedpc.torch._library import operator


def roi_voxel_pool(
    pc: RaggedPointCloud,
    boxes: Any,
    shape: tuple[int, int, int],
    values: Tensor,
    how: str,
    *,
    convention: str = UNSTATED,
) -> Tensor:
    """`pc.roi_voxel_pool`, from (N, C) to (M, X, Y, Z, C), with a gradient for `values`.

    That of a minimum or maximum goes to one point; in a tie, to the lowest index. Boxes get none,
    so pass a network's proposals with `.detach()`.

    Examples
    --------
    >>> import torch, raggedpc.torch
    >>> pc = raggedpc.RaggedPointCloud([[-1, 0, 0], [1, 0, 0], [2, 0, 0]])
    >>> values = torch.tensor([5.0, 6.0, 7.0], requires_grad=True)
    >>> box = [[0, 0, 0, 4, 2, 2, 0]]
    >>> raggedpc.torch.roi_voxel_pool(pc, box, (2, 1, 1), values, "max").sum().backward()
    >>> values.grad
    tensor([1., 0., 1.])
    """
    points, row_splits = batch_tensors(pc, values, "values")
    require_values(values, "values", points.device, points.shape[0], "point")
    (boxes, convention), shape = unwrap_boxes(boxes, convention), as_grid_shape(shape)
    if isinstance(boxes, RaggedArray):
        table, box_splits = tensors_of(boxes, "_tensors", values, "values")
    elif isinstance(boxes, Tensor) and boxes.ndim in (2, 3):
        table = number_tensor(boxes, "boxes", points.device).flatten(0, -2)
        sets = boxes.shape[0] if boxes.ndim == 3 else 1
        box_splits = torch.arange(sets + 1, device=points.device) * boxes.shape[-2]
    else:
        table, box_splits = _box_tensors(boxes, pc)
    channels = math.prod(values.shape[1:])
    indices, splits = box_cells(points, row_splits, table, box_splits, shape, convention, channels)
    return _reduce(values, splits, indices, how, 0).reshape(
        table.shape[0], *shape, *values.shape[1:]
    )


@untraced
def _box_tensors(boxes: Any, pc: RaggedPointCloud) -> tuple[Tensor, Tensor]:
    table, row_splits = as_rows(boxes, "boxes", len(pc), pc.device)
    return input_tensor(table), input_tensor(row_splits)


def _no_cells(
    points: Tensor, row_splits: Tensor, boxes: Tensor, _: Tensor, shape: Sequence[int], *__: Any
) -> tuple[Tensor, Tensor]:
    pairs = torch.library.get_ctx().new_dynamic_size()
    return row_splits.new_empty(pairs), row_splits.new_empty(boxes.shape[0] * math.prod(shape) + 1)


@operator(
    "(Tensor points, Tensor row_splits, Tensor boxes, Tensor box_splits, SymInt[] shape,"
    " str convention, SymInt channels) -> (Tensor, Tensor)",
    _no_cells,
)
def box_cells(
    points: Array,
    row_splits: Array,
    boxes: Array,
    box_splits: Array,
    shape: Sequence[int],
    convention: str,
    channels: int,
) -> tuple[Array, Array]:
    batch, rows = RaggedArray._trusted(points, row_splits), RaggedArray._trusted(boxes, box_splits)
    cells, _ = pooling.box_cells(batch, rows, shape, convention, channels)
    return cells.indices, cells.row_splits
