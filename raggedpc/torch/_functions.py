"""The differentiable functions. Each is a linear map of its tensor, given with its adjoint."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from raggedpc import RaggedPointCloud
from raggedpc._basics.devices import Array, ArrayLike
from raggedpc._basics.validation import as_integers, require_in_range
from raggedpc._ops import gather as gathering
from raggedpc._ops import reduce_rows as reducing
from raggedpc.torch._bridge import (
    apply_linear,
    on_current_stream,
    require_tensor,
    to_array,
    uncompiled,
)


@uncompiled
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
    require_tensor(values, "values")
    if values.ndim == 0:
        raise ValueError("values must have shape (N, ...), got a single value")
    with on_current_stream(str(values.device)):
        indices = as_integers(indices, "indices", str(values.device))
        require_in_range(indices, "indices", len(values), start=-1)
        if values.requires_grad:
            indices = indices.copy()  # the caller may reuse theirs before the backward pass
    return _gather(values, indices)


@uncompiled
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
    reducing.require_index_rows(rows)
    require_tensor(values, "values", rows.device)
    if how in ("min", "max") and values.requires_grad and torch.is_grad_enabled():
        with on_current_stream(rows.device):
            winners = reducing.flat_winners(to_array(values), rows, how)
        return _gather(values.reshape(-1), winners)
    function = partial(rows.reduce, how=how)
    return apply_linear(values, function, partial(reducing.adjoint, rows=rows, how=how))


@uncompiled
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
    _require_batch(pc, grid, "grid")
    where = {"origin": origin, "voxel_size": voxel_size, "outside": outside}
    write = partial(pc.trilinear_splat, shape=tuple(grid.shape[2:]), **where)
    return apply_linear(grid, partial(pc.trilinear_devoxelize, **where), write)


@uncompiled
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
    _require_batch(pc, values, "values")
    where = {"origin": origin, "voxel_size": voxel_size, "outside": outside}
    write = partial(pc.trilinear_splat, shape=shape, **where)
    values = values[:, None] if values.ndim == 1 else values
    return apply_linear(values, write, partial(pc.trilinear_devoxelize, **where))


def _gather(values: torch.Tensor, indices: Array) -> torch.Tensor:
    adjoint = partial(gathering.adjoint, indices=indices, count=len(values))
    return apply_linear(values, partial(gathering.gather, indices=indices), adjoint)


def _require_batch(pc: Any, tensor: Any, name: str) -> None:
    if not isinstance(pc, RaggedPointCloud):
        raise TypeError(f"pc must be a RaggedPointCloud, got {type(pc).__name__}")
    require_tensor(tensor, name, pc.device)
