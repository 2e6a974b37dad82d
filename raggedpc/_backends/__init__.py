"""The three back ends: plain arrays in and out, as `protocol` describes."""

import functools
import importlib
from typing import Any

from raggedpc._basics.devices import Array, is_cuda
from raggedpc._basics.settings import cpu_backend


def backend_name(array: Array) -> str:
    return "cuda" if is_cuda(array) else cpu_backend()


def implementation(primitive: str, array: Array) -> Any:
    """The module that runs `primitive` where `array` lives. Annotate it with its protocol."""
    return _load(backend_name(array), primitive)


@functools.cache
def _load(backend: str, primitive: str) -> Any:
    return importlib.import_module(f"{__name__}.{backend}.{primitive}")
