"""The operators of `RaggedArray`. Every check comes before the first write."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from raggedpc._basics.devices import (
    Array,
    as_array,
    device_of,
    is_cuda,
    namespace,
    on_own_device,
    require_device,
)
from raggedpc._basics.masks import all_true, any_true

_SCALARS = (int, float, complex, np.number, np.bool_)


class IntegerDivisionError(ZeroDivisionError, ValueError):
    """An integer divisor of zero, for which NumPy and CuPy would give 0."""


def _operators(name: str) -> tuple[Callable[..., Any], ...]:
    """The plain, reflected and in-place forms of a ufunc."""

    def plain(self: "Arithmetic", other: Any) -> Any:
        return self._trusted(_apply(self._values, name, *self._operands(other)), self._row_splits)

    def reflected(self: "Arithmetic", other: Any) -> Any:
        own, operand = self._operands(other)
        return self._trusted(_apply(self._values, name, operand, own), self._row_splits)

    def in_place(self: "Arithmetic", other: Any) -> Any:
        _apply(self._values, name, *self._operands(other), in_place=True)
        return self

    return plain, reflected, in_place


class Arithmetic:
    __slots__ = ("_is_sound", "_row_splits", "_values")
    _values: Array
    _row_splits: Array
    _is_sound: bool  # the splits are checked, and out of users' reach

    __array_ufunc__ = None  # makes an array on the left hand over to the reflected operator

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__, __imul__ = _operators("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators("true_divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")

    @classmethod
    def _trusted(cls, values: Array, row_splits: Array, *, is_sound: bool = False) -> Self:
        array = cls.__new__(cls)
        array._values, array._row_splits, array._is_sound = values, row_splits, is_sound
        return array

    def _operands(self, other: Any) -> tuple[Array, Any]:
        """The values and `other`, shaped so that their result has one entry per value."""
        own = self._values
        if isinstance(other, _SCALARS):
            return own, other
        if isinstance(other, Arithmetic):
            require_device(device_of(other._values), device_of(own), "the other operand")
            _require_equal_splits(self._row_splits, other._row_splits)
            ndim = max(own.ndim, other._values.ndim)
            own, operand = _with_axes(own, ndim), _with_axes(other._values, ndim)
        else:
            operand = as_array(other, "the other operand", device_of(own))
        try:
            shape = np.broadcast_shapes(own.shape, operand.shape)
        except ValueError:
            shape = ()
        if len(shape) != own.ndim or shape[0] != len(own):
            raise ValueError(
                f"the other operand, of shape {operand.shape}, must broadcast against the values, "
                f"of shape {own.shape}, and keep their first axis. For one entry per row, "
                "use .broadcast(per_row)."
            )
        return own, operand


def _with_axes(values: Array, ndim: int) -> Array:
    """New axes after the first, so that entries broadcast against entries."""
    return values.reshape(len(values), *[1] * (ndim - values.ndim), *values.shape[1:])


@on_own_device
def _require_equal_splits(own: Array, other: Array) -> None:
    if own is other:
        return
    if len(own) != len(other):
        raise ValueError(
            f"ragged operands must have equal row_splits, got {len(own) - 1} and "
            f"{len(other) - 1} rows"
        )
    differ = own != other
    if any_true(differ):
        row = int(namespace(own).argmax(differ)) - 1
        raise ValueError(
            f"ragged operands must have equal row_splits, but row {row} has "
            f"{int(own[row + 1] - own[row])} entries in one and "
            f"{int(other[row + 1] - other[row])} in the other"
        )


@on_own_device
def _apply(values: Array, name: str, left: Any, right: Any, in_place: bool = False) -> Array:
    xp = namespace(values)
    with np.errstate(all="ignore"):  # a GPU does not warn either
        dtype = _result_dtype(name, left, right)
        if in_place:
            _require_storable(values, dtype, np.broadcast_shapes(left.shape, np.shape(right)))
        divides_integers = name == "floor_divide" and dtype.kind in "iu" and values.size
        if divides_integers and not (
            right if isinstance(right, _SCALARS) else all_true(right != 0)
        ):
            raise IntegerDivisionError(
                "integer division by zero. Replace the divisor's zeros, or divide floats."
            )
        out = values if in_place else None
        if is_cuda(values):
            # CuPy holds a Python int in 64 bits, even beside floats.
            left, right = (dtype.type(x) if isinstance(x, _SCALARS) else x for x in (left, right))
            if name == "floor_divide" and dtype.kind == "f":
                return _floor_divide_floats(xp, left, right, dtype, out)
        return getattr(xp, name)(left, right, out=out)


def _floor_divide_floats(
    xp: Any, left: Any, right: Any, dtype: np.dtype[Any], out: Array | None
) -> Array:
    """Python's and NumPy's rule. CuPy floors the rounded quotient, so its 1.0 // 0.1 is 10."""
    working = np.promote_types(dtype, np.float32)
    a, b = (xp.asarray(each).astype(working, copy=False) for each in (left, right))
    rest, plain = xp.fmod(a, b), a / b
    nearly_whole = (a - rest) / b - ((rest != 0) & ((rest < 0) != (b < 0)))
    whole = xp.floor(nearly_whole)
    whole += nearly_whole - whole > 0.5
    whole = xp.where(b == 0, plain, xp.copysign(whole, plain)).astype(dtype, copy=False)
    if out is None:
        return whole
    out[...] = whole
    return out


def _result_dtype(name: str, *operands: Any) -> np.dtype[Any]:
    """NumPy's answer for empty stand-ins, so that every device refuses the same operands."""
    stand_ins = [x if isinstance(x, _SCALARS) else np.empty(0, x.dtype) for x in operands]
    for each in stand_ins:
        if isinstance(each, np.ndarray) and each.dtype.kind not in "biufc":
            raise TypeError(f"arithmetic needs numbers or bools, got {each.dtype}")
    try:
        return getattr(np, name)(*stand_ins).dtype
    except OverflowError as error:
        raise ValueError(f"the number does not fit the values ({error}). Widen them.") from error


def _require_storable(values: Array, dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
    advice = "Use the plain operator, which makes a new array."
    if not is_cuda(values) and not values.flags.writeable:
        raise ValueError(f"the values are read-only, and cannot change in place. {advice}")
    if shape != values.shape:
        raise ValueError(
            f"a result of shape {shape} cannot go in values of {values.shape}. {advice}"
        )
    if not np.can_cast(dtype, values.dtype, "same_kind"):
        raise TypeError(f"a result of {dtype} cannot go in values of {values.dtype}. {advice}")
