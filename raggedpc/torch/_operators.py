"""The operators: a function of arrays, its results' shapes, and its gradient, for each."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from raggedpc import RaggedArray, Voxels
from raggedpc._basics.devices import Array, device_of, is_cuda, namespace
from raggedpc._basics.row_splits import as_row_splits
from raggedpc._basics.validation import as_integers, require_in_range
from raggedpc._ops import gather as gathering
from raggedpc._ops import reduce_rows as reducing
from raggedpc._ops import softmax_rows, trilinear
from raggedpc._ops.chamfer import nearest_both_ways
from raggedpc._ops.interpolate import sources_and_weights
from raggedpc._types.reduce_rows import reduce_editable_rows
from raggedpc.torch._library import operator, set_adjoint, set_gradient


def _integers(like: Tensor, shape: Sequence[int]) -> Tensor:
    return like.new_empty(shape, dtype=torch.int64)


def _floats(like: Tensor, shape: Sequence[int]) -> Tensor:
    return like.new_empty(shape, dtype=like.dtype if like.is_floating_point() else torch.float64)


def _per_row(values: Tensor, row_splits: Tensor) -> tuple[int, ...]:
    return (row_splits.shape[0] - 1, *values.shape[1:])


# The checks return copies: a compiler drops an operator whose result is unused, and users may
# write to their own before the backward pass.


@operator("(Tensor indices, SymInt count) -> Tensor", lambda x, _: _integers(x, x.shape))
def checked_indices(indices: Array, count: int) -> Array:
    indices = as_integers(indices, "indices")
    require_in_range(indices, "indices", count, start=-1)
    return indices.copy()


@operator("(Tensor splits, SymInt total, str name) -> Tensor", lambda x, *_: _integers(x, x.shape))
def checked_splits(splits: Array, total: int, name: str) -> Array:
    splits = as_integers(splits, name)
    try:
        return as_row_splits(splits, total, device_of(splits)).copy()
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


@operator(
    "(Tensor values, Tensor indices) -> Tensor",
    lambda values, indices: values.new_empty((*indices.shape, *values.shape[1:])),
)
def gather(values: Array, indices: Array) -> Array:
    return gathering.gather(values, indices)


@operator(
    "(Tensor gathered, Tensor indices, SymInt count) -> Tensor",
    lambda gathered, indices, count: gathered.new_empty((count, *gathered.shape[indices.ndim :])),
)
def gather_adjoint(gathered: Array, indices: Array, count: int) -> Array:
    return gathering.adjoint(gathered, indices, count)


set_adjoint(gather, lambda outer, shape, indices: gather_adjoint(outer, indices, shape[0]))
set_adjoint(gather_adjoint, lambda outer, _, indices, count: gather(outer, indices))


def _reduced(values: Tensor, row_splits: Tensor, _: Any, how: str, fill: float) -> Tensor:
    shape = _per_row(values, row_splits)
    if values.is_floating_point() or how in ("min", "max"):
        return values.new_empty(shape)
    is_unsigned = values.dtype != torch.bool and not values.dtype.is_signed
    total = torch.uint64 if is_unsigned else torch.int64
    return values.new_empty(shape, dtype=total if how == "sum" else torch.float64)


_ROWS = "Tensor row_splits, Tensor? indices, str how"


@operator(f"(Tensor values, {_ROWS}, Scalar fill) -> Tensor", _reduced)
def reduce(values: Array, row_splits: Array, indices: Array | None, how: str, fill: float) -> Array:
    """Only a sum or a mean has a gradient. For the others it takes `extremes`."""
    return reduce_editable_rows(values, row_splits, how, indices=indices, fill=fill)


@operator(
    f"(Tensor per_row, {_ROWS}, SymInt count) -> Tensor",
    lambda per_row, *rest: per_row.new_empty((rest[-1], *per_row.shape[1:])),
)
def reduce_adjoint(
    per_row: Array, row_splits: Array, indices: Array | None, how: str, count: int
) -> Array:
    return reducing.adjoint(per_row, row_splits, indices, how, count)


set_adjoint(reduce, lambda outer, shape, *rows: reduce_adjoint(outer, *rows[:3], shape[0]))
set_adjoint(reduce_adjoint, lambda outer, _, *rows: reduce(outer, *rows[:3], 0))


@operator(
    f"(Tensor values, {_ROWS}, Scalar fill) -> (Tensor, Tensor)",
    lambda x, splits, *rest: (_reduced(x, splits, *rest), _integers(x, _per_row(x, splits))),
)
def extremes(
    values: Array, row_splits: Array, indices: Array | None, how: str, fill: float
) -> tuple[Array, Array]:
    return reducing.extremes_and_winners(values, row_splits, indices, how, fill)


def _to_winners(outer: Tensor, winners: Tensor, shape: Sequence[int], are_distinct: bool) -> Tensor:
    if are_distinct:  # so no order matters, except in the spare first row, which takes the -1s
        return outer.new_zeros((shape[0] + 1, *shape[1:])).scatter_add_(0, winners + 1, outer)[1:]
    channels = math.prod(shape[1:])
    channel = torch.arange(channels, device=winners.device).reshape(shape[1:])
    flat = (winners * channels + channel).clamp_min(-1)
    return gather_adjoint(outer, flat, shape[0] * channels).reshape(shape)


set_gradient(
    extremes,
    lambda result, values, _, indices, *rest: (result[1], values.shape, indices is None),
    _to_winners,
)


@operator("(Tensor values, Tensor row_splits) -> Tensor", lambda x, _: x.new_empty(x.shape))
def softmax(values: Array, row_splits: Array) -> Array:
    return softmax_rows.softmax(values, row_splits)


@operator(
    "(Tensor outer, Tensor weights, Tensor row_splits) -> Tensor",
    lambda outer, *_: outer.new_empty(outer.shape),
)
def softmax_gradient(outer: Array, weights: Array, row_splits: Array) -> Array:
    return softmax_rows.gradient(outer, weights, row_splits)


def _softmax_second_gradient(
    second: Tensor, outer: Tensor, weights: Tensor, row_splits: Tensor
) -> tuple[Tensor, Tensor]:
    def weighted_mean(values: Tensor) -> Tensor:
        sums = reduce(values * weights, row_splits, None, "sum", 0)
        return reduce_adjoint(sums, row_splits, None, "sum", values.shape[0])

    of_weights = second * (outer - weighted_mean(outer)) - outer * weighted_mean(second)
    return softmax_gradient(second, weights, row_splits), of_weights


set_gradient(softmax, lambda weights, _, row_splits: (weights, row_splits), softmax_gradient)
set_gradient(softmax_gradient, lambda _, *arguments: arguments, _softmax_second_gradient)


_PLACEMENT = "Tensor points, Tensor row_splits, Tensor origin, Tensor voxel_size, str outside"


@operator(
    f"(Tensor grid, {_PLACEMENT}) -> Tensor",
    lambda grid, points, *_: _floats(grid, (points.shape[0], *grid.shape[1:2])),
)
def devoxelize(
    grid: Array, points: Array, row_splits: Array, origin: Array, size: Array, outside: str
) -> Array:
    batch = RaggedArray._trusted(points, row_splits)
    return trilinear.devoxelize(batch, grid, _numbers(origin), _numbers(size), outside)


@operator(
    f"(Tensor values, SymInt[] shape, {_PLACEMENT}) -> Tensor",
    lambda values, shape, _, splits, *rest: _floats(values, (*_per_row(values, splits), *shape)),
)
def splat(
    values: Array,
    shape: list[int],
    points: Array,
    row_splits: Array,
    origin: Array,
    size: Array,
    outside: str,
) -> Array:
    batch = RaggedArray._trusted(points, row_splits)
    return trilinear.splat(batch, values, shape, _numbers(origin), _numbers(size), outside)


def _numbers(array: Array) -> Any:
    """Unlike an array on the CPU, a list goes with points on any device."""
    return array if is_cuda(array) or array.size == 0 else array.tolist()


set_adjoint(devoxelize, lambda outer, shape, *placement: splat(outer, shape[2:], *placement))
set_adjoint(splat, lambda outer, _, shape, *placement: devoxelize(outer, *placement))


@operator(
    "(Tensor values, Tensor coords, Tensor cloud_splits, SymInt[] shape) -> Tensor",
    lambda values, _, splits, shape: values.new_empty((*_per_row(values, splits), *shape)),
)
def to_dense(values: Array, coords: Array, cloud_splits: Array, shape: list[int]) -> Array:
    xp, nothing = namespace(coords), cloud_splits[:0]  # A grid needs no voxel's points.
    voxels = Voxels(
        indices=nothing,
        row_splits=xp.zeros(len(coords) + 1, "int64"),
        coords=coords,
        _cloud_row_splits=cloud_splits,
        _point_row_splits=nothing,
        _num_points=0,
    )
    return voxels.to_dense(values, shape)


def _read_cells(grid: Tensor, _: Any, coords: Tensor, cloud_splits: Tensor, shape: Any) -> Tensor:
    voxels = torch.arange(coords.shape[0], device=grid.device)
    clouds = torch.searchsorted(cloud_splits, voxels, right=True) - 1
    return grid[clouds, :, coords[:, 0], coords[:, 1], coords[:, 2]]


set_adjoint(to_dense, _read_cells)


def _no_weights(points: Tensor, _: Any, queries: Tensor, __: Any, k: int) -> tuple[Tensor, Tensor]:
    shape = (queries.shape[0], torch.sym_min(k, points.shape[0]))
    return _integers(points, shape), points.new_empty(shape, dtype=torch.float64)


@operator(
    "(Tensor points, Tensor row_splits, Tensor queries, Tensor? query_splits, SymInt k)"
    " -> (Tensor, Tensor)",
    _no_weights,
)
def interpolation_weights(
    points: Array, row_splits: Array, queries: Array, query_splits: Array | None, k: int
) -> tuple[Array, Array]:
    if query_splits is not None:
        queries = RaggedArray._trusted(queries, query_splits)
    elif not is_cuda(queries) and is_cuda(points):
        queries = queries.tolist()
    return sources_and_weights(RaggedArray._trusted(points, row_splits), queries, k)


@operator(
    "(Tensor x, Tensor x_splits, Tensor y, Tensor y_splits) -> (Tensor, Tensor)",
    lambda x, _, y, __: (_integers(x, x.shape[:1]), _integers(y, y.shape[:1])),
)
def nearest(x: Array, x_splits: Array, y: Array, y_splits: Array) -> tuple[Array, Array]:
    return nearest_both_ways(RaggedArray._trusted(x, x_splits), RaggedArray._trusted(y, y_splits))
