"""The default on the CPU: compiled code, and a twin's answer while that is being compiled."""

import functools
import importlib
import time
from types import ModuleType
from typing import Any

import numpy as np

from raggedpc._basics import patience

IDENTICAL = frozenset(
    {
        *("boxes", "cluster", "farthest_point_sample", "group_keys", "knn", "local_geometry"),
        *("plane_votes", "poisson_sample", "radius_search", "raster", "reduce_rows", "sort_rows"),
        *("box_overlap", "voxelize", "wide_search"),
    }
)
"""The primitives whose twins lead to the same bits, and can follow a compiled call cut short."""

_BUILDERS = ("build_tree", "build_index")
# Beyond these, compiling is the quicker way to an answer.
_MOST_ROWS, _MOST_TWIN_SECONDS = 1_000_000, 6.0
# By now a helper that works has finished.
_MOST_SECONDS_IN_ALL = 30.0
_seconds_spent = 0.0


class _Structure:
    """A tree or a grid, which each back end builds for itself when it first needs it."""

    def __init__(self, primitive: str, builder: str, arguments: tuple[Any, ...]) -> None:
        self._primitive, self._builder, self.arguments = primitive, builder, arguments
        self._built: dict[str, Any] = {}

    def of(self, backend: str) -> Any:
        built = self._built.get(backend)
        if built is None:
            built = getattr(load(backend, self._primitive), self._builder)(*self.arguments)
            self._built = {backend: built}
        return built


class StandIn:
    """Has a primitive's functions."""

    def __init__(self, primitive: str) -> None:
        self._primitive = primitive

    def __getattr__(self, name: str) -> Any:
        return functools.partial(self._build if name in _BUILDERS else self._answer, name)

    def _build(self, name: str, *arguments: Any) -> _Structure:
        structure = _Structure(self._primitive, name, arguments)
        token = patience.has_stand_in.set(_is_worth_a_twin(arguments))
        try:
            structure.of("numba")
        except patience.NotCompiledError as missing:
            self._request(missing, arguments)
        finally:
            patience.has_stand_in.reset(token)
        return structure

    def _answer(self, name: str, *arguments: Any, **options: Any) -> Any:
        def on(backend: str) -> Any:
            own = (each.of(backend) if isinstance(each, _Structure) else each for each in arguments)
            return getattr(load(backend, self._primitive), name)(*own, **options)

        global _seconds_spent
        start, token = time.monotonic(), patience.has_stand_in.set(_is_worth_a_twin(arguments))
        try:
            return on("numba")
        except patience.NotCompiledError as missing:
            is_requested = self._request(missing, arguments)
        finally:
            patience.has_stand_in.reset(token)
        if is_requested:
            try:
                with patience.explained_wait(), patience.twin_for_at_most(_MOST_TWIN_SECONDS):
                    return on("numpy")
            except (patience.TooLateError, MemoryError):
                pass
            finally:
                _seconds_spent += time.monotonic() - start
        return on("numba")

    def _request(self, missing: patience.NotCompiledError, arguments: tuple[Any, ...]) -> bool:
        is_double = getattr(_first_array(arguments), "dtype", None) == np.float64
        dtype = "float64" if is_double else "float32"
        requests = load("numba", "runtime.requests")
        return bool(requests.ask(missing.kernel, missing.signature, self._primitive, dtype))


@functools.cache
def load(backend: str, module: str) -> ModuleType:
    return importlib.import_module(f"{__package__}.{backend}.{module}")


def _is_worth_a_twin(arguments: tuple[Any, ...]) -> bool:
    return _seconds_spent < _MOST_SECONDS_IN_ALL and len(_first_array(arguments)) <= _MOST_ROWS


def _first_array(arguments: Any) -> Any:
    """The points, or whatever else the work follows."""
    while isinstance(arguments, tuple | list | _Structure) and arguments:
        arguments = arguments.arguments if isinstance(arguments, _Structure) else arguments[0]
    return arguments if isinstance(arguments, np.ndarray) else ()
