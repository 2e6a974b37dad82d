"""Loads, compiles and launches the kernels. Nothing else touches ``cupy.RawModule``.

Declare each kernel once, at module level, with the choices for each of its template parameters::

    _clear = Kernel("radius.cu", "clear")                    # __global__ void clear(...)
    _fill = Kernel("radius.cu", "fill", REALS, INDICES)      # template <class Real, class Index>
    _pool = Kernel("pool.cu", "pool", REALS, (False, True))  # template <class Real, bool MAX>

Pick the template arguments in brackets, and size the grid with one of three keywords::

    _clear(counts, len(counts), threads=len(counts))
    _fill[points.dtype, out.dtype](points, points.dtype.type(radius), out, warps=num_cells)
    _pool[values.dtype, True](values, splits, out, blocks=num_rows, block_size=128)

The grid is one-dimensional and rounded up to whole blocks, so a kernel checks its own index.

================================  ==========================================================
Argument                          Parameter
================================  ==========================================================
contiguous CuPy array, even 0-d   pointer to its dtype
``None``                          null pointer
NumPy scalar                      exactly that type
``int``, ``bool``                 ``i64``, ``bool``
``float``                         refused, since it would be a double whatever ``Real`` is
================================  ==========================================================

Declaring costs nothing and does not import CuPy. An instantiation is compiled when it is first
launched. The tests find all of them through :func:`declared_kernels`. Kernels are plain C++
functions (no ``extern "C"``) whose shared memory has a fixed size.
"""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from raggedpc._basics.devices import is_on_gpu, on_device

REALS = (np.float32, np.float64)
INDICES = (np.int32, np.int64)

WARP_SIZE = 32
# Eight warps: whole blocks fill a multiprocessor of every supported architecture.
BLOCK_SIZE = 256
MAX_BLOCK_SIZE = 1024
MAX_BLOCKS = 2**31 - 1

# Fused multiply-add rounds once where NumPy rounds twice, which moves points across a radius.
COMPILER_OPTIONS = ("--std=c++17", "--fmad=false")

_PACKAGE = Path(__file__).resolve().parents[2]
_SOURCE_FOLDERS = (_PACKAGE / "kernels", _PACKAGE.parent / "kernels")
_INCLUDE = re.compile(r'\s*#\s*include\s+"([^"]+)"')
_PRAGMA_ONCE = re.compile(r"\s*#\s*pragma\s+once")

_NUMPY_SCALARS = (np.number, np.bool_)
# What None becomes. CuPy 13, which may be installed already, makes a stray address of None itself.
NULL_POINTER = np.uint64(0)

_declared: list[Kernel] = []


class Kernel:
    """A ``__global__`` function of ``kernels/<file>``, and its allowed template arguments."""

    def __init__(self, file: str, name: str, *choices: Iterable[Any]) -> None:
        self.file = file
        self.name = name
        spelled = [[_spell(choice) for choice in parameter] for parameter in choices]
        self.instantiations = tuple(map(self._instantiate, itertools.product(*spelled)))
        self._launcher = functools.lru_cache(maxsize=None, typed=True)(self._find_launcher)
        _declared.append(self)

    def __getitem__(self, arguments: Any) -> Callable[..., None]:
        """Return the launch function of one instantiation."""
        return self._launcher(*arguments) if type(arguments) is tuple else self._launcher(arguments)

    def __call__(self, *arguments: Any, **grid: int) -> None:
        """Launch a kernel that is not a template."""
        self._launcher()(*arguments, **grid)

    def _find_launcher(self, *arguments: Any) -> Callable[..., None]:
        instantiation = self._instantiate(tuple(map(_spell, arguments)))
        if instantiation not in self.instantiations:
            raise TypeError(
                f"{instantiation} is not declared; {self.file} has {', '.join(self.instantiations)}"
            )
        return functools.partial(_launch, self.file, instantiation)

    def _instantiate(self, arguments: tuple[str, ...]) -> str:
        return f"{self.name}<{', '.join(arguments)}>" if arguments else self.name


def declared_kernels() -> tuple[Kernel, ...]:
    """Return the kernels of all modules imported so far."""
    return tuple(_declared)


def source_folder() -> Path:
    """Return the folder of the sources: inside an installed package, beside it in a checkout."""
    for folder in _SOURCE_FOLDERS:
        if (folder / "common.cuh").is_file():
            return folder
    raise FileNotFoundError(
        f"raggedpc's CUDA sources are in neither {_SOURCE_FOLDERS[0]} nor {_SOURCE_FOLDERS[1]}; "
        "reinstall raggedpc"
    )


def load_source(file: str) -> str:
    """Return a source with each project header joined in once.

    CuPy keys its disk cache on this text alone, so it would miss a change to an included file.
    """
    return "\n".join(_join_headers(source_folder() / file, set())) + "\n"


def _join_headers(path: Path, seen: set[Path]) -> list[str]:
    if path in seen:
        return []
    seen.add(path)
    lines = [f'#line 1 "{path.name}"']
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), start=1):
        if include := _INCLUDE.match(line):
            lines += _join_headers(source_folder() / include[1], seen)
            lines.append(f'#line {number + 1} "{path.name}"')
        else:
            lines.append("" if _PRAGMA_ONCE.match(line) else line)
    return lines


def _spell(argument: Any) -> str:
    """Return a template argument (a dtype, an int or a bool) in the words of common.cuh."""
    if isinstance(argument, (bool, np.bool_)):
        return "true" if argument else "false"
    if isinstance(argument, (int, np.integer)):
        return str(int(argument))
    dtype = np.dtype(argument)
    if dtype.kind in "iu":
        return f"{dtype.kind}{8 * dtype.itemsize}"
    if dtype.char in "?fd":
        return {"?": "bool", "f": "float", "d": "double"}[dtype.char]
    raise TypeError(f"kernels take bool, integers, float32 and float64, not {dtype}")


def _launch(
    file: str,
    instantiation: str,
    *arguments: Any,
    threads: int | None = None,
    warps: int | None = None,
    blocks: int | None = None,
    block_size: int = BLOCK_SIZE,
) -> None:
    import cupy

    typed, device_id = _typed(cupy.ndarray, arguments, instantiation)
    num_blocks = _count_blocks(threads, warps, blocks, block_size)
    if num_blocks == 0:  # CuPy would run one block.
        return
    launch = (num_blocks,), (block_size,), tuple(typed)
    if is_on_gpu(device_id):
        _compile(cupy, file, instantiation, device_id)(*launch)
        return
    with on_device(f"cuda:{device_id}"):  # The launch goes to this device's current stream.
        _compile(cupy, file, instantiation, device_id)(*launch)


@functools.cache
def _compile(cupy: ModuleType, file: str, instantiation: str, device_id: int) -> Any:
    """Compile for the current device. ``device_id`` names it, as part of the cache's key."""
    module = cupy.RawModule(
        code=load_source(file), options=COMPILER_OPTIONS, name_expressions=(instantiation,)
    )
    return module.get_function(instantiation)


def _typed(array_type: type[Any], arguments: tuple[Any, ...], kernel: str) -> tuple[list[Any], int]:
    """The arguments as CuPy must get them, and their device. One loop, as every launch runs it."""
    typed, devices = list(arguments), set()
    for position, value in enumerate(arguments):
        if type(value) is int:
            typed[position] = np.int64(value)
        elif isinstance(value, array_type):
            if not value.flags.c_contiguous:
                raise ValueError(f"argument {position} of {kernel} is not C-contiguous")
            devices.add(value.data.device_id)
        elif isinstance(value, int):
            typed[position] = np.bool_(value) if isinstance(value, bool) else np.int64(value)
        elif value is None:
            typed[position] = NULL_POINTER
        elif not isinstance(value, _NUMPY_SCALARS):
            kind = "a host array" if isinstance(value, np.ndarray) else f"a {type(value).__name__}"
            raise TypeError(
                f"argument {position} of {kernel} is {kind}; pass a CuPy array, a NumPy scalar, "
                "an int, a bool or None"
            )
    if len(devices) != 1:
        raise ValueError(f"{kernel} needs arrays on one device, but got devices {sorted(devices)}")
    return typed, devices.pop()


def _count_blocks(
    threads: int | None, warps: int | None, blocks: int | None, block_size: int
) -> int:
    if block_size % WARP_SIZE or not 0 < block_size <= MAX_BLOCK_SIZE:
        raise ValueError(f"block_size must be whole warps up to {MAX_BLOCK_SIZE}, not {block_size}")
    if (threads is None) + (warps is None) + (blocks is None) != 2:
        raise TypeError("give exactly one of threads, warps and blocks")
    total = int(threads or 0) + int(warps or 0) * WARP_SIZE + int(blocks or 0) * block_size
    num_blocks = -(-total // block_size)
    if not 0 <= num_blocks <= MAX_BLOCKS:
        raise ValueError(f"a launch takes 0 to {MAX_BLOCKS} blocks, not {num_blocks}")
    return num_blocks
