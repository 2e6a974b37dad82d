"""The partial results that kernels/reduce_rows.cuh keeps for long rows."""

from collections.abc import Callable
from typing import Any

from raggedpc._basics.devices import Array, namespace


def fill_partials(
    launch: Callable[..., None],
    arguments: tuple[Any, ...],
    entries: int,
    columns: int,
    chunk: int,
    dtype: Any,
) -> Array:
    """Allocate all levels, and call `launch(*arguments, partials, span)` for each, finest first."""
    slots: dict[int, int] = {}
    span = chunk
    while span < entries or not slots:  # so that small inputs all take the same launches
        slots[span] = 2 * (entries // span + 1)
        span *= chunk
    partials = namespace(arguments[0]).empty((sum(slots.values()), columns), dtype)
    for span, count in slots.items():
        launch(*arguments, partials, span, threads=count * columns)
    return partials
