"""The operators and ufuncs of `RaggedArray`. Every check comes before the first write."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from raggedpc._basics.devices import Array, as_array, device_of, is_cuda, namespace, on_own_device
from raggedpc._basics.masks import all_true, any_true
from raggedpc._types.jagged import Rows, entries_of

_SCALARS = (int, float, complex, np.number, np.bool_)
_DIVISIONS = (np.floor_divide, np.remainder, np.fmod, np.divmod)
_COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
# Programs may take the truth of a sum or a product of bools, which is that it has rows.
_PLAIN = (np.add, np.multiply)


class IntegerDivisionError(ZeroDivisionError, ValueError):
    """An integer divisor of zero, for which NumPy and CuPy would give 0."""


def _operator(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda self, *other: self._call(ufunc, self, *other)


def _operators(ufunc: np.ufunc) -> tuple[Callable[..., Any], ...]:
    """The plain, reflected and in-place forms of a ufunc."""

    def reflected(self: "Arithmetic", other: Any) -> Any:
        return self._call(ufunc, other, self)

    def in_place(self: "Arithmetic", other: Any) -> Any:
        _apply(self._values, ufunc, self._operands(other), in_place=True)
        return self

    return _operator(ufunc), reflected, in_place


class Arithmetic(Rows):
    __slots__ = ("_truth",)
    _truth: bool | None  # Only masks have it. None is ambiguous.

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.true_divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _operators(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(np.right_shift)
    __neg__, __pos__ = _operator(np.negative), _operator(np.positive)
    __abs__, __invert__ = _operator(np.absolute), _operator(np.invert)
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __hash__ = object.__hash__

    def __eq__(self, other: object) -> Any:
        return self._equality(np.equal, other, NotImplemented)

    def __ne__(self, other: object) -> Any:
        return self._equality(np.not_equal, other, NotImplemented)

    def __bool__(self) -> bool:
        truth = getattr(self, "_truth", len(self._row_splits) > 1)
        if truth is None:
            raise ValueError(
                "the truth of a ragged mask is ambiguous: use .values.all() or .values.any(), "
                "and & | ~ in place of and, or, not"
            )
        return truth

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or ufunc.signature or options:
            raise TypeError(
                f"a RaggedArray takes ufuncs entry by entry and without keywords, got "
                f"{ufunc.__name__}.{method} with {list(options)}. Use its .values, or for rows its "
                "sum, mean, min and max."
            )
        if ufunc in (np.equal, np.not_equal) and inputs[0] is not self:  # as `array == self` comes
            return self._equality(ufunc, inputs[0], ufunc is np.not_equal)
        return self._call(ufunc, *inputs)

    def _equality(self, ufunc: np.ufunc, other: object, if_unlike: Any) -> Any:
        """A mask whose truth goes by identity, so that `in`, `list.index` and `if a == b` do."""
        try:
            mask = self._call(ufunc, self, other)
        except (TypeError, ValueError):
            return if_unlike
        mask._truth = (self is other) == (ufunc is np.equal)
        return mask

    def _call(self, ufunc: np.ufunc, *inputs: Any) -> Any:
        found = _apply(self._values, ufunc, self._aligned(inputs))
        if ufunc.nout > 1:
            return tuple(self._trusted(values, self._row_splits) for values in found)
        result = self._trusted(found, self._row_splits)
        if found.dtype == np.bool_ and ufunc not in _PLAIN:
            result._truth = None
        return result

    def _operands(self, other: Any) -> list[Any]:
        return self._aligned((self, other))

    def _aligned(self, inputs: tuple[Any, ...]) -> list[Any]:
        """Numbers and arrays, shaped so that their result has one entry per value."""
        name, own = "the other operand", self._values
        entries = [entries_of(each, name, self._row_splits, len(own)) for each in inputs]
        ndim = max(each.ndim for each in entries if each is not None)
        operands = [
            _as_operand(given, name, device_of(own)) if values is None else _with_axes(values, ndim)
            for given, values in zip(inputs, entries, strict=True)
        ]
        shapes = [getattr(each, "shape", ()) for each in operands]
        try:
            shape = np.broadcast_shapes(*shapes)
        except ValueError:
            shape = ()
        if len(shape) != ndim or shape[0] != len(own):
            raise ValueError(
                f"{name}, of shape {shapes[-1 if inputs[0] is self else 0]}, must broadcast "
                f"against the values, of shape {own.shape}, and keep their first axis. For one "
                "entry per row, use .broadcast(per_row)."
            )
        return operands


def _as_operand(value: Any, name: str, device: str) -> Any:
    return value if isinstance(value, _SCALARS) else as_array(value, name, device)


def _with_axes(values: Array, ndim: int) -> Array:
    """New axes after the first, so that entries broadcast against entries."""
    return values.reshape(len(values), *[1] * (ndim - values.ndim), *values.shape[1:])


@on_own_device
def _apply(values: Array, ufunc: np.ufunc, operands: list[Any], in_place: bool = False) -> Any:
    with np.errstate(all="ignore"):  # a GPU does not warn either
        dtype, last = _result_dtype(ufunc, operands), operands[-1]
        if in_place:
            _require_storable(values, dtype, np.broadcast_shapes(*map(np.shape, operands)))
        if dtype.kind in "iu" and values.size:
            _require_whole_results(ufunc, last)
        if not is_cuda(values):
            return ufunc(*operands, out=values) if in_place else ufunc(*operands)
        return _on_gpu(namespace(values), ufunc, operands, dtype, values if in_place else None)


def _require_whole_results(ufunc: np.ufunc, right: Any) -> None:
    is_scalar = isinstance(right, _SCALARS)
    if ufunc in _DIVISIONS and not (right if is_scalar else all_true(right != 0)):
        raise IntegerDivisionError(
            "integer division by zero. Replace the divisor's zeros, or divide floats."
        )
    if ufunc is np.power and (right < 0 if is_scalar else any_true(right < 0)):
        raise ValueError("integers have no negative powers. Make the base or the power a float.")


def _on_gpu(
    xp: Any, ufunc: np.ufunc, operands: list[Any], dtype: np.dtype[Any], out: Array | None
) -> Any:
    if getattr(np, ufunc.__name__, None) is not ufunc or not hasattr(xp, ufunc.__name__):
        raise TypeError(f"CuPy has no ufunc {ufunc.__name__}. Use .values, or .to('cpu').")
    operands = _with_typed_scalars(ufunc, operands)
    if ufunc not in (np.floor_divide, np.remainder, np.divmod) or dtype.kind != "f":
        return getattr(xp, ufunc.__name__)(*operands, **({} if out is None else {"out": out}))
    both = _divmod_floats(xp, operands[0], operands[1], dtype)
    result = both if ufunc is np.divmod else both[ufunc is np.remainder]
    if out is not None:
        out[...] = result
    return result


def _with_typed_scalars(ufunc: np.ufunc, operands: list[Any]) -> list[Any]:
    """In the types that NumPy computes in. CuPy holds a Python int in 64 bits, even by floats."""
    kinds = [
        type(x) if type(x) in (int, float, complex) else np.result_type(x)
        for x in _stand_ins(operands)
    ]
    dtypes = ufunc.resolve_dtypes((*kinds, *[None] * ufunc.nout))
    typed = list(operands)
    for at, number in enumerate(operands):
        if isinstance(number, _SCALARS):
            dtype = dtypes[1 - at] if dtypes[at].kind == "O" else dtypes[at]
            try:
                typed[at] = dtype.type(number)
            except OverflowError:  # Only a comparison gets here with an integer out of range.
                typed[at] = np.float64(math.inf if int(number.real) > 0 else -math.inf)
    return typed


def _divmod_floats(xp: Any, left: Any, right: Any, dtype: np.dtype[Any]) -> tuple[Array, Array]:
    """Python's and NumPy's rule. CuPy floors the rounded quotient, so its 1.0 // 0.1 is 10."""
    working = np.promote_types(dtype, np.float32)
    a, b = (xp.asarray(each).astype(working, copy=False) for each in (left, right))
    rest, plain = xp.fmod(a, b), a / b
    wraps = (rest != 0) & ((rest < 0) != (b < 0))
    nearly_whole = (a - rest) / b - wraps
    whole = xp.floor(nearly_whole)
    whole += nearly_whole - whole > 0.5
    whole = xp.where(b == 0, plain, xp.copysign(whole, plain))
    rest = xp.copysign(xp.where(wraps, rest + b, rest), b)
    return whole.astype(dtype, copy=False), rest.astype(dtype, copy=False)


def _stand_ins(operands: list[Any]) -> list[Any]:
    return [x if isinstance(x, _SCALARS) else np.empty(0, x.dtype) for x in operands]


def _result_dtype(ufunc: np.ufunc, operands: list[Any]) -> np.dtype[Any]:
    """NumPy's answer for empty stand-ins, so that every device refuses the same operands."""
    stand_ins = _stand_ins(operands)
    for each in stand_ins if ufunc not in _COMPARISONS else ():
        if isinstance(each, np.ndarray) and each.dtype.kind not in "biufc":
            raise TypeError(f"arithmetic needs numbers or bools, got {each.dtype}")
    try:
        result = ufunc(*stand_ins)
    except OverflowError as error:
        raise ValueError(f"the number does not fit the values ({error}). Widen them.") from error
    return (result[0] if ufunc.nout > 1 else result).dtype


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
