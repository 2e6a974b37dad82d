"""Taking any framework's arrays, and answering in the same kind."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import raggedpc
from raggedpc import RaggedPointCloud
from raggedpc._basics.coordinates import as_points, real_dtype, require_finite
from raggedpc._basics.devices import (
    CPU,
    Array,
    ArrayLike,
    as_array,
    device_of,
    is_array,
    namespace,
    on_device,
    to_device,
)
from raggedpc._basics.row_splits import as_row_splits, take
from raggedpc._basics.validation import as_integers, as_numbers


def is_tensor(value: object) -> bool:
    # Nobody holds a tensor without having imported PyTorch.
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def detached(value: ArrayLike) -> ArrayLike:
    return value.detach() if is_tensor(value) else value


class Caller(NamedTuple):
    """Where a call's arrays live, and whether any of them is a tensor."""

    device: str
    has_tensors: bool

    def array(self, value: ArrayLike, name: str, *shape: int | str) -> Array:
        """`value` without its gradient. If `shape` is given, a name in it matches any length."""
        array = as_array(detached(value), name, self.device)
        if shape and (
            array.ndim != len(shape)
            or any(isinstance(n, int) and n != m for n, m in zip(shape, array.shape, strict=True))
        ):
            wanted = ", ".join(map(str, shape)) + "," * (len(shape) == 1)
            raise ValueError(f"{name} must have shape ({wanted}), got {array.shape}")
        return array

    def integers(self, value: ArrayLike, name: str, *shape: int | str) -> Array:
        return as_integers(self.array(value, name, *shape), name)

    def per_axis(self, value: ArrayLike, name: str, points: Array, sign: str = "any") -> Array:
        """A finite number for each column of `points`, from any device, in their dtype."""
        numbers = as_array(detached(value), name)
        numbers = to_device(as_numbers(numbers, name, device_of(numbers), sign=sign), self.device)
        return self.array(numbers, name, points.shape[1]).astype(points.dtype)

    def fetch(self, value: ArrayLike, name: str) -> Array:
        """Integers from any device: Open3D keeps splits on the CPU, even for points on a GPU."""
        return to_device(as_integers(value, name), self.device)

    def splits(self, value: ArrayLike, name: str, total: int) -> Array:
        """Sound row splits of `total` values, from any device."""
        splits = self.fetch(value, name)
        try:
            return as_row_splits(splits, total, self.device)
        except ValueError as error:
            raise ValueError(str(error).replace("row_splits", name, 1)) from None

    def give(self, array: Array) -> Any:
        return raggedpc.torch.as_tensor(array) if self.has_tensors else array

    def give_int32(self, array: Array) -> Any:
        return self.give(array.astype(np.int32, copy=False))

    def give_rows(self, value: ArrayLike, name: str, rows: Array) -> Any:
        """These valid rows of `value`. A tensor's gradient flows through."""
        if is_tensor(value):
            return raggedpc.torch.gather(value, rows)
        return self.give(take(self.array(value, name), rows))


@contextlib.contextmanager
def calling(**arguments: ArrayLike) -> Iterator[Caller]:
    """Enter the device of the first array among the arguments, and for tensors their stream."""
    name = next((name for name, value in arguments.items() if is_array(value)), None)
    device = CPU if name is None else _device_of(arguments[name], name)
    has_tensors = any(map(is_tensor, arguments.values()))
    with _bridge().on_current_stream(device) if has_tensors else on_device(device):
        yield Caller(device, has_tensors)


def _device_of(value: ArrayLike, name: str) -> str:
    if not is_tensor(value):
        return device_of(as_array(value, name))
    _bridge().require_tensor(value, name)
    return str(value.device)


def _bridge() -> Any:
    from raggedpc.torch import _bridge  # PyTorch is optional

    return _bridge


def equal_clouds(padded: Array, name: str) -> RaggedPointCloud:
    """A batch of the clouds in `padded`, shape (B, N, 3)."""
    points, (clouds, size, _) = as_points(padded.reshape(-1, 3), name), padded.shape
    row_splits = namespace(points).arange(clouds + 1, dtype=np.int64) * size
    require_finite(points, row_splits, name)
    return RaggedPointCloud(points, row_splits)


def as_reals(array: Array, name: str) -> Array:
    """Coordinates of any shape as float32 or float64, never narrowed."""
    if array.dtype.kind not in "iuf" or array.dtype.itemsize > 8:
        raise TypeError(f"{name} must be float32, float64 or integers, got {array.dtype}")
    return array.astype(real_dtype(array.dtype), copy=False)


def group_by_index(indices: Array, size: int) -> tuple[Array, Array]:
    """A stable order that sorts `indices`, all below `size`, and each index's splits within it."""
    xp = namespace(indices)
    order = xp.argsort(indices, kind="stable")
    return order, xp.searchsorted(indices[order], xp.arange(size + 1, dtype=np.int64))
