"""The three back ends: plain arrays in and out, as `protocol` describes."""

from typing import Any

from raggedpc._backends.stand_in import IDENTICAL, StandIn, load
from raggedpc._basics.devices import Array, is_cuda
from raggedpc._basics.settings import chosen_backend, cpu_backend

_STAND_INS = {primitive: StandIn(primitive) for primitive in IDENTICAL}


def backend_name(array: Array) -> str:
    return "cuda" if is_cuda(array) else cpu_backend()


def implementation(primitive: str, array: Array) -> Any:
    """What runs `primitive` where `array` lives. Annotate it with its protocol."""
    if primitive in _STAND_INS and chosen_backend() is None and not is_cuda(array):
        return _STAND_INS[primitive]
    return load(backend_name(array), primitive)
