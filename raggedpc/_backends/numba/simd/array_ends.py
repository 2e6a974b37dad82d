"""Vector loads and stores on arrays that have no `STORE_ROOM`, such as users' and outputs."""

from typing import Any

from raggedpc._backends.numba.runtime.compiling import helper
from raggedpc._backends.numba.simd.vectors import LANES, load, store
from raggedpc._basics.devices import Array


@helper
def load_within(values: Array, at: int, spare: Array) -> Any:
    """The lanes of the flat `values` from `at` on. Those past its end come from `spare`."""
    if at + LANES <= len(values):
        return load(values, at)
    for lane in range(LANES):
        if at + lane < len(values):
            spare[lane] = values[at + lane]
    return load(spare, 0)


@helper
def store_within(out: Array, at: int, vector: Any, spare: Array) -> None:
    """Write the lanes to the flat `out` from `at` on, and drop those past its end."""
    if at + LANES <= len(out):
        store(out, at, vector)
        return
    store(spare, 0, vector)
    for lane in range(LANES):
        if at + lane < len(out):
            out[at + lane] = spare[lane]


@helper
def copy_exactly(source: Array, target: Array, size: int) -> None:
    """Writes nothing past the end, where another thread may be at work."""
    if size < LANES:
        for at in range(size):
            target[at] = source[at]
        return
    for at in range(0, size - LANES, LANES):
        store(target, at, load(source, at))
    store(target, size - LANES, load(source, size - LANES))
