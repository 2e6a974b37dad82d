"""How this back end's functions are compiled and cached.

Never `parallel=True` (OpenMP kills forked children) and never `fastmath` (it changes distances).
"""

import contextlib
import functools
import hashlib
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.compiler_lock import global_compiler_lock

from raggedpc._basics.devices import Array

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_BACKENDS = Path(__file__).parents[2]
_BACKEND_IMPORT = re.compile(r"^from raggedpc\._backends\.([\w.]+) import (\([^)]*\)|.*)", re.M)


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call, to be inlined into them.

    It counts no references, so it neither allocates nor returns arrays or views.
    """
    return numba.njit(function, _nrt=False, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)


def subroutine(function: Callable[..., Any]) -> Any:
    """As `helper`, but left as a call: for large bodies, which then compile only once."""
    return numba.njit(function, _nrt=False, no_cpython_wrapper=True, **_OPTIONS)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a cached entry point that releases the GIL. Its caller allocates every array.

    Without reference counting, slices are free and threads share no atomic counters.
    """
    dispatcher = numba.njit(function, _nrt=False, **_OPTIONS)
    # With nowhere to write, or no source to read, each process compiles anew.
    with contextlib.suppress(RuntimeError, OSError):
        dispatcher._cache = _Cache(function)
    return dispatcher


def readonly(array: Array) -> Array:
    """A read-only view, so that writable and read-only inputs share one compiled signature."""
    view = array.view()
    view.setflags(write=False)
    return view


class _Cache(FunctionCache):
    """Numba's cache, keyed also by the files that a kernel takes helpers and constants from."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # Read at import: by the first call, an upgrade may have replaced the files.
        self._sources = _digest(Path(function.__code__.co_filename))
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self._cache_path, self._impl.filename_base, stamp)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        # Numba's own key would let a checked run load unchecked code, and the other way round.
        mode = bool(numba.config.BOUNDSCHECK), int(numba.config.OPT)
        return super()._index_key(signature, codegen), self._sources, numba.__version__, mode

    def save_overload(self, signature: Any, result: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk must not fail the call
            super().save_overload(signature, result)


class _CheckedFiles(IndexDataCacheFile):
    """A file that is damaged, unreadable or of another kernel counts as missing.

    Numba numbers its files without a lock, and lists each before it writes it. After a race between
    processes or a failed write, a key can lead to old code, or to code for other types or CPUs.
    """

    def save(self, key: Any, data: Any) -> None:
        super().save(key, (key, data))

    def load(self, key: Any) -> Any:
        with contextlib.suppress(Exception):  # a damaged pickle can raise anything
            saved_key, data = super().load(key) or (None, None)
            if saved_key == key:
                return data
        return None

    def _load_index(self) -> Any:
        with contextlib.suppress(Exception):
            return super()._load_index()
        return {}


@functools.cache
def _digest(source: Path) -> str:
    """Of a file, and of all that it imports from the back ends, however indirectly."""
    reached = [source]
    for path in reached:
        reached += [imported for imported in _read(path)[1] if imported not in reached]
    return hashlib.sha256("".join(_read(path)[0] for path in reached).encode()).hexdigest()


@functools.cache
def _read(source: Path) -> tuple[str, list[Path]]:
    """A file's text, and the files that it takes names from."""
    text = source.read_text(encoding="utf-8")
    imports = [
        _file_of(_BACKENDS.joinpath(*module.split(".")), name)
        for module, names in _BACKEND_IMPORT.findall(text)
        for name in re.findall(r"(\w+)(?: as \w+)?", names)
    ]
    return text, list(dict.fromkeys(imports))


def _file_of(module: Path, name: str) -> Path:
    """Where `from module import name` leads. Either of the two may be a package."""
    if not module.is_dir():
        return module.with_suffix(".py")
    members = [module / f"{name}.py", module / name / "__init__.py"]
    return next(filter(Path.is_file, members), module / "__init__.py")


if hasattr(os, "register_at_fork"):
    # A child forked while another thread compiles would wait for that thread for ever.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )
