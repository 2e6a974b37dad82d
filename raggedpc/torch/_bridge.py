"""Running functions of arrays on tensors: shared memory and one stream."""

import contextlib
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from raggedpc._basics.devices import (
    CPU,
    Array,
    ArrayLike,
    as_array,
    device_of,
    is_cuda,
    on_device,
    require_device,
)
from raggedpc._basics.untraced import untraced


def as_tensor(array: ArrayLike) -> torch.Tensor:
    """A tensor over the memory of a NumPy or CuPy array. A tensor is returned as it is.

    On a GPU, PyTorch's current stream waits for CuPy's, and CuPy reuses the memory only after that
    stream's work on it. Only what PyTorch cannot describe is copied: negative strides and foreign
    byte order.

    Examples
    --------
    >>> import raggedpc.torch
    >>> pc = raggedpc.RaggedPointCloud([[1, 2, 3]])
    >>> raggedpc.torch.as_tensor(pc.points)
    tensor([[1., 2., 3.]], dtype=torch.float64)
    """
    if isinstance(array, torch.Tensor):
        return array
    if torch.compiler.is_dynamo_compiling() and isinstance(array, np.ndarray):
        return torch.from_numpy(array)  # The compiler holds it as a tensor already.
    return shared_tensor(array)


@untraced
def shared_tensor(array: ArrayLike) -> torch.Tensor:
    if not _is_shareable(array):
        array = as_array(array, "array")
    if not _is_shareable(array):  # an axis of length 1 is contiguous with any stride
        with on_device(device_of(array)):
            array = array.copy()
    if not is_cuda(array):
        return torch.from_numpy(array)
    with on_device(device_of(array)):
        return torch.from_dlpack(_lent_to_current_stream(array))


def require_tensor(value: Any, name: str, device: object = None) -> None:
    if not isinstance(value, torch.Tensor):
        raise TypeError(
            f"{name} must be a torch.Tensor, got {type(value).__name__}. "
            "raggedpc.torch.as_tensor makes one from an array."
        )
    if value.device.type not in (CPU, "cuda"):
        raise ValueError(f"{name} must be on the CPU or a CUDA device, got {value.device}")
    if device is not None:
        require_device(str(value.device), str(device), name)


def to_array(tensor: torch.Tensor) -> Array:
    """The tensor's data, off the graph. Call it within `on_current_stream`."""
    return as_array(tensor.detach().resolve_conj().resolve_neg(), "the tensor")


@contextlib.contextmanager
def on_current_stream(device: str) -> Iterator[None]:
    """Make PyTorch's current stream CuPy's too, in order with CuPy's own work before and after."""
    if device == CPU:
        yield
        return
    # PyTorch exports tensors of its current device only.
    with on_device(device), torch.cuda.device(device):
        import cupy

        before, borrowed = cupy.cuda.get_current_stream(), torch.cuda.current_stream()
        if before.ptr == borrowed.cuda_stream:
            yield
            return
        stream = _as_cupy_stream(cupy.cuda, borrowed)
        stream.wait_event(before.record())
        try:
            with stream:
                yield
        finally:
            # Otherwise CuPy's pool could hand out again what the borrowed stream still reads.
            before.wait_event(stream.record())
            before.use()  # The end of a block forgets a stream that was set with `use`.


def _lent_to_current_stream(array: Array) -> Array:
    """A view for a tensor to own. CuPy's pool would reuse dropped memory at once, on its stream."""
    import cupy

    own, borrowed = cupy.cuda.get_current_stream(), torch.cuda.current_stream(array.device.id)
    if own.ptr == borrowed.cuda_stream:
        return array
    view = array.view()
    stream = _as_cupy_stream(cupy.cuda, borrowed)
    weakref.finalize(view, _take_back, array, own, stream).atexit = False
    return view


def _take_back(array: Array, own: Any, borrowed: Any) -> None:
    """Holding `array` keeps its memory out of the pool until the streams are in order."""
    with on_device(device_of(array)):
        own.wait_event(borrowed.record())


def _is_shareable(array: Any) -> bool:
    if not (type(array) is np.ndarray or is_cuda(array)):
        return False
    whole_steps = all(step >= 0 and step % array.itemsize == 0 for step in array.strides)
    return whole_steps and array.dtype.isnative


def _as_cupy_stream(cuda: Any, stream: Any) -> Any:
    if stream.cuda_stream == 0:
        return cuda.Stream.null
    if hasattr(cuda.Stream, "from_external") and hasattr(stream, "__cuda_stream__"):
        return cuda.Stream.from_external(stream)
    return cuda.ExternalStream(stream.cuda_stream)  # before the CUDA stream protocol
