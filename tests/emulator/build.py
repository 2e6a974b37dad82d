"""Compiles the scheduler and the kernels with g++, into a cache that processes can share."""

import ctypes
import functools
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

SANITIZE_VARIABLE = "RAGGEDPC_EMULATOR_SANITIZE"
SANITIZING = os.environ.get(SANITIZE_VARIABLE) == "1"
COMPILER = "g++"

_SOURCES = Path(__file__).parent / "cpp"
# Without start files, a kernel's zero-initialised data is its shared memory and nothing else.
# Without default libraries, linking takes a fraction of the time.
_FLAGS = (
    *("-std=c++17", "-shared", "-fPIC", "-pipe", "-nostdlib", "-fno-plt", "-fno-exceptions"),
    *("-fno-rtti", "-fno-gnu-unique", "-fno-stack-protector", "-fno-semantic-interposition"),
)
_SCHEDULER_FLAGS = (
    *("-O2", "-Wall", "-Wl,-Bsymbolic-functions"),
    # A sanitized scheduler only announces its stack switches. Checking it would cost time.
    *(("-D__SANITIZE_ADDRESS__",) if SANITIZING else ()),
)
_SANITIZER_FLAGS = (
    *("-g1", "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"),
    "-fno-sanitize=pointer-overflow,object-size,null",  # Slow to build; ASan sees the access.
)
_KERNEL_FLAGS = (
    *("-Og" if SANITIZING else "-O1", "-fwhole-program", "-fvisibility=hidden"),
    *("-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing", "-Werror=return-type"),
    *(_SANITIZER_FLAGS if SANITIZING else ()),
)


class CompileError(RuntimeError):
    """The host compiler refused a source."""


def unavailable_reason():
    """Return why the emulator cannot run here, or None if it can."""
    if sys.platform != "linux":
        return "the CUDA emulator needs Linux"
    if shutil.which(COMPILER) is None:
        return f"the CUDA emulator needs a C++ compiler, and {COMPILER} is not on PATH"
    return None


@functools.cache
def scheduler():
    """Return the library that runs launches."""
    source = '#include "scheduler.cpp"\n'
    libraries = ("-Wl,--no-as-needed", "-lm", "-lc", "-lgcc")
    return shared_library(source, _SCHEDULER_FLAGS, libraries)


@functools.cache
def kernel_library(code, instantiation, count_work):
    """Return a library that exports one instantiation of a CUDA source."""
    source = (
        f'#include "cuda.h"\n#include "export.h"\n#line 1 "kernel.cu"\n{code}\n'
        f"EXPORT_KERNEL({instantiation})\n"
    )
    flags = (*_KERNEL_FLAGS, *(("-fsanitize-coverage=trace-pc",) if count_work else ()))
    libraries = (scheduler()._name, "-lgcc", *(("-lubsan",) if SANITIZING else ()))
    return shared_library(source, flags, libraries)


def shared_library(source, flags, libraries):
    """Return the library that `source` compiles to, from the cache if it is there."""
    return ctypes.CDLL(str(_build(source, flags, libraries)))


def _build(source, flags, libraries):
    command = [COMPILER, *_FLAGS, *flags, "-x", "c++", "-", "-x", "none", *libraries]
    key = hashlib.sha256(repr((_toolchain_digest(), command, source)).encode()).hexdigest()
    library = cache_folder() / f"{key[:32]}.so"
    if library.exists():
        return library
    with tempfile.TemporaryDirectory(dir=library.parent) as scratch:
        output = Path(scratch, library.name)
        result = _run_compiler([*command, "-I", str(_SOURCES), "-o", str(output)], source)
        if result.returncode:
            raise CompileError(result.stderr)
        output.replace(library)  # Atomic, so no other process loads half a file.
    return library


def _run_compiler(command, source=""):
    environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    return subprocess.run(
        command, input=source, env=environment, capture_output=True, text=True, check=False
    )


@functools.cache
def _toolchain_digest():
    digest = hashlib.sha256(_run_compiler([COMPILER, "--version"]).stdout.encode())
    for path in sorted(_SOURCES.iterdir()):
        digest.update(path.read_bytes())
    return digest.hexdigest()


@functools.cache
def cache_folder():
    default = Path(__file__).parents[2] / ".emulator_cache"
    folder = Path(os.environ.get("RAGGEDPC_EMULATOR_CACHE", default)).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    return folder
