"""Checks of users' arguments. Each names the argument, what it was and what would work."""

import cmath
import contextlib
import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from raggedpc._basics.devices import (
    CPU,
    Array,
    ArrayLike,
    as_array,
    device_of,
    is_array,
    namespace,
    on_device,
    on_own_device,
    to_device,
)
from raggedpc._basics.errors import OutOfRangeError
from raggedpc._basics.masks import all_true, any_true

MAX_INT32 = 2**31 - 1


def as_choice(value: object, name: str, choices: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")
    return value


def as_flag(value: object, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def as_integer(value: Any, name: str, *, minimum: int | None = 0) -> int:
    value = _python_scalar(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    if minimum is not None and int(value) < minimum:
        raise ValueError(f"{name} must be at least {minimum}, got {value}")
    return int(value)


def as_number(value: Any, name: str, *, sign: str = "any") -> float:
    """A finite number. `sign` is "any", "non-negative" or "positive"."""
    value = _python_scalar(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    try:
        number = float(value)
    except OverflowError:
        number = math.inf
    if not (math.isfinite(number) and _has_sign(number, sign)):
        raise ValueError(f"{name} must be {_describe(sign)}, got {value}")
    return number


def as_fill(value: Any, dtype: np.dtype[Any], name: str = "fill") -> Any:
    """A number as `dtype`, which may round it only as floats do, and not to infinity."""
    value = _python_scalar(value)
    if not isinstance(value, numbers.Complex if dtype.kind == "c" else numbers.Real):
        raise TypeError(f"{name} must be a number that {dtype} can hold, got {value!r}")
    with contextlib.suppress(OverflowError), np.errstate(all="ignore"):
        stored = np.asarray(value).astype(dtype)[()]
        if _holds(stored, value, dtype):
            return stored
    raise ValueError(f"{name} {value!r} does not fit the values' dtype, {dtype}")


def as_numbers(value: ArrayLike, name: str, device: str, *, sign: str = "any") -> Array:
    """Finite float64 numbers of any shape, on `device`. `sign` is as for `as_number`."""
    # Python numbers and lists are checked before they move, which spares a wait for the GPU.
    array = as_array(value, name, device if is_array(value) else None)
    if array.dtype.kind not in "iuf":
        shown = repr(value) if array.ndim == 0 else f"an array of {array.dtype}"
        raise TypeError(f"{name} must be numbers, got {shown}")
    with on_device(device_of(array)):
        xp = namespace(array)
        array = array.astype(np.float64, copy=False)
        good = xp.isfinite(array) & _has_sign(array, sign)
        if not all_true(good):
            position = int(xp.argmin(good.reshape(-1)))
            where = f" at position {position}" if array.ndim else ""
            found = float(array.reshape(-1)[position])
            raise ValueError(f"{name} must be {_describe(sign)}, got {found}{where}")
    return to_device(array, device)


def as_one_or_each(
    value: ArrayLike, name: str, count: int, each: str, device: str, *, sign: str = "any"
) -> Array:
    """One float64 as shape (1,), or one for `each` ("cloud", "query") as shape (count,)."""
    array = as_numbers(value, name, device, sign=sign)
    if array.shape not in ((), (count,)):
        raise ValueError(
            f"{name} must be one number or one per {each}, shape ({count},), "
            f"got shape {array.shape}"
        )
    return array.reshape(-1)


def as_triples(
    value: ArrayLike, name: str, num_clouds: int, device: str, *, sign: str = "any"
) -> Array:
    """A number, a triple or a triple per cloud, as contiguous float64 of shape (num_clouds, 3)."""
    # Host numbers are spread before they move, which spares a launch.
    source = device if is_array(value) else CPU
    array = as_numbers(value, name, source, sign=sign)
    if array.shape not in ((), (3,), (num_clouds, 3)):
        raise ValueError(
            f"{name} must be a number, a triple or one triple per cloud, shape "
            f"({num_clouds}, 3), got shape {array.shape}"
        )
    with on_device(source):
        triples = namespace(array).empty((num_clouds, 3), np.float64)
        triples[...] = array
    return to_device(triples, device)


def as_integers(value: ArrayLike, name: str, device: str | None = None) -> Array:
    """Integers of any shape as int64. An empty list will do, although NumPy makes it float."""
    array = as_array(value, name, device)
    if array.dtype.kind not in "iu" and array.size:
        raise TypeError(f"{name} must be integers, got {array.dtype}")
    with on_device(device_of(array)):
        if array.dtype == np.uint64 and array.size and int(array.max()) >= 2**63:
            raise OutOfRangeError(f"{name} must fit int64, got {int(array.max())}")
        return array.astype(np.int64, copy=False)


def require_flat(array: Array, name: str) -> None:
    if array.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional, got shape {array.shape}")


def require_rows(array: Array, name: str, count: int, each: str) -> None:
    if array.ndim == 0 or len(array) != count:
        raise ValueError(
            f"{name} must have one row per {each}, shape ({count}, ...), got shape {array.shape}"
        )


@on_own_device
def require_in_range(indices: Array, name: str, stop: int, *, start: int = 0) -> None:
    """Refuse indices outside [start, stop), which CuPy would wrap without a word."""
    outside = ((indices < start) | (indices >= stop)).reshape(-1)
    if any_true(outside):
        found = int(indices.reshape(-1)[int(namespace(indices).argmax(outside))])
        raise OutOfRangeError(
            f"{name} holds {found}, which is out of range: it must be at least {start} and "
            f"below {stop}"
        )


def as_index_dtype(index_dtype: Any) -> np.dtype[Any]:
    """int32 or int64, from a name or from a NumPy or PyTorch type."""
    for dtype in (np.int64, np.int32):
        if index_dtype is dtype or str(index_dtype).removeprefix("torch.") == dtype.__name__:
            return np.dtype(dtype)
    raise ValueError(f'index_dtype must be "int32" or "int64", got {index_dtype!r}')


def require_searchable(num_points: int, name: str = "the batch") -> None:
    """Kernels number points in 32 bits, which halves their memory traffic. Pairs use 64."""
    if num_points > MAX_INT32:
        raise ValueError(
            f"{name} has {num_points:,} points, and this operation takes at most {MAX_INT32:,}. "
            "Split it, or work in tiles with raggedpc.distributed."
        )


def _python_scalar(value: Any) -> Any:
    return value.item() if getattr(value, "shape", None) == () else value


def _holds(stored: Any, value: Any, dtype: np.dtype[Any]) -> bool:
    if dtype.kind in "fc":
        return bool(np.isfinite(stored)) == cmath.isfinite(value)
    if dtype.kind in "SU":
        return len(stored) == len(str(value))
    return dtype.kind not in "biu" or stored.item() == value


def _has_sign(value: Any, sign: str) -> Any:
    return True if sign == "any" else value > 0 if sign == "positive" else value >= 0


def _describe(sign: str) -> str:
    return {"any": "finite", "non-negative": "finite and >= 0", "positive": "finite and > 0"}[sign]
