"""Users' arguments as the tensors that operators take, in code that `torch.compile` can trace.

Shapes and types are checked here. Numbers are checked by the operators, which see them.
"""

from typing import Any

import numpy as np
import torch
from torch.autograd.forward_ad import unpack_dual

from raggedpc import RaggedArray, RaggedPointCloud
from raggedpc._basics.devices import CPU, ArrayLike, as_array, is_array, lost_gradient
from raggedpc._basics.untraced import untraced
from raggedpc._basics.validation import as_integers
from raggedpc._types.index_rows import IndexRows
from raggedpc.torch import _operators as operators
from raggedpc.torch._bridge import require_tensor
from raggedpc.torch._graph_inputs import input_tensor, tensors_of

_PLAIN = (int, float, list, tuple, np.ndarray)  # what the compiler can make a tensor of


def require_values(
    values: Any, name: str, device: object = None, count: int | None = None, each: str = ""
) -> None:
    """A tensor that a gradient may flow to. With `count`, it has a row for `each` of so many."""
    require_tensor(values, name, device)
    if count is not None and (values.ndim == 0 or values.shape[0] != count):
        raise ValueError(
            f"{name} must have one row per {each}, shape ({count}, ...), got shape "
            f"{tuple(values.shape)}"
        )
    if values.ndim == 0:
        raise ValueError(f"{name} must have shape (N, ...), got a single value")
    # An operator would drop the tangent without a word.
    if not torch.compiler.is_compiling() and unpack_dual(values).tangent is not None:
        raise NotImplementedError(f"{name} has a tangent, but raggedpc has only backward gradients")


def batch_tensors(pc: Any, values: Any, name: str) -> tuple[Any, ...]:
    """The points and the row splits, which must be on the device of the tensor `values`."""
    if not isinstance(pc, RaggedPointCloud):
        raise TypeError(f"pc must be a RaggedPointCloud, got {type(pc).__name__}")
    return tensors_of(pc._ragged, "_tensors", values, name)


def entry_splits(values: Any, rows: Any) -> torch.Tensor:
    """The row splits of `rows`, for `values` that have a row for each of its entries."""
    rows = getattr(rows, "_ragged", rows)  # of a batch, or of boxes
    if not isinstance(rows, IndexRows | RaggedArray):
        require_values(values, "values")
        return checked_splits(rows, "rows", values)
    splits, count = tensors_of(rows, "_split_tensors", values, "values")
    require_values(values, "values", splits.device, count, "entry of rows")
    return splits


def checked_splits(splits: ArrayLike, name: str, values: torch.Tensor) -> torch.Tensor:
    splits = integer_tensor(splits, name, values.device)
    if splits.ndim != 1 or splits.shape[0] == 0:
        raise ValueError(
            f"{name} must be row splits, of shape (rows + 1,), got shape {tuple(splits.shape)}"
        )
    return operators.checked_splits(splits, values.shape[0], name)


def integer_tensor(value: ArrayLike, name: str, device: torch.device) -> torch.Tensor:
    if isinstance(value, torch.Tensor):
        if value.ndim == 0:
            value = value.to(device)
        require_tensor(value, name, device)
        return value.detach()
    if torch.compiler.is_dynamo_compiling() and isinstance(value, _PLAIN):
        return torch.as_tensor(value, device=device)
    return _integer_tensor(value, name, str(device))


def number_tensor(value: ArrayLike, name: str, device: torch.device) -> torch.Tensor:
    """Numbers that get no gradient, such as an origin. Python's stay on the CPU."""
    if isinstance(value, torch.Tensor):
        if value.requires_grad and torch.is_grad_enabled():
            raise lost_gradient(name)
        require_tensor(value, name, device if value.ndim or value.is_cuda else None)
        return value.detach()
    if torch.compiler.is_dynamo_compiling() and isinstance(value, _PLAIN):
        return torch.as_tensor(value, dtype=torch.float64)
    return _number_tensor(value, name, str(device))


@untraced
def _integer_tensor(value: ArrayLike, name: str, device: str) -> torch.Tensor:
    return input_tensor(as_integers(value, name, device))


@untraced
def _number_tensor(value: ArrayLike, name: str, device: str) -> torch.Tensor:
    array = as_array(value, name, device if is_array(value) else CPU)
    if array.dtype.kind not in "iuf":
        shown = repr(value) if array.ndim == 0 else f"an array of {array.dtype}"
        raise TypeError(f"{name} must be numbers, got {shown}")
    return input_tensor(array)
