"""NumPy in the place of the Thrust and CUB routines that CuPy ships as machine code, without PTX.

Each counts as one call, though it is several kernels on a GPU.
"""

import ctypes
import math

import numpy as np


def replace(cupy, device):
    from cupy.cuda import cub, thrust

    reductions = {
        cub.CUPY_CUB_SUM: np.sum,
        cub.CUPY_CUB_PROD: np.prod,
        cub.CUPY_CUB_MIN: np.min,
        cub.CUPY_CUB_MAX: np.max,
        cub.CUPY_CUB_ARGMIN: np.argmin,
        cub.CUPY_CUB_ARGMAX: np.argmax,
    }
    scans = {cub.CUPY_CUB_CUMSUM: np.cumsum, cub.CUPY_CUB_CUMPROD: np.cumprod}

    def sort(dtype, values, _segments, shape):
        device.record_call(f"sort of {np.dtype(dtype)}")
        _at(values, shape, dtype).sort(kind="stable")

    def argsort(dtype, order, values, _segments, shape):
        device.record_call(f"argsort of {np.dtype(dtype)}")
        keys = _at(values, shape, dtype)
        _at(order, shape, np.int64)[...] = keys.argsort(kind="stable")
        keys.sort(kind="stable")  # As Thrust does.

    def lexsort(dtype, order, keys, num_keys, count):
        device.record_call(f"lexsort of {np.dtype(dtype)}")
        _at(order, [count], np.int64)[...] = np.lexsort(_at(keys, [num_keys, count], dtype))

    def scan(array, operation):
        if array.size:
            device.record_call(f"scan of {array.dtype}")
            with np.errstate(all="ignore"):
                scans[operation](_view(array), dtype=array.dtype, out=_view(array))
        return array

    def reduce(array, operation, axes, kept_axes, out=None, keepdims=False, _segment_size=0):
        function = reductions[operation]
        device.record_call(f"{function.__name__} of {array.dtype}")
        with np.errstate(all="ignore"):
            values = function(_view(array), tuple(axes) if kept_axes else None, keepdims=keepdims)
        result = cupy.empty(values.shape, values.dtype)
        _view(result)[...] = values
        if out is None:
            return result
        out[...] = result
        return out

    thrust.sort, thrust.argsort, thrust.lexsort = sort, argsort, lexsort
    cub.device_scan, cub.device_reduce, cub.device_segmented_reduce = scan, reduce, reduce


def _at(address, shape, dtype, order="C"):
    memory = ctypes.c_char * (math.prod(shape) * np.dtype(dtype).itemsize)
    return np.ndarray(shape, dtype, memory.from_address(address), order=order)


def _view(array):
    return _at(array.data.ptr, array.shape, array.dtype, "C" if array.flags.c_contiguous else "F")
