"""Assembles the modules that take CuPy's place."""

import importlib.machinery
import types

import numpy as np

from . import memory, streams
from .array import calls, ndarray
from .build import CompileError
from .creation import CREATION
from .kernels import RawModule
from .routines import ROUTINES, UFUNCS, Routine, Ufunc

# CuPy exports these from NumPy, or has twins that never touch the device.
_FROM_NUMPY = """
    bool bool_ int8 int16 int32 int64 intc intp int_ longlong uint8 uint16 uint32 uint64 uintp
    ulonglong float16 float32 float64 double complex64 complex128 generic number integer
    signedinteger unsignedinteger inexact floating complexfloating dtype finfo iinfo issubdtype
    isdtype promote_types broadcast_shapes isscalar e pi inf nan newaxis
"""


class _Module(types.ModuleType):
    def __init__(self, name, **members):
        super().__init__(name, "Part of the emulator's stand-in for CuPy.")
        self.__spec__ = importlib.machinery.ModuleSpec(name, None, is_package=True)
        self.__path__ = []
        vars(self).update(members)

    def __getattr__(self, name):
        raise AttributeError(f"{self.__name__}.{name} is not on the emulator's allow-list")


class MemoryPool:
    """A pool that keeps nothing back."""

    def used_bytes(self):
        return memory.used_bytes[streams.current_device()]

    total_bytes = used_bytes

    def free_bytes(self):
        return 0

    def get_limit(self):
        return 0

    def free_all_blocks(self):
        pass


class CUDADriverError(RuntimeError):
    pass


def _on_dtypes(function):
    def call(*arguments, **keywords):
        return function(*(x.dtype if isinstance(x, ndarray) else x for x in arguments), **keywords)

    return call


def _get_array_module(*arrays):
    return _cupy if any(isinstance(array, ndarray) for array in arrays) else np


def _device_properties(device):
    return {
        "name": b"emulator on the host (not a GPU)",
        "major": 7,
        "minor": 5,
        "multiProcessorCount": streams.Device(device).attributes["MultiProcessorCount"],
        "totalGlobalMem": streams.Device(device).mem_info[1],
    }


calls.update({name: Ufunc(name) for name in UFUNCS})
calls.update({name: Routine(name) for name in ROUTINES})
calls.update({function.__name__: function for function in CREATION})
calls.update(result_type=_on_dtypes(np.result_type), can_cast=_on_dtypes(np.can_cast))

_runtime = _Module(
    "cupy.cuda.runtime",
    CUDARuntimeError=streams.CUDARuntimeError,
    is_hip=False,
    getDevice=streams.current_device,
    setDevice=streams.set_device,
    getDeviceCount=lambda: memory.NUM_DEVICES,
    getDeviceProperties=_device_properties,
    deviceSynchronize=lambda: streams.Device().synchronize(),
    memGetInfo=lambda: streams.Device().mem_info,
    driverGetVersion=lambda: 0,
    runtimeGetVersion=lambda: 0,
)
_memory = _Module("cupy.cuda.memory", OutOfMemoryError=memory.OutOfMemoryError)
_driver = _Module("cupy.cuda.driver", CUDADriverError=CUDADriverError)
_compiler = _Module("cupy.cuda.compiler", CompileException=CompileError)
_nvrtc = _Module("cupy.cuda.nvrtc", getVersion=lambda: (0, 0))
_cuda = _Module(
    "cupy.cuda",
    runtime=_runtime,
    memory=_memory,
    driver=_driver,
    compiler=_compiler,
    nvrtc=_nvrtc,
    Device=streams.Device,
    Stream=streams.Stream,
    ExternalStream=streams.external_stream,
    Event=streams.Event,
    get_elapsed_time=streams.get_elapsed_time,
    get_current_stream=streams.get_current_stream,
    get_device_id=streams.current_device,
    is_available=lambda: True,
)
_cupy = _Module(
    "cupy",
    __version__="14.2.0+emulated",
    cuda=_cuda,
    ndarray=ndarray,
    ufunc=Ufunc,
    RawModule=RawModule,
    is_available=lambda: True,
    get_array_module=_get_array_module,
    get_default_memory_pool=MemoryPool,
    **{name: getattr(np, name) for name in _FROM_NUMPY.split()},
    **calls,
)

MODULES = {module.__name__: module for module in (_cupy, _cuda, _runtime, _memory, _compiler)}
