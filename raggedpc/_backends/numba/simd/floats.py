"""Division, square roots and sums for the float vectors of `vectors`."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from raggedpc._backends.numba.simd.vectors import LANES

_Typing = tuple[Any, Callable[..., Any]]


@intrinsic
def divide(_: Any, left: Any, right: Any) -> _Typing:
    """Integers are rounded towards zero, so that code for any dtype compiles."""
    name = "fdiv" if isinstance(left.dtype, types.Float) else "sdiv"
    return left(left, right), lambda _, builder, __, args: getattr(builder, name)(*args)


@intrinsic
def square_root(_: Any, vector: Any) -> _Typing:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name = f"llvm.sqrt.v{LANES}f{vector.dtype.bitwidth}"
        kind = ir.FunctionType(args[0].type, [args[0].type])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return vector(vector), generate


@intrinsic
def sum_of_lanes(_: Any, vector: Any) -> _Typing:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes, index = args[0], ir.IntType(32)
        for step in (4, 2, 1):
            order = ir.VectorType(index, LANES)([lane ^ step for lane in range(LANES)])
            lanes = builder.fadd(lanes, builder.shuffle_vector(lanes, lanes, order))
        return builder.extract_element(lanes, index(0))

    return vector.dtype(vector), generate
