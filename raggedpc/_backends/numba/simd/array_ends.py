"""Vector loads and stores on users' arrays, which have no padding at their end."""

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
