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
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock

from raggedpc._basics.devices import Array

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_SIBLING_IMPORT = re.compile(r"^from raggedpc\._backends\.numba(?:\.(\w+)| import ([\w, ]+))", re.M)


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
    with contextlib.suppress(RuntimeError):  # nowhere to write: compile anew in each process
        dispatcher._cache = _Cache(function)
    return dispatcher


def readonly(array: Array) -> Array:
    """A read-only view, so that writable and read-only inputs share one compiled signature."""
    view = array.view()
    view.setflags(write=False)
    return view


class _Cache(FunctionCache):
    """Numba's cache, keyed also by the files that a kernel takes helpers from."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        source = Path(self._py_func.__code__.co_filename)
        return super()._index_key(signature, codegen), _digest(source)

    def save_overload(self, signature: Any, result: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk must not fail the call
            super().save_overload(signature, result)


@functools.cache
def _digest(source: Path) -> str:
    text = source.read_text(encoding="utf-8")
    for module, names in _SIBLING_IMPORT.findall(text):
        for name in [module] if module else names.split(","):
            text += _digest(Path(__file__).with_name(f"{name.split()[0]}.py"))
    return hashlib.sha256(text.encode()).hexdigest()


if hasattr(os, "register_at_fork"):
    # A child forked while another thread compiles would wait for that thread for ever.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )
