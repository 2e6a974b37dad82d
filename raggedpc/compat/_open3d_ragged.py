"""Open3D's ragged tensor."""

import itertools
import operator
import sys
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from raggedpc import RaggedArray
from raggedpc._basics.devices import ArrayLike, device_of, namespace, on_device, to_host
from raggedpc._basics.validation import as_flag, as_integer
from raggedpc._types.arithmetic import IntegerDivisionError
from raggedpc._types.ragged_array import as_single_row
from raggedpc.compat._caller import calling, detached, is_tensor


def _methods(name: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """The plain and in-place forms of a function of the `operator` module."""

    def plain(self: "RaggedTensor", other: Any) -> "RaggedTensor":
        return self._with(self._apply(name, other, in_place=False), self._splits)

    def in_place(self: "RaggedTensor", other: Any) -> "RaggedTensor":
        self._apply(name, other, in_place=True)
        return self

    return plain, in_place


class RaggedTensor:
    """Rows of different lengths over a NumPy array, a CuPy array or a PyTorch tensor.

    Make one with `from_row_splits`. `+ - * / //`, `add`, `sub`, `mul`, `div` and their in-place
    forms act on the flat values. The other operand is a number, an array that broadcasts against
    the values, or a `RaggedTensor` with equal splits. Gradients flow through tensors.

    Examples
    --------
    >>> from raggedpc.compat.open3d import RaggedTensor
    >>> rt = RaggedTensor.from_row_splits([1, 2, 3], [0, 2, 3])
    >>> rt.shape, (rt * rt)[-1].tolist()
    ([2, None], [9])
    """

    __module__ = "raggedpc.compat.open3d"
    __array_ufunc__ = None  # or an array on the left would take this for a list of rows
    _values: Any
    _splits: Any  # an array even beside a tensor

    add, add_ = __add__, __iadd__ = _methods("add")
    sub, sub_ = __sub__, __isub__ = _methods("sub")
    mul, mul_ = __mul__, __imul__ = _methods("mul")
    div, div_ = __truediv__, __itruediv__ = _methods("truediv")
    __floordiv__, __ifloordiv__ = _methods("floordiv")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError("make a RaggedTensor with RaggedTensor.from_row_splits(values, row_splits)")

    @classmethod
    def from_row_splits(
        cls, values: ArrayLike, row_splits: ArrayLike, validate: bool = True, copy: bool = True
    ) -> Self:
        """Row i is `values[row_splits[i]:row_splits[i + 1]]`.

        With `validate`, the splits must start at 0, never decrease and end at `len(values)`.
        Without `copy`, contiguous values are shared.
        """
        with calling(values=values, row_splits=row_splits) as caller:
            array = RaggedArray.from_row_splits(
                caller.array(values, "values"), caller.fetch(row_splits, "row_splits"), validate
            )
            kept = values if is_tensor(values) else caller.give(array.values)
        shared = cls._with(kept, array.row_splits)
        return shared.clone() if as_flag(copy, "copy") else shared

    @classmethod
    def _with(cls, values: Any, splits: Any) -> Self:
        tensor = cls.__new__(cls)
        tensor._values, tensor._splits = values, splits
        return tensor

    @property
    def _array(self) -> RaggedArray:
        """The same rows without their gradient."""
        with calling(values=self._values) as caller:
            return RaggedArray._trusted(caller.array(self._values, "values"), self._splits)

    def get_values(self) -> Any:
        """All rows end to end, shape (N, ...)."""
        return self._values

    def get_row_splits(self) -> Any:
        """Where each row starts, then N, as int64."""
        with calling(values=self._values) as caller:
            return caller.give(self._splits)

    values = property(get_values)
    row_splits = property(get_row_splits)

    @property
    def shape(self) -> list[int | None]:
        """`[rows, None, ...]`."""
        return [len(self), None, *self._values.shape[1:]]

    @property
    def dtype(self) -> Any:
        """That of the values."""
        return self._values.dtype

    @property
    def device(self) -> Any:
        """A tensor's `torch.device`, else `"cpu"` or `"cuda:N"`."""
        return self._values.device if is_tensor(self._values) else device_of(self._values)

    @property
    def requires_grad(self) -> bool:
        """Whether the values are a tensor that requires a gradient. It can be set."""
        return is_tensor(self._values) and self._values.requires_grad

    @requires_grad.setter
    def requires_grad(self, value: bool) -> None:
        if not is_tensor(self._values):
            raise TypeError(f"requires_grad needs PyTorch values, got {type(self._values)}")
        self._values.requires_grad = value

    def __len__(self) -> int:
        return len(self._splits) - 1

    def __getitem__(self, index: int) -> Any:
        """A view of one row."""
        row: Any = as_single_row(as_integer(index, "the index", minimum=None), len(self))
        start, stop = to_host(self._splits[row.start : row.stop + 1]).tolist()
        return self._values[start:stop]

    def __repr__(self) -> str:
        return f"RaggedTensor(values={self._values!r}, row_splits={self.row_splits!r})"

    def to_list(self) -> list[Any]:
        """A view of each row."""
        bounds = itertools.pairwise(to_host(self._splits).tolist())
        return [self._values[start:stop] for start, stop in bounds]

    def clone(self) -> Self:
        """A copy that shares no memory."""
        with on_device(device_of(self._splits)):
            values = self._values.clone() if is_tensor(self._values) else self._values.copy()
            return self._with(values, self._splits.copy())

    def concat(self, other: "RaggedTensor", axis: int) -> Self:
        """With `axis` 0 the rows of both, and with `axis` 1 each row followed by the other's."""
        if not isinstance(other, RaggedTensor):
            raise TypeError(f"other must be a RaggedTensor, got {type(other).__name__}")
        self._require_same_kind(other._values)
        joined = RaggedArray.concatenate([self._array, other._array], axis)
        if not is_tensor(self._values):
            return self._with(joined.values, joined.row_splits)
        # The same join on the values' positions tells PyTorch what to take.
        with calling(values=self._values) as caller:
            xp, size = namespace(self._splits), len(self._values)
            positions = xp.arange(len(joined.values), dtype=np.int64)
            parts = (positions[:size], self._splits), (positions[size:], other._splits)
            order = RaggedArray.concatenate([RaggedArray._trusted(*part) for part in parts], axis)
            both = sys.modules["torch"].cat([self._values, other._values])
            return self._with(both[caller.give(order.values)], joined.row_splits)

    def _apply(self, name: str, other: Any, in_place: bool) -> Any:
        """The values of the result."""
        function = getattr(operator, f"i{name}" if in_place else name)
        is_ragged = isinstance(other, RaggedTensor)
        plain, operand = (other._array, other._values) if is_ragged else (detached(other), other)
        if is_ragged or is_tensor(operand):
            self._require_same_kind(operand)
        if not is_tensor(self._values):
            return function(self._array, plain).values

        own, checked = self._array._operands(plain)
        # On no values, `RaggedArray` refuses the dtypes and numbers that PyTorch would mangle.
        stand_in = checked if np.isscalar(checked) else np.empty(0, checked.dtype)
        getattr(operator, name)(RaggedArray(np.empty(0, own.dtype), [0]), stand_in)
        if is_tensor(operand):
            operand = operand.reshape(checked.shape)
        elif not np.isscalar(operand):
            with calling(values=self._values) as caller:
                operand = caller.give(checked)
        shape = np.broadcast_shapes(own.shape, getattr(checked, "shape", ()))
        _check_tensor_result(self._values, name, operand, shape if in_place else None)
        return function(self._values if in_place else self._values.reshape(own.shape), operand)

    def _require_same_kind(self, values: Any) -> None:
        if is_tensor(values) != is_tensor(self._values):
            raise TypeError(
                "both operands must hold tensors, or neither, got "
                f"{type(self._values).__name__} and {type(values).__name__}"
            )


def _check_tensor_result(
    values: Any, name: str, operand: Any, stored_shape: tuple[int, ...] | None
) -> None:
    """Refuse what `RaggedArray` does, by PyTorch's rules for dtypes, before anything is written."""
    torch = sys.modules["torch"]
    dtype = torch.result_type(values, operand)
    is_whole = not (dtype.is_floating_point or dtype.is_complex)
    if is_whole and name == "truediv":
        dtype = torch.get_default_dtype()
    if is_whole and name == "floordiv" and values.numel() and not torch.as_tensor(operand).all():
        raise IntegerDivisionError("integer division by zero. Replace the divisor's zeros.")
    if stored_shape is None:
        return
    if stored_shape != tuple(values.shape):
        raise ValueError(f"a result of shape {stored_shape} cannot go in values of {values.shape}")
    if not torch.can_cast(dtype, values.dtype):
        raise TypeError(f"a result of {dtype} cannot go in values of {values.dtype}")
