"""Floats as integers. Those that are not negative order as their bits do."""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.extending import intrinsic

from raggedpc._backends.numba.simd.vectors import Vector

_Typing = tuple[Any, Callable[..., Any]]
_INTEGERS, _SINGLES = Vector(types.int32), Vector(types.float32)
INFINITY_BITS = 0x7F800000
LEAST_NORMAL_BITS = 0x00800000


@intrinsic
def to_bits(_: Any, vector: Any) -> _Typing:
    """The bits of each lane, once it is rounded to float32."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        singles = builder.fptrunc(args[0], context.get_value_type(_SINGLES))
        return builder.bitcast(singles, context.get_value_type(_INTEGERS))

    return _INTEGERS(vector), generate


@intrinsic
def from_bits(_: Any, vector: Any) -> _Typing:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(_SINGLES))

    return _SINGLES(_INTEGERS), generate
