"""The stand-in for ``cupy.RawModule``, which checks each argument against the C++ signature."""

import ctypes
import functools
import os
import sys
import threading

import numpy as np

from raggedpc._backends.cuda.launcher import NULL_POINTER

from . import build, state, streams
from .array import enqueue, ndarray

_WORD_BYTES = 8
_MAX_BLOCK_SIZE = 1024

# Each (source, instantiation) that was launched, for those who ask which kernels a test reaches.
launched = set()

# The scheduler's state is global, and ctypes releases the GIL.
_lock = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


class KernelError(RuntimeError):
    """A kernel did what is undefined on a GPU."""


# These three mirror the structs of the same names in cpp/export.h and cpp/runtime.h.
class _Parameter(ctypes.Structure):
    _fields_ = (
        ("kind", ctypes.c_char),
        ("is_pointer", ctypes.c_bool),
        ("is_const", ctypes.c_bool),
        ("size", ctypes.c_int),
        ("alignment", ctypes.c_int),
    )


class _Export(ctypes.Structure):
    _fields_ = (
        ("body", ctypes.c_void_p),
        ("shared_begin", ctypes.c_void_p),
        ("shared_end", ctypes.c_void_p),
        ("parameters", ctypes.POINTER(_Parameter)),
        ("num_parameters", ctypes.c_int),
    )


class _Launch(ctypes.Structure):
    _fields_ = (
        ("body", ctypes.c_void_p),
        ("arguments", ctypes.c_char_p),
        ("shared_begin", ctypes.c_void_p),
        ("shared_end", ctypes.c_void_p),
        ("num_blocks", ctypes.c_uint),
        ("block_size", ctypes.c_uint),
        ("order", ctypes.c_uint),
        ("work", ctypes.c_uint64),
        ("max_thread_work", ctypes.c_uint64),
    )


class RawModule:
    def __init__(self, *, code, options=(), name_expressions=()):
        self.code = code
        self.name_expressions = tuple(name_expressions)

    def get_function(self, name):
        if name not in self.name_expressions:
            raise ValueError(f"{name} is not among the module's name_expressions")
        return RawKernel(self.code, name)


class RawKernel:
    def __init__(self, code, name):
        self.code = code
        self.name = name
        self._device = streams.current_device()

    def __call__(self, grid, block, args):
        (num_blocks,), (block_size,) = grid, block
        if not 0 < block_size <= _MAX_BLOCK_SIZE or not 0 <= num_blocks < 2**31:
            raise KernelError(f"{self.name}: cannot launch {grid} blocks of {block} threads")
        if self._device != streams.current_device():
            raise KernelError(f"{self.name} was loaded on another device than the current one")
        export, parameters = _load(self.code, self.name, state.emulator.counts_work)
        if len(args) != len(parameters):
            raise TypeError(f"{self.name} takes {len(parameters)} arguments, not {len(args)}")
        words = b"".join(map(self._pack, range(len(args)), parameters, args))
        mark = enqueue([value for value in args if isinstance(value, ndarray)])

        # As in CuPy, a grid of no blocks runs as one.
        launch = _Launch(export.body, words, export.shared_begin, export.shared_end)
        launch.num_blocks, launch.block_size = max(1, num_blocks), block_size
        launched.add((self.code, self.name))
        self._run(launch)

        for position, (parameter, value) in enumerate(zip(parameters, args, strict=True)):
            if isinstance(value, ndarray) and not parameter.is_const:
                value._memory.last_write = mark
                if not value._memory.guards_are_intact():
                    raise KernelError(f"{self.name} wrote outside argument {position}")

    def _run(self, launch):
        run_launch = build.scheduler().run_launch
        run_launch.restype = ctypes.c_char_p
        with _lock:
            launch.order = state.emulator.next_order()
            failure = run_launch(ctypes.byref(launch))
            threads = launch.num_blocks * launch.block_size
            state.emulator.record_kernel(self.name, threads, launch.work, launch.max_thread_work)
        if failure:
            raise KernelError(f"{self.name}: {failure.decode()}")

    def _pack(self, position, parameter, value):
        """Return the bytes that CuPy would pass, if they are what the kernel expects."""
        kind = parameter.kind.decode()
        if value is NULL_POINTER:  # None itself is refused, since CuPy 13 passes it wrongly.
            if parameter.is_pointer:
                return bytes(_WORD_BYTES)
            value = None
        if isinstance(value, (bool, int, float)):
            value = np.array(value)[()]
        matches = isinstance(value, ndarray if parameter.is_pointer else np.generic) and (
            (value.dtype.kind, value.dtype.itemsize) == (kind, parameter.size)
            or (kind == "V" and parameter.is_pointer)
        )
        if not matches:
            expected = "a struct" if kind == "V" else np.dtype(f"{kind}{parameter.size}").name
            raise TypeError(
                f"argument {position} of {self.name} must be "
                f"{'a device array of ' if parameter.is_pointer else ''}{expected}, "
                f"not {_describe(value)}"
            )
        if not parameter.is_pointer:
            return value.tobytes().ljust(_WORD_BYTES, b"\0")
        address = value.data.ptr
        if not value.flags.c_contiguous or address % parameter.alignment:
            raise KernelError(f"argument {position} of {self.name} is strided or misaligned")
        return address.to_bytes(_WORD_BYTES, sys.byteorder)


def _describe(value):
    if isinstance(value, (ndarray, np.ndarray)):
        return f"a {'device' if isinstance(value, ndarray) else 'host'} array of {value.dtype}"
    return type(value).__name__


@functools.cache
def _load(code, name, count_work):
    export = _Export.in_dll(build.kernel_library(code, name, count_work), "exported_kernel")
    return export, export.parameters[: export.num_parameters]
