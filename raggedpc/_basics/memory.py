"""Refusing a result that cannot fit, before it is allocated."""

import contextlib

import numpy as np

from raggedpc._basics.container import memory_left
from raggedpc._basics.devices import Array, is_cuda, namespace, on_own_device

# Asking the system costs more than a small call does.
_ALWAYS_FITS = 64 << 20
# Of 8 bytes each: a few such arrays fit an L2 cache.
_CACHED_ROWS = 1 << 15


def require_memory(like: Array, size: int, what: str, ways_out: str) -> None:
    """Raise `MemoryError` unless `size` bytes are free on the device of the array `like`."""
    if size <= _ALWAYS_FITS:
        return
    free = _free_on_gpu(like, size) if is_cuda(like) else _free_on_host()
    if size > free:
        raise MemoryError(
            f"{what} would take {size / 2**30:,.1f} GiB, and {free / 2**30:,.1f} GiB is free. "
            f"{ways_out}"
        )


def require_room_for_copies(array: Array, count: int) -> None:
    """As `require_memory`, for `count` of the entries along the first axis of `array`."""
    size = count * array.nbytes // max(len(array), 1)
    if size > _ALWAYS_FITS:
        what = f"{count:,} entries of {array.dtype}, each of shape {array.shape[1:]},"
        require_memory(array, size, what, "Take fewer at a time. A result's reduce copies none.")


@on_own_device
def _free_on_gpu(like: Array, wanted: int) -> int:
    cupy = namespace(like)
    free = int(cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes())
    if free < wanted:
        # Only the allocator knows what another pool, such as RMM's or PyTorch's, holds in reserve.
        with contextlib.suppress(MemoryError, RuntimeError, OverflowError, ValueError):
            return int(cupy.empty(wanted, np.uint8).size)
    return free


def _free_on_host() -> float:
    import psutil

    return min(psutil.virtual_memory().available + psutil.swap_memory().free, memory_left())


def cached_runs(array: Array) -> list[slice]:
    """Runs of rows that stay in a CPU's cache over many array operations. A GPU takes them all."""
    if is_cuda(array):
        return [slice(None)]
    return [slice(start, start + _CACHED_ROWS) for start in range(0, len(array), _CACHED_ROWS)]
