"""Compiles CUDA source as CuPy would, but for any architecture and without a device.

`RawModule.compile` needs a driver, so this uses private parts of CuPy, which the tests pin.
"""

import io
import re

import pytest

from raggedpc._backends.cuda.launcher import COMPILER_OPTIONS

# Turing, the oldest that CUDA 13 supports; Ampere; Hopper; consumer Blackwell.
ARCHITECTURES = (75, 80, 90, 120)
_ADDED_BY_CUPY = ("-ftz=true", "--device-as-default-execution-space")
_PROPERTIES = re.compile(
    r"Function properties for (\S+)\n.*?(\d+) bytes spill stores, (\d+) bytes spill loads"
)


def spilled_bytes(source, instantiations, architecture):
    """Compile to machine code, and return the register spills of each function."""
    pytest.importorskip("cupy")
    from cupy._core.core import assemble_cupy_compiler_options
    from cupy.cuda.compiler import _NVRTCProgram

    options = (
        *assemble_cupy_compiler_options(COMPILER_OPTIONS),
        *(*_ADDED_BY_CUPY, f"-arch=sm_{architecture}", "--ptxas-options=-v"),
    )
    log = io.StringIO()
    program = _NVRTCProgram(source, "kernel.cu", name_expressions=instantiations, method="cubin")
    _, mangled = program.compile(options, log)
    names = {symbol: name for name, symbol in mangled.items()}
    return {
        names.get(symbol, symbol): int(stores) + int(loads)
        for symbol, stores, loads in _PROPERTIES.findall(log.getvalue())
    }


def check(source, instantiations, architectures=ARCHITECTURES):
    """Fail unless each instantiation compiles for each architecture without spilling."""
    for architecture in architectures:
        spills = spilled_bytes(source, instantiations, architecture)
        if unreported := set(instantiations) - spills.keys():
            raise AssertionError(f"ptxas says nothing of {unreported} on sm_{architecture}")
        if spilling := {name: count for name, count in spills.items() if count}:
            raise AssertionError(f"bytes spilled on sm_{architecture}: {spilling}")
