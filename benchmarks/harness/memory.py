"""The peak memory of one call."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import re
import tracemalloc
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np


def peak_and_output(call: Callable[[], Any]) -> tuple[int, int]:
    """Return the most bytes that a warmed-up call held at once, and the bytes of its result.

    The peak is the larger of two readings: Linux's resident high-water mark, which misses pages
    that the allocator had kept, and tracemalloc's, which sees only NumPy's and Numba's arrays.
    """
    call()
    gc.collect()
    resident = _reset_high_water_mark()
    tracemalloc.start()
    try:
        result = call()
        retained, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    if resident is not None:
        peak = max(peak, _status_bytes("VmHWM") - resident)
    # A result may refer to its input, which is no output: that was not allocated by the call.
    return peak, min(array_bytes(result), retained)


def array_bytes(result: object) -> int:
    """Return the size of the arrays in a result, each counted once."""
    total, seen, pending = 0, set(), [result]
    while pending:
        item = pending.pop()
        if id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, np.ndarray):
            total += item.nbytes
        elif isinstance(item, Mapping):
            pending.extend(item.values())
        elif isinstance(item, list | tuple) or type(item).__module__.startswith("raggedpc"):
            pending.extend(gc.get_referents(item))
        elif hasattr(item, "data_ptr"):  # a PyTorch tensor
            total += getattr(item, "nbytes", 0)
    return total


def _reset_high_water_mark() -> int | None:
    """Return the resident bytes that the mark starts from, or None where it cannot be reset."""
    with contextlib.suppress(OSError, AttributeError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)
    try:
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        return None
    return _status_bytes("VmRSS")


def _status_bytes(field: str) -> int:
    (kibibytes,) = re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024
