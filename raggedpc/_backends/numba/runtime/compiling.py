"""How this back end's functions are compiled.

Never `parallel=True` (OpenMP kills forked children) and never `fastmath` (it changes distances).
"""

import contextlib
import functools
import os
from collections.abc import Callable
from typing import Any

import numba
from numba.core.compiler_lock import global_compiler_lock

from raggedpc._backends.numba.runtime.caching import Cache
from raggedpc._basics import patience
from raggedpc._basics.devices import Array

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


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
    # With no source to read, each process compiles anew.
    with contextlib.suppress(RuntimeError, OSError):
        dispatcher._cache = Cache(function)
        dispatcher.compile = functools.partial(_compile, dispatcher, dispatcher.compile)
    return dispatcher


def readonly(array: Array) -> Array:
    """A read-only view, so that writable and read-only inputs share one compiled signature."""
    view = array.view()
    view.setflags(write=False)
    return view


def _compile(dispatcher: Any, compile_now: Callable[[Any], Any], signature: Any) -> Any:
    cache = dispatcher._cache
    if signature in dispatcher.overloads or cache.has(signature, dispatcher.targetctx):
        return compile_now(signature)
    if patience.has_stand_in.get() and patience.may_compile_in_background():
        raise patience.NotCompiledError(dispatcher.py_func, signature)
    # In this order, since one kernel's compilation may need another's.
    with patience.explained_wait(), global_compiler_lock, cache.locked():
        return compile_now(signature)


if hasattr(os, "register_at_fork"):
    # A child forked while another thread compiles would wait for that thread for ever.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )
