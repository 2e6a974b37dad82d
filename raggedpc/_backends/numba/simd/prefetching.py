"""Asking for memory before it is needed, where the order of access hides it from the CPU."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_I32 = ir.IntType(32)
_FOR_READING, _ALL_CACHE_LEVELS, _AS_DATA = _I32(0), _I32(3), _I32(1)


@intrinsic
def prefetch(_: Any, array: Any, row: Any) -> tuple[Any, Callable[..., Any]]:
    """Start loading the cache line where `array[row]` begins. A row out of range does no harm."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        view = context.make_array(array)(context, builder, args[0])
        stride = builder.extract_value(view.strides, 0)
        offset = builder.mul(context.cast(builder, args[1], row, types.intp), stride)
        address = cgutils.pointer_add(builder, view.data, offset, cgutils.voidptr_t)
        declared = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, declared, "llvm.prefetch.p0")
        builder.call(function, [address, _FOR_READING, _ALL_CACHE_LEVELS, _AS_DATA])

    return types.void(array, row), generate
