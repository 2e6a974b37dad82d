"""Keeping `torch.compile` out of NumPy, Numba and CuPy code, without importing PyTorch.

It would trace such code as if it were PyTorch's, and either fail or round differently.
"""

import functools
import sys
import types
from collections.abc import Callable, Generator
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])

# The compiler can follow these, and they are used too often to pay for a wrapper.
_TRACED = {"__len__", "attributes", "device", "points", "row_splits", "values"}
_EXHAUSTED = object()


def untraced(function: _Function) -> _Function:
    """A compiled function breaks its graph at a call of `function`, which then runs as it is."""

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if "torch._dynamo" not in sys.modules:  # so nothing has been compiled
            return function(*args, **kwargs)
        result = _caller()(function, args, kwargs)
        return _untraced_steps(result) if type(result) is types.GeneratorType else result

    vars(wrapper)["_torchdynamo_disable"] = True  # as `torch.compiler.disable` marks its own
    return cast(_Function, wrapper)


class GraphInput:
    """A property whose value is an input of a compiled graph, computed anew before each run.

    The compiler traces a `__get__` that is a plain function, and runs any other.
    """

    def __init__(self, getter: Any) -> None:
        self._getter, self.__doc__ = getter, getter.__doc__

    @staticmethod
    @untraced
    def __get__(self: "GraphInput", owner: Any, kind: Any = None) -> Any:
        return self._getter.__get__(owner, kind)

    def __set__(self, owner: Any, value: Any) -> None:
        self._getter.__set__(owner, value)


def untrace_members(kind: type) -> None:
    """Make the public methods of one of our classes `untraced`, and its properties inputs."""
    for owner in kind.__mro__:
        if owner.__module__.partition(".")[0] != "raggedpc" or "_is_untraced" in vars(owner):
            continue
        for name, member in list(vars(owner).items()):
            if name in _TRACED or (name.startswith("_") and not name.endswith("__")):
                continue
            if isinstance(member, types.FunctionType):
                setattr(owner, name, untraced(member))
            elif isinstance(member, classmethod | staticmethod):
                setattr(owner, name, type(member)(untraced(member.__func__)))
            elif isinstance(member, property | functools.cached_property):
                setattr(owner, name, GraphInput(member))
        owner._is_untraced = True  # type: ignore[attr-defined]


@functools.cache
def _caller() -> Callable[..., Any]:
    torch = sys.modules["torch"]
    call = torch.compiler.disable(lambda function, args, kwargs: function(*args, **kwargs))
    # All wrappers share their code, which would be compiled again for each until a limit is hit.
    torch._dynamo.eval_frame.skip_code(untraced(len).__code__)
    return call


def _untraced_steps(steps: Generator[Any, None, None]) -> Generator[Any, None, None]:
    while (step := _caller()(next, (steps, _EXHAUSTED), {})) is not _EXHAUSTED:
        yield step
        del step  # or two chunks would be alive at once
