"""The differentiable functions. Each checks its arguments, and calls operators."""

import math
import numbers
from collections.abc import Sequence
from typing import Any

import torch

from raggedpc import RaggedArray, RaggedPointCloud, Voxels
from raggedpc._backends.protocol.reduce_rows import REDUCTIONS
from raggedpc._basics.devices import ArrayLike
from raggedpc._basics.grid_shape import as_grid_shape
from raggedpc._basics.validation import as_choice, as_integer
from raggedpc._types.index_rows import IndexRows
from raggedpc.torch import _operators as operators
from raggedpc.torch._arguments import (
    batch_tensors,
    checked_splits,
    entry_splits,
    integer_tensor,
    number_tensor,
    require_values,
)
from raggedpc.torch._graph_inputs import tensors_of

_MOST_NEIGHBORS = 2**31  # more than a batch has points, and an operator's integers hold it


def gather(values: torch.Tensor, indices: ArrayLike) -> torch.Tensor:
    """`values[indices]`, with zeros where an index is -1.

    Parameters
    ----------
    values : tensor, shape (N, ...)
    indices : tensor or array of int, any shape
        From -1 to N - 1, such as `Neighbors.indices`, `RoiPool.indices` or `Voxels.inverse`.

    Returns
    -------
    tensor, shape (*indices.shape, ...)
        Its gradient is summed in a fixed order, so it repeats exactly on a GPU too.

    Examples
    --------
    >>> import torch, raggedpc.torch
    >>> raggedpc.torch.gather(torch.tensor([5.0, 7.0]), [[1, -1], [0, 1]])
    tensor([[7., 0.],
            [5., 7.]])
    """
    require_values(values, "values")
    indices = integer_tensor(indices, "indices", values.device)
    return operators.gather(values, operators.checked_indices(indices, values.shape[0]))


def reduce(values: torch.Tensor, rows: Any, how: str) -> torch.Tensor:
    """`rows.reduce(values, how)`, with a gradient. Neither pass gathers the pairs' values.

    Parameters
    ----------
    values : tensor, shape (N, ...)
    rows : Neighbors, BoxPoints or Voxels
    how : {"sum", "mean", "min", "max"}
        The gradient of a minimum or maximum goes to one point; in a tie, to the lowest index.

    Returns
    -------
    tensor, shape (len(rows), ...)
        An empty row gives zeros.

    Examples
    --------
    >>> import torch, raggedpc.torch
    >>> voxels = raggedpc.RaggedPointCloud([[0, 0, 0], [0.5, 0, 0], [3, 0, 0]]).voxelize(1.0)
    >>> values = torch.tensor([1.0, 2.0, 3.0], requires_grad=True)
    >>> raggedpc.torch.reduce(values, voxels, "max").sum().backward()
    >>> values.grad
    tensor([0., 1., 1.])
    """
    if not isinstance(rows, IndexRows):
        raise TypeError(f"rows must be Neighbors, BoxPoints or Voxels, got {type(rows).__name__}")
    indices, row_splits, count = tensors_of(rows, "_tensors", values, "values")
    require_values(values, "values", indices.device, count, "point")
    return _reduce(values, row_splits, indices, how, 0)


def segment_reduce(values: torch.Tensor, rows: Any, how: str, *, fill: float = 0) -> torch.Tensor:
    """Reduce each row of values that are laid end to end: one per pair, where `reduce` has points.

    Parameters
    ----------
    values : tensor, shape (entries, ...)
        One for each entry of `rows`: each of a result's `indices`, or each point of a batch.
    rows : Neighbors, BoxPoints, Voxels, RaggedPointCloud, RaggedArray or row splits
    how : {"sum", "mean", "min", "max"}
        The gradient of a minimum or maximum goes to one entry; in a tie, to the first.
    fill : number
        What an empty row gives.

    Returns
    -------
    tensor, shape (len(rows), ...)
        Bit for bit what the `RaggedArray` method of that name gives.

    Examples
    --------
    >>> import torch, raggedpc.torch
    >>> raggedpc.torch.segment_reduce(torch.tensor([1.0, 2.0, 3.0]), [0, 2, 2, 3], "max", fill=-1)
    tensor([ 2., -1.,  3.])
    """
    if not isinstance(fill, numbers.Real):
        raise TypeError(f"fill must be a number, got {fill!r}")
    plain = int(fill) if isinstance(fill, numbers.Integral) else float(fill)
    return _reduce(values, entry_splits(values, rows), None, how, plain)


def segment_softmax(values: torch.Tensor, rows: Any) -> torch.Tensor:
    """The softmax over each row's entries, in each channel: attention's weights.

    Parameters
    ----------
    values : float tensor, shape (entries, ...)
        As for `segment_reduce`. An entry of -inf gets the weight 0. As in `torch.softmax`, a row
        gives NaN if it holds NaN or +inf, or nothing but -inf.
    rows : Neighbors, BoxPoints, Voxels, RaggedPointCloud, RaggedArray or row splits

    Returns
    -------
    tensor, in the shape and dtype of `values`

    Examples
    --------
    >>> import torch, raggedpc.torch
    >>> raggedpc.torch.segment_softmax(torch.tensor([1.0, 1.0, 3.0]), [0, 2, 2, 3])
    tensor([0.5000, 0.5000, 1.0000])
    """
    return operators.softmax(values, entry_splits(values, rows))


def to_dense(voxels: Voxels, values: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """`voxels.to_dense`, from (V, C) to (B, C, X, Y, Z), with a gradient for `values`.

    Examples
    --------
    >>> import torch, raggedpc.torch
    >>> voxels = raggedpc.RaggedPointCloud([[2.5, 0, 0], [0.5, 0, 0]]).voxelize(1.0)
    >>> raggedpc.torch.to_dense(voxels, torch.tensor([[5.0], [7.0]]), (4, 1, 1)).flatten()
    tensor([5., 0., 7., 0.])
    """
    if not isinstance(voxels, Voxels):
        raise TypeError(f"voxels must be Voxels, got {type(voxels).__name__}")
    coords, cloud_splits = tensors_of(voxels, "_cell_tensors", values, "values")
    require_values(values, "values", coords.device, coords.shape[0], "voxel")
    values = values[:, None] if values.ndim == 1 else values
    return operators.to_dense(values, coords, cloud_splits, as_grid_shape(shape))


def interpolate(
    pc: RaggedPointCloud, values: torch.Tensor, queries: Any, *, k: int = 3
) -> torch.Tensor:
    """`pc.interpolate`, from (N, ...) to (Q, ...), with a gradient for `values`.

    The points and the weights are that method's. The sum is taken in the values' own precision,
    and at least in float32.

    Examples
    --------
    >>> import torch, raggedpc.torch
    >>> pc = raggedpc.RaggedPointCloud([[0, 0, 0], [4, 0, 0]])
    >>> raggedpc.torch.interpolate(pc, torch.tensor([10.0, 30.0]), [[1, 0, 0], [4, 0, 0]])
    tensor([15., 30.])
    """
    points, row_splits = batch_tensors(pc, values, "values")
    require_values(values, "values", points.device, points.shape[0], "point")
    k = min(as_integer(k, "k", minimum=1), _MOST_NEIGHBORS)
    if isinstance(queries, RaggedPointCloud | RaggedArray):
        targets = tensors_of(getattr(queries, "_ragged", queries), "_tensors", values, "values")
    else:
        targets = number_tensor(queries, "queries", points.device), None
    sources, weights = operators.interpolation_weights(points, row_splits, *targets, k)
    weights = weights.to(_working_dtype(values)).reshape(*weights.shape, *[1] * (values.ndim - 1))
    blended = (operators.gather(values, sources) * weights).sum(1)
    return blended.to(values.dtype) if values.is_floating_point() else blended


def chamfer_distance(
    x: torch.Tensor, x_splits: ArrayLike, y: torch.Tensor, y_splits: ArrayLike
) -> torch.Tensor:
    """For each cloud, the mean squared distance from `x` to `y` plus that from `y` to `x`.

    Each point's distance is to the nearest point of the other set; in a tie, to the first. There
    is a gradient for both `x` and `y`, and no matrix of distances is built.

    Parameters
    ----------
    x, y : tensors, shapes (N, D) and (M, D)
        Finite coordinates, in any dimension.
    x_splits, y_splits : tensors or arrays of int, shape (B + 1,)
        Where each cloud starts, then N or M.

    Returns
    -------
    tensor, shape (B,), in at least float32
        0 where both clouds are empty, and infinity, with no gradient, where only one is.

    Examples
    --------
    >>> import torch, raggedpc.torch
    >>> x, y = torch.tensor([[0.0, 0, 0]]), torch.tensor([[1.0, 0, 0], [3.0, 0, 0]])
    >>> raggedpc.torch.chamfer_distance(x, [0, 1], y, [0, 2])
    tensor([6.])
    """
    require_values(x, "x")
    require_values(y, "y", x.device)
    x_splits = checked_splits(x_splits, "x_splits", x)
    y_splits = checked_splits(y_splits, "y_splits", y)
    dtype = torch.promote_types(_working_dtype(x), _working_dtype(y))
    x, y = x.to(dtype), y.to(dtype)
    in_y, in_x = operators.nearest(x.detach(), x_splits, y.detach(), y_splits)
    return _mean_square(x, x_splits, y, in_y) + _mean_square(y, y_splits, x, in_x)


def devoxelize(
    pc: RaggedPointCloud,
    grid: torch.Tensor,
    *,
    origin: ArrayLike = 0.0,
    voxel_size: ArrayLike = 1.0,
    outside: str = "zero",
) -> torch.Tensor:
    """`pc.trilinear_devoxelize`, from (B, C, X, Y, Z) to (N, C), with a gradient for `grid`.

    Examples
    --------
    >>> import torch, raggedpc.torch
    >>> pc = raggedpc.RaggedPointCloud([[0.75, 0.5, 0.5]])
    >>> grid = torch.ones(1, 1, 2, 1, 1, requires_grad=True)
    >>> raggedpc.torch.devoxelize(pc, grid).sum().backward()
    >>> grid.grad.flatten()
    tensor([0.7500, 0.2500])
    """
    placement = _placement(pc, grid, "grid", origin, voxel_size, outside)
    return operators.devoxelize(grid, *placement)


def splat(
    pc: RaggedPointCloud,
    values: torch.Tensor,
    shape: Sequence[int],
    *,
    origin: ArrayLike = 0.0,
    voxel_size: ArrayLike = 1.0,
    outside: str = "zero",
) -> torch.Tensor:
    """`pc.trilinear_splat`, from (N, C) to (B, C, X, Y, Z), with a gradient for `values`.

    Examples
    --------
    >>> import torch, raggedpc.torch
    >>> pc = raggedpc.RaggedPointCloud([[0.75, 0.5, 0.5]])
    >>> raggedpc.torch.splat(pc, torch.tensor([[8.0]]), (2, 1, 1)).flatten()
    tensor([6., 2.])
    """
    placement = _placement(pc, values, "values", origin, voxel_size, outside)
    values = values[:, None] if values.ndim == 1 else values
    return operators.splat(values, as_grid_shape(shape), *placement)


def _reduce(
    values: torch.Tensor, splits: torch.Tensor, indices: torch.Tensor | None, how: str, fill: float
) -> torch.Tensor:
    how = as_choice(how, "how", REDUCTIONS)
    if how in ("min", "max") and values.requires_grad and torch.is_grad_enabled():
        return operators.extremes(values, splits, indices, how, fill)[0]
    return operators.reduce(values, splits, indices, how, fill)


def _mean_square(
    points: torch.Tensor, splits: torch.Tensor, others: torch.Tensor, nearest: torch.Tensor
) -> torch.Tensor:
    squares = (points - operators.gather(others, nearest)).square().sum(1)
    return operators.reduce(squares.masked_fill(nearest < 0, math.inf), splits, None, "mean", 0)


def _working_dtype(values: torch.Tensor) -> torch.dtype:
    if values.is_complex():
        raise TypeError(f"values must be bools, integers or floats, got {values.dtype}")
    is_narrow = values.is_floating_point() and values.dtype != torch.float64
    return torch.float32 if is_narrow else torch.float64


def _placement(
    pc: Any, tensor: Any, name: str, origin: ArrayLike, voxel_size: ArrayLike, outside: str
) -> tuple[Any, ...]:
    points, row_splits = batch_tensors(pc, tensor, name)
    require_values(tensor, name, points.device)
    return (
        points,
        row_splits,
        number_tensor(origin, "origin", points.device),
        number_tensor(voxel_size, "voxel_size", points.device),
        as_choice(outside, "outside", ("zero", "clamp")),
    )
