"""Calls that make device arrays, or move data to and from the host."""

import numpy as np

from . import streams
from .array import DLPACK_CUDA, device_dtype, ndarray, run, wrap


def empty(shape, dtype=float):
    return ndarray(shape, dtype)


def full(shape, fill_value, dtype=None):
    if dtype is None:
        dtype = (fill_value if isinstance(fill_value, ndarray) else np.array(fill_value)).dtype
    filled = ndarray(shape, dtype)
    filled.fill(fill_value)
    return filled


def zeros(shape, dtype=float):
    return full(shape, 0, np.dtype(dtype))


def ones(shape, dtype=float):
    return full(shape, 1, np.dtype(dtype))


def empty_like(prototype, dtype=None, *, shape=None):
    if not isinstance(prototype, ndarray):
        raise TypeError(f"Unsupported type {type(prototype)} as a prototype")
    dtype = prototype.dtype if dtype is None else dtype
    if shape is None and not prototype.flags.c_contiguous:  # The order of the axes is kept.
        return prototype.astype(dtype)
    return ndarray(prototype.shape if shape is None else shape, dtype)


def full_like(a, fill_value, dtype=None, *, shape=None):
    filled = empty_like(a, dtype, shape=shape)
    filled.fill(fill_value)
    return filled


def zeros_like(a, dtype=None, *, shape=None):
    return full_like(a, 0, dtype, shape=shape)


def ones_like(a, dtype=None, *, shape=None):
    return full_like(a, 1, dtype, shape=shape)


def arange(start, stop=None, step=1, dtype=None):
    if any(isinstance(bound, ndarray) for bound in (start, stop, step)):
        raise TypeError("arange takes host numbers: call int() on a device scalar")
    return run(np.arange, start, stop, step, dtype=dtype)


def linspace(start, stop, num=50, endpoint=True, *, dtype=None):
    return run(np.linspace, start, stop, num, endpoint, dtype=dtype)


def eye(N, M=None, k=0, dtype=float):
    return run(np.eye, N, M, k, dtype)


def identity(n, dtype=float):
    return eye(n, dtype=dtype)


def array(obj, dtype=None, copy=True, order="K", *, ndmin=0):
    if not isinstance(obj, ndarray) and hasattr(obj, "__cuda_array_interface__"):
        obj = _from_interface(obj.__cuda_array_interface__)
    if isinstance(obj, ndarray):
        if obj.device.id != streams.current_device():
            obj = obj.copy()
        return run(np.array, obj, dtype, copy=copy or None, order=order, ndmin=ndmin)
    if isinstance(obj, (list, tuple)) and obj and all(isinstance(x, ndarray) for x in obj):
        return run(np.array, obj, dtype, ndmin=ndmin)
    host = np.array(obj, dtype, order=order or "K", ndmin=ndmin)
    host = host.astype(device_dtype(host.dtype.newbyteorder("=")), copy=False)
    return run(lambda: host)


def asarray(a, dtype=None, order=None, *, copy=None):
    return array(a, dtype, bool(copy), order or "K")


def asanyarray(a, dtype=None, order=None):
    return asarray(a, dtype, order)


def ascontiguousarray(a, dtype=None):
    if not isinstance(a, ndarray):
        raise TypeError(f"Argument 'a' has incorrect type (expected cupy.ndarray, got {type(a)})")
    return run(np.ascontiguousarray, a, dtype)


def copy(a, order="K"):
    return ndarray.copy(a, order)


def asnumpy(a, stream=None, order="C"):
    return a.get(stream, order) if isinstance(a, ndarray) else np.asarray(a, order=order)


def from_dlpack(array, *, copy=None):
    device_type, device = array.__dlpack_device__()
    if device_type != DLPACK_CUDA:
        raise BufferError("CuPy takes DLPack arrays from CUDA devices only")
    with streams.Device(device):
        shared = array.__dlpack__(stream=streams.get_current_stream().ptr or 1).array
    return shared.copy() if copy else wrap(shared._values, shared._memory)


def _from_interface(interface):
    if interface["stream"] is not None:
        streams.stream_with_handle(interface["stream"]).synchronize()
    return interface.array


CREATION = (
    *(empty, full, zeros, ones, empty_like, full_like, zeros_like, ones_like, arange, linspace),
    *(eye, identity, array, asarray, asanyarray, ascontiguousarray, copy, asnumpy, from_dlpack),
)
