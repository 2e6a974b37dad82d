"""Where arrays live, and how foreign arrays become NumPy or CuPy ones."""

import contextlib
import contextvars
import functools
import re
import reprlib
import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np

from raggedpc._basics.errors import require

Array: TypeAlias = Any
"""A NumPy array on the CPU, or a CuPy array on a GPU."""

ArrayLike: TypeAlias = Any
"""An `Array`, a DLPack producer such as a PyTorch tensor, or Python numbers and lists."""

CPU = "cpu"
_DLPACK_CUDA_DEVICES = (2, 13)  # kDLCUDA and kDLCUDAManaged
_FORK_ADVICE = (
    "CUDA cannot work in a process that was forked after CUDA was used. Start workers with the "
    "'spawn' method (for a DataLoader, multiprocessing_context='spawn'), or keep their data on "
    "the CPU."
)
_Function = TypeVar("_Function", bound=Callable[..., Any])

# Open while a GPU is current. `waits` fills and reads it.
unread_checks = contextvars.ContextVar[list[Any] | None]("raggedpc_unread_checks", default=None)


def is_cuda(array: object) -> bool:
    # Nobody holds a CuPy array without having imported CuPy.
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(array, cupy.ndarray)


def namespace(array: Array) -> Any:
    """The module, `numpy` or `cupy`, whose functions work on `array`."""
    return sys.modules["cupy"] if is_cuda(array) else np


def device_of(array: Array) -> str:
    return f"cuda:{array.device.id}" if is_cuda(array) else CPU


def on_device(device: str) -> contextlib.AbstractContextManager[Any]:
    """Make `device` current, since CuPy computes on the current GPU wherever the arrays are."""
    if device == CPU:
        return contextlib.nullcontext()
    index = int(device.removeprefix("cuda:"))
    return contextlib.nullcontext() if is_on_gpu(index) else _on_gpu(index)


def is_on_gpu(index: int) -> bool:
    """Whether an outer `on_device` has made this GPU current."""
    return unread_checks.get() is not None and sys.modules["cupy"].cuda.runtime.getDevice() == index


def on_own_device(function: _Function) -> _Function:
    """Run `function` with the device of its first argument, an array or a batch, made current."""

    @functools.wraps(function)
    def wrapper(owner: Any, /, *args: Any, **kwargs: Any) -> Any:
        device = owner.device if isinstance(getattr(owner, "device", 0), str) else device_of(owner)
        if device == CPU:
            return function(owner, *args, **kwargs)
        with on_device(device):
            return function(owner, *args, **kwargs)

    return cast(_Function, wrapper)


def parse_device(device: object) -> str:
    """The canonical name, "cpu" or "cuda:N", of a string or a `torch.device`."""
    name = str(device)
    if name == CPU:
        return name
    if not re.fullmatch(r"cuda(:\d+)?", name):
        raise ValueError(f'device must be "cpu", "cuda" or "cuda:N", got {device!r}')
    runtime = _cupy().cuda.runtime
    try:
        available, current = runtime.getDeviceCount(), runtime.getDevice()
    except RuntimeError as error:
        raise _unusable(name, error) from error
    index = current if name == "cuda" else int(name.removeprefix("cuda:"))
    if index >= available:
        raise ValueError(f"device {name!r} does not exist: this machine has {available} GPU(s)")
    return f"cuda:{index}"


def to_host(array: Array) -> Array:
    """`array` as a NumPy array. On a GPU this waits for the device."""
    if not is_cuda(array):
        return array
    with on_device(device_of(array)):
        # For a strided array, `get` enters a stream's block, whose end undoes `Stream.use`.
        return (array if array.flags.c_contiguous else array.copy(order="C")).get()


def to_device(array: Array, device: str) -> Array:
    """`array` on the canonically named `device`, copied only if it is elsewhere."""
    if device_of(array) == device:
        return array
    host = to_host(array)
    if device == CPU:
        return host
    if host.dtype.kind not in "biufc":
        raise TypeError(f"a GPU holds only numbers and bools, not {host.dtype}")
    with on_device(device):
        return _cupy().asarray(host)


def is_array(value: object) -> bool:
    """Whether `value` lives on a device, unlike Python numbers and lists."""
    return hasattr(value, "__dlpack__") or is_cuda(value)


def as_array(
    value: ArrayLike, name: str, device: str | None = None, *, if_ragged: str = ""
) -> Array:
    """`value` as a C-contiguous array in native byte order, without a copy where possible.

    With `device`, numbers and lists are put there, and arrays that live elsewhere are refused.
    `if_ragged` is the advice for lists of different lengths.
    """
    array = _unwrap(value, name, if_ragged)
    if array.dtype.kind == "O":
        objects = "Python objects. Cast them, as with .astype(float) or .astype(str)."
        found = objects if array.ndim else reprlib.repr(value)
        raise TypeError(f"{name} must be an array of numbers, got {found}")
    if array.dtype.kind == "V" and array.dtype.name == "bfloat16":  # the type of ml_dtypes
        with on_device(device_of(array)):
            array = array.astype(np.float32)
    if not is_cuda(array):
        array = _tidy_host_array(array)
    elif not array.flags.c_contiguous:
        with on_device(device_of(array)):
            array = array.copy(order="C")
    if device is None:
        return array
    if is_array(value) and (array.ndim > 0 or is_cuda(array)):
        require_device(device_of(array), device, name)
    return to_device(array, device)


def require_device(found: str, wanted: str, name: str) -> None:
    if found != wanted:
        raise ValueError(
            f"{name} is on {found}, but the data it goes with is on {wanted}. "
            "Nothing moves by itself: put both on one device, as with .to(device)."
        )


def lost_gradient(name: str) -> ValueError:
    return ValueError(
        f"{name} requires a gradient, which would be lost here. Pass it with .detach(), and "
        "use the functions of raggedpc.torch for the steps that need gradients."
    )


@contextlib.contextmanager
def _on_gpu(index: int) -> Iterator[None]:
    """All work on a GPU starts here, so this is the first call to fail in a forked process."""
    device = _cupy().cuda.Device(index)
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(device)
        except RuntimeError as error:
            raise _unusable(f"cuda:{index}", error) from error
        if unread_checks.get() is None:
            stack.callback(unread_checks.reset, unread_checks.set([]))
        yield


def _unusable(device: str, error: RuntimeError) -> RuntimeError:
    is_forked = "cudaErrorInitializationError" in str(error)
    advice = _FORK_ADVICE if is_forked else "CUDA needs an NVIDIA GPU with its driver."
    return RuntimeError(
        f"device {device!r} is not usable ({error}). {advice} Run `raggedpc doctor`."
    )


def _cupy() -> Any:
    try:
        return require("cupy", "cuda13")
    except ImportError as error:
        raise ImportError(f'{error} (or "raggedpc[cuda12]" for a CUDA 12 driver)') from error


def _unwrap(value: ArrayLike, name: str, if_ragged: str) -> Array:
    if type(value) is np.ndarray or is_cuda(value):
        return value
    if isinstance(value, np.ndarray):
        if np.ma.is_masked(value):
            raise ValueError(f"{name} has masked entries; fill them or drop their rows first")
        return np.asarray(value)
    if hasattr(value, "__dlpack__") and not hasattr(value, "null_count"):  # Arrow bools lack it
        return _from_dlpack(value, name)
    try:
        return np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        advice = if_ragged if isinstance(value, list | tuple) else ""
        raise ValueError(f"{name} must be one rectangular array ({error}).{advice}") from error


def _from_dlpack(value: Any, name: str) -> Array:
    if getattr(value, "requires_grad", False):
        torch = sys.modules.get("torch")
        if torch is None or torch.is_grad_enabled():
            raise lost_gradient(name)
        value = value.detach()
    if str(getattr(value, "dtype", "")) == "torch.bfloat16":
        value = value.float()  # NumPy and CuPy lack the type by themselves; widening is exact
    if value.__dlpack_device__()[0] not in _DLPACK_CUDA_DEVICES:
        return np.asarray(value) if hasattr(value, "__array__") else np.from_dlpack(value)
    with on_device(f"cuda:{value.__dlpack_device__()[1]}"):
        return _cupy().from_dlpack(value)


def _tidy_host_array(array: Array) -> Array:
    flags = array.flags
    if flags.c_contiguous and flags.aligned and array.dtype.isnative:
        return array
    return np.array(array, dtype=array.dtype.newbyteorder("="), order="C")
