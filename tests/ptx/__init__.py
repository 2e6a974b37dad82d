"""Runs the real CuPy on the host, from the PTX that NVRTC makes of its kernels and of ours.

::

    device = tests.ptx.install()  # before CuPy is imported
    with device.measure() as cost:
        cloud.to("cuda").radius_search(0.1)
    cost.calls, cost.waits, cost.warp_instructions

docs/contributing/cuda.md says what it sees and what it misses.
"""

import functools
import importlib.util
import os
import sys

from tests.emulator import build

from . import entry_points, precompiled
from .device import Device


def unavailable_reason():
    """Return why CuPy cannot run on this host, or None if it can."""
    if importlib.util.find_spec("cupy") is None:
        return "running PTX on the host needs CuPy and NVRTC, from the dev extra"
    return build.unavailable_reason()


def is_installed():
    return install.cache_info().currsize > 0


@functools.cache
def install():
    """Put the host in the place of CUDA's runtime and driver for good, and return the `Device`."""
    if reason := unavailable_reason():
        raise RuntimeError(reason)
    if "cupy" in sys.modules:
        raise RuntimeError("CuPy was imported first, and has bound the real runtime")
    from cupy_backends.cuda.api import driver, runtime

    device = Device()
    entry_points.replace(runtime, device.runtime_functions(runtime))
    entry_points.replace(driver, device.driver_functions())
    os.environ["CUPY_COMPILE_WITH_PTX"] = "1"
    os.environ["CUPY_CACHE_DIR"] = str(build.cache_folder() / "ptx")
    import cupy

    precompiled.replace(cupy, device)
    _watch_our_kernels(cupy.cuda.compiler, device)
    return device


def _watch_our_kernels(compiler, device):
    """Have their PTX carry source lines, and learn their names. Only ours are named in C++."""
    compile_module = compiler._compile_module_with_cache

    def compile_with_lines(source, options=(), *, name_expressions=None, **keywords):
        if not name_expressions:
            return compile_module(source, options, **keywords)
        options = (*options, "--generate-line-info")
        module = compile_module(source, options, name_expressions=name_expressions, **keywords)
        device.instantiations |= {symbol: name for name, symbol in module.mapping.items()}
        device.record_compile(list(name_expressions))
        return module

    compiler._compile_module_with_cache = compile_with_lines
