"""Making `torch.library` operators of functions of arrays."""

from collections.abc import Callable
from typing import Any, cast

import torch

from raggedpc._basics.devices import Array
from raggedpc._basics.untraced import untraced
from raggedpc.torch._bridge import on_current_stream, shared_tensor, to_array

Operator = Callable[..., Any]

# Results come from CuPy's pool, which a CUDA graph cannot replay.
_TAGS = tuple(
    getattr(torch.Tag, name)
    for name in ("pt2_compliant_tag", "cudagraph_unsafe")
    if hasattr(torch.Tag, name)
)
# Compiled code relies on it, in bytes.
_ALIGNMENT = 16

BODIES: dict[str, Callable[..., Any]] = {}
"""Each operator's function of arrays. A GPU's tests need no CUDA tensors to run them."""


def operator(schema: str, fake: Callable[..., Any]) -> Callable[[Callable[..., Any]], Operator]:
    """Turn a function of NumPy or CuPy arrays into the operator `torch.ops.raggedpc.<its name>`.

    It gets contiguous arrays for the schema's tensors, on their device and PyTorch's stream, and
    returns new arrays. `fake` takes the tensors, and returns empty ones in the results' shapes and
    dtypes. If the first is bfloat16, it arrives as float32, and float32 results go back as that.
    """

    def register(body: Callable[..., Any]) -> Operator:
        @untraced
        def kernel(*arguments: Any) -> Any:
            first = arguments[0]
            with on_current_stream(str(first.device)):
                result = body(*(to_array(x) if _is_tensor(x) else x for x in arguments))
                if isinstance(result, tuple):
                    return tuple(_as_result(each, first) for each in result)
                return _as_result(result, first)

        name = f"raggedpc::{body.__name__}"
        torch.library.define(name, schema, tags=_TAGS)
        torch.library.impl(name, ("cpu", "cuda"), kernel)
        torch.library.register_fake(name, fake)
        BODIES[body.__name__] = body
        return getattr(torch.ops.raggedpc, body.__name__).default

    return register


def set_gradient(
    function: Operator, keep: Callable[..., tuple[Any, ...]], gradient: Callable[..., Any]
) -> None:
    """`keep(result, *arguments)` picks what `gradient(result's gradient, *kept)` needs.

    That gives the gradient of the first argument, or a tuple for the first few. Written with
    operators and PyTorch's functions, it compiles, and has a gradient in turn.
    """

    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        kept = keep(output, *inputs)
        ctx.save_for_backward(*(x if _is_tensor(x) else None for x in kept))
        ctx.others = [None if _is_tensor(x) else x for x in kept]
        ctx.num_inputs = len(inputs)

    def backward(ctx: Any, outer: torch.Tensor, *_: Any) -> tuple[Any, ...]:
        both = zip(ctx.saved_tensors, ctx.others, strict=True)
        found = gradient(outer, *(other if tensor is None else tensor for tensor, other in both))
        found = found if isinstance(found, tuple) else (found,)
        return (*found, *[None] * (ctx.num_inputs - len(found)))

    torch.library.register_autograd(cast(Any, function), backward, setup_context=setup_context)


def set_adjoint(function: Operator, adjoint: Operator) -> None:
    """For a linear map of its first argument: `adjoint(gradient, that one's shape, *rest)`."""
    set_gradient(function, lambda _, first, *rest: (first.shape, *rest), adjoint)


def _is_tensor(value: Any) -> bool:
    return isinstance(value, torch.Tensor)


def _as_result(array: Array, first: torch.Tensor) -> torch.Tensor:
    tensor = shared_tensor(array)
    if first.dtype == torch.bfloat16 and tensor.dtype == torch.float32:
        tensor = tensor.to(first.dtype)
    if tensor.data_ptr() % _ALIGNMENT or not tensor.is_contiguous():
        return tensor.clone(memory_format=torch.contiguous_format)
    return tensor
