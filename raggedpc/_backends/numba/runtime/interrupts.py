"""Letting Ctrl-C, or an error in another thread, stop a kernel that is under way.

Now and then the kernel takes the GIL and calls Python, which runs the handlers of waiting signals.
What they raise leaves the kernel as any exception does. Kernels own no memory, so nothing leaks.
"""

import os
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

# For a walk of a tree, whose cost is not known: the clock is then read after every 16 walks.
WALK_STEPS = 1 << 10
# Reading the clock costs about 20 simple steps.
_STEPS_PER_READING = 1 << 14
# A tick is 2**27 ns. Waiting for a busy GIL takes 5 ms, which is under 4% of that.
_TICK_BITS = 27
_CLOCK = "_timespec64_get" if os.name == "nt" else "timespec_get"  # C11
_TIME_UTC = 1
# By name, since an import would make every change to that module recompile every kernel.
_CALLBACK = ("raggedpc._backends.numba.runtime.threads", "stop_if_failed")

_I32, _I64 = ir.IntType(32), ir.IntType(64)


@intrinsic
def allow_interrupt(_: Any, steps: Any) -> tuple[Any, Callable[..., Any]]:
    """Put it in any loop that may run for long, with about how many simple `steps` a pass takes.

    It counts anew in each call of the function that holds it. So a kernel's outer loop needs it,
    and so does a helper whose single call may be long. A pass costs an addition and a comparison.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        spent, last_tick = (cgutils.alloca_once(builder, _I64) for _ in range(2))  # both 0
        total = builder.add(builder.load(spent), args[0])
        builder.store(total, spent)
        with cgutils.if_unlikely(
            builder, builder.icmp_signed(">", total, _I64(_STEPS_PER_READING))
        ):
            tick = builder.call(_visit_python(context, builder.module), [builder.load(last_tick)])
            with cgutils.if_unlikely(builder, builder.icmp_signed("==", tick, _I64(0))):
                context.call_conv.return_exc(builder)
            builder.store(tick, last_tick)
            builder.store(_I64(0), spent)

    return types.void(types.int64), generate


def _visit_python(context: Any, module: Any) -> Any:
    """A function from the last tick, or 0 for none, to this one, or 0 if Python has raised."""
    kind = ir.FunctionType(_I64, [_I64])
    function = cgutils.get_or_insert_function(module, kind, "raggedpc_visit_python")
    if function.blocks:
        return function
    function.linkage = "linkonce_odr"
    function.attributes.add("noinline")
    function.attributes.add("cold")
    builder = ir.IRBuilder(function.append_basic_block())
    (last,), tick = function.args, _read_tick(builder)
    is_first, is_same = (builder.icmp_signed("==", last, other) for other in (_I64(0), tick))
    with builder.if_then(builder.or_(is_first, is_same)):
        builder.ret(tick)

    python = context.get_python_api(builder)
    gil = python.gil_ensure()
    owner = python.import_module(context.insert_const_string(module, _CALLBACK[0]))
    result = python.call_method(owner, _CALLBACK[1])  # null if either has raised
    python.decref(owner)
    python.decref(result)
    python.gil_release(gil)
    builder.ret(builder.select(cgutils.is_null(builder, result), _I64(0), tick))
    return function


def _read_tick(builder: Any) -> Any:
    """A number, never 0, that changes with every tick of the clock."""
    time = cgutils.alloca_once(builder, ir.LiteralStructType([_I64, _I64]))  # seconds, nanoseconds
    kind = ir.FunctionType(_I32, [time.type, _I32])
    builder.call(
        cgutils.get_or_insert_function(builder.module, kind, _CLOCK), [time, _I32(_TIME_UTC)]
    )
    seconds, nanoseconds = cgutils.unpack_tuple(builder, builder.load(time), 2)
    total = builder.add(builder.mul(seconds, _I64(10**9)), nanoseconds)
    return builder.add(builder.lshr(total, _I64(_TICK_BITS)), _I64(1))
