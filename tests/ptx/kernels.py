"""Builds a kernel from its PTX, and runs it on the emulator's scheduler."""

import ctypes
import functools
import zlib
from pathlib import Path

import numpy as np

from tests.emulator import KernelError, build

from .translate import Translation

_SOURCES = Path(__file__).parent / "cpp"
_KERNEL_FLAGS = (
    *("-w", "-fwhole-program", "-fwrapv", "-ffp-contract=off", "-fno-strict-aliasing"),
    *("-fno-math-errno", "-fno-asynchronous-unwind-tables"),
)


class _Job(ctypes.Structure):
    """Mirrors the struct in cpp/device.cpp."""

    _fields_ = (
        ("kernel", ctypes.c_void_p),
        ("arguments", ctypes.c_void_p),
        ("num_blocks", ctypes.c_uint),
        ("block_size", ctypes.c_uint),
        ("shared_bytes", ctypes.c_uint),
        ("order", ctypes.c_uint),
        ("is_removed", ctypes.c_void_p),
        ("is_reached", ctypes.c_void_p),
        ("warp_instructions", ctypes.c_uint64),
        ("racing_sites", ctypes.c_uint * 2),
    )


class HostKernel:
    def __init__(self, module, symbol):
        translation = Translation(module, symbol)
        self.symbol, self.digest = symbol, zlib.crc32(translation.source.encode())
        self._sites, self._shared_bytes = translation.sites, translation.shared_bytes
        # CuPy's kernels are many and short-lived, so that building them is what takes time.
        self.is_ours = module.has_lines
        flags = ("-Og" if self.is_ours else "-O0", *_KERNEL_FLAGS)
        source = _text("ptx.h") + translation.source
        library = build.shared_library(source, flags, (_device()._name, "-lgcc"))
        self._entry = ctypes.cast(library.kernel, ctypes.c_void_p)

    def run(self, num_blocks, block_size, shared_bytes, arguments, order, removed_barriers):
        """Return the warp instructions, and the sites of the barriers that were reached."""
        is_removed = np.array([site in removed_barriers for site in self._sites])
        is_reached = np.zeros_like(is_removed)
        job = _Job(self._entry, arguments, num_blocks, block_size)
        job.shared_bytes, job.order = self._shared_bytes + shared_bytes, order
        job.is_removed, job.is_reached = is_removed.ctypes.data, is_reached.ctypes.data
        if failure := _device().run_job(ctypes.byref(job)):
            places = (" in ".join(self._sites[site]) for site in job.racing_sites if site)
            raise KernelError("\n  at ".join([f"{self.symbol}: {failure.decode()}", *places]))
        return job.warp_instructions, {self._sites[site] for site in np.flatnonzero(is_reached)}


@functools.cache
def _text(name):
    return (_SOURCES / name).read_text()


@functools.cache
def _device():
    source = "".join(map(_text, ("ptx.h", "races.h", "device.cpp")))
    libraries = (build.scheduler()._name, "-Wl,--no-as-needed", "-lm", "-lc", "-lgcc")
    path = build.shared_library(source, ("-O2", "-Wall", "-Wl,-Bsymbolic-functions"), libraries)
    library = ctypes.PyDLL(path._name)  # It keeps the GIL, since the scheduler's state is global.
    library.run_job.restype = ctypes.c_char_p
    return library
