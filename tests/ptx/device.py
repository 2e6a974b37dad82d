"""The one device that CuPy finds: its runtime and its driver, on the host's memory."""

import contextlib
import ctypes
import dataclasses
import functools
import itertools
import os
import zlib

import numpy as np

from tests.emulator import KernelError
from tests.emulator.memory import POISON

from .kernels import HostKernel
from .parse import Module

NAME = "the host (not a GPU)"
MEMORY_BYTES = 4 << 30
_ALIGNMENT = 512
_MAX_BLOCK_SIZE = 1024
# An H100's, each after its number in cudaDeviceAttr.
_ATTRIBUTES = {
    "maxThreadsPerBlock": (1, _MAX_BLOCK_SIZE),
    "sharedMemPerBlock": (8, 48 << 10),
    "warpSize": (10, 32),
    "multiProcessorCount": (16, 132),
    "maxThreadsPerMultiProcessor": (39, 2048),
    "major": (75, 9),
    "minor": (76, 0),
}
_OUT_OF_MEMORY, _NOT_INITIALIZED = 2, 3  # Of cudaError_t.
_COPIES = {1: "copy to the device", 3: "copy on the device", 4: "copy on the device"}
_TO_HOST = 2


@dataclasses.dataclass
class Cost:
    """What a stretch of code asked of the device, as the real CuPy issued it."""

    # Kernels, sorts, scans, fills, and copies other than to the host: (name, warp instructions).
    log: list = dataclasses.field(default_factory=list)
    waits: int = 0
    kernels: set = dataclasses.field(default_factory=set)  # Ours, as "knn<float, i32>".
    # CuPy's own. It compiles several under one name, so each comes with a digest of its PTX.
    cupy_kernels: set = dataclasses.field(default_factory=set)
    barriers: set = dataclasses.field(default_factory=set)  # The sites of those that were reached.
    compiled: list = dataclasses.field(default_factory=list)  # What a cold cache would compile.

    @property
    def calls(self):
        return len(self.log)

    @property
    def warp_instructions(self):
        """Of our kernels' PTX: for each warp, those of its busiest lane."""
        return sum(instructions for _, instructions in self.log)


class Device:
    def __init__(self):
        self.removed_barriers = set()  # Sites.
        self.instantiations = {}  # By symbol.
        self._costs = []
        self._process = os.getpid()
        self._allocations = {}
        self._handles = itertools.count(0x100)
        self._objects = {}
        self._test, self._launches = None, itertools.count()

    @contextlib.contextmanager
    def measure(self):
        """Yield the `Cost` of the block."""
        self._costs.append(Cost())
        try:
            yield self._costs[-1]
        finally:
            self._costs.pop()

    def record_call(self, name, warp_instructions=0):
        for cost in self._costs:
            cost.log.append((name, warp_instructions))

    def record_compile(self, names):
        for cost in self._costs:
            cost.compiled += names

    def runtime_functions(self, runtime):
        """What replaces the functions of CuPy's `runtime`. Work is done at once, on any stream."""
        self._error = runtime.CUDARuntimeError
        attributes = dict(_ATTRIBUTES.values())
        return {
            "getDevice": self._current_device,
            "setDevice": self._set_device,
            "getDeviceCount": lambda: 1,
            "getDeviceProperties": lambda _: _properties(),
            "deviceGetAttribute": lambda attribute, _: attributes.get(attribute, 0),
            "driverGetVersion": lambda: 13000,
            "memGetInfo": self._memory_info,
            "pointerGetMemoryType": lambda _: 0,  # Asked of host arrays: none is pinned.
            "streamQuery": lambda _: 0,
            "eventQuery": lambda _: 0,
            "streamIsCapturing": lambda _: 0,
            "streamGetFlags": lambda _: 0,
            "eventElapsedTime": lambda *_: float("nan"),  # The host has no GPU's time to give.
            **dict.fromkeys(("malloc", "hostAlloc"), self._allocate),
            **dict.fromkeys(("free", "freeHost"), self._allocations.pop),
            **dict.fromkeys(("memset", "memsetAsync"), self._fill),
            "memcpy": self._copy_and_wait,
            "memcpyAsync": self._copy,
            **dict.fromkeys(
                ("deviceSynchronize", "streamSynchronize", "eventSynchronize"), self._wait
            ),
            **dict.fromkeys(
                ("streamCreate", "streamCreateWithFlags", "streamCreateWithPriority"), self._handle
            ),
            **dict.fromkeys(("eventCreate", "eventCreateWithFlags"), self._handle),
            **dict.fromkeys(("streamDestroy", "streamWaitEvent", "_ensure_context"), _nothing),
            **dict.fromkeys(("eventDestroy", "eventRecord"), _nothing),
        }

    def driver_functions(self):
        return {
            "ctxGetCurrent": lambda: 1,
            "ctxGetDevice": self._current_device,
            "moduleLoadData": lambda ptx: self._keep(Module(ptx.rstrip(b"\0").decode())),
            "moduleUnload": _nothing,
            "moduleGetFunction": self._get_function,
            "funcGetAttribute": lambda *_: _MAX_BLOCK_SIZE,  # CuPy asks for nothing else.
            "launchKernel": self._launch,
        }

    def _current_device(self):
        if os.getpid() != self._process:  # CUDA does not survive a fork.
            raise self._error(_NOT_INITIALIZED)
        return 0

    def _set_device(self, device):
        if device != self._current_device():
            raise ValueError(f"there is no device {device}")

    def _handle(self, *_):
        return next(self._handles)

    def _keep(self, thing):
        self._objects[handle := self._handle()] = thing
        return handle

    def _free_bytes(self):
        return MEMORY_BYTES - sum(memory.nbytes for memory in self._allocations.values())

    def _memory_info(self):
        self.record_call("memGetInfo")
        return self._free_bytes(), MEMORY_BYTES

    def _allocate(self, size, _flags=0):
        if size > self._free_bytes():
            raise self._error(_OUT_OF_MEMORY)
        memory = np.full(size + _ALIGNMENT, POISON, np.uint8)
        address = memory.ctypes.data + -memory.ctypes.data % _ALIGNMENT
        self._allocations[address] = memory
        return address

    def _fill(self, address, byte, size, _stream=0):
        self.record_call("memset")
        ctypes.memset(address, byte, size)

    def _copy(self, target, source, size, direction, _stream=0):
        if direction != _TO_HOST:
            self.record_call(_COPIES[direction])
        ctypes.memmove(target, source, size)

    def _copy_and_wait(self, target, source, size, direction):
        self._copy(target, source, size, direction)
        if direction == _TO_HOST:
            self._wait()

    def _wait(self, *_):
        for cost in self._costs:
            cost.waits += 1

    def _get_function(self, module, symbol):
        if symbol not in self.instantiations:
            self.record_compile([symbol])
        # CuPy loads some kernels that it never launches.
        return self._keep(functools.cache(lambda: HostKernel(self._objects[module], symbol)))

    def _launch(self, function, *shape_and_arguments):
        *shape, shared_bytes, _stream, arguments, _extra = shape_and_arguments
        kernel, (num_blocks, block_size) = self._objects[function](), shape[::3]
        name = self.instantiations.get(kernel.symbol, kernel.symbol)
        is_flat = shape == [num_blocks, 1, 1, block_size, 1, 1]
        if not (is_flat and 0 < num_blocks < 2**31 and 0 < block_size <= _MAX_BLOCK_SIZE):
            raise KernelError(f"{name}: cannot launch {shape[:3]} blocks of {shape[3:]} threads")
        instructions, barriers = kernel.run(
            num_blocks,
            block_size,
            shared_bytes,
            arguments,
            self._order(name),
            self.removed_barriers,
        )
        self.record_call(name, instructions if kernel.is_ours else 0)
        for cost in self._costs:
            if kernel.is_ours:
                cost.kernels.add(name)
                cost.barriers |= barriers
            else:
                cost.cupy_kernels.add((name, kernel.digest))

    def _order(self, name):
        """Forward, reverse or the seed of a shuffle: the same whenever a test is run."""
        test = os.environ.get("PYTEST_CURRENT_TEST", "")
        if test != self._test:
            self._test, self._launches = test, itertools.count()
        seed = zlib.crc32(f"{test} {name} {next(self._launches)}".encode())
        return seed if seed % 3 == 2 else seed % 3


def _nothing(*_):
    pass


def _properties():
    attributes = {name: value for name, (_, value) in _ATTRIBUTES.items()}
    return {"name": NAME.encode(), "totalGlobalMem": MEMORY_BYTES, **attributes}
