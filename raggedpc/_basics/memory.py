"""Refusing a result that cannot fit, before it is allocated."""

import os
from pathlib import Path

from raggedpc._basics.devices import Array, is_cuda, namespace, on_own_device

# Asking the system costs more than a small call does.
_ALWAYS_FITS = 64 << 20
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
# Of 8 bytes each: a few such arrays fit an L2 cache.
_CACHED_ROWS = 1 << 15


def require_memory(like: Array, size: int, what: str, ways_out: str) -> None:
    """Raise `MemoryError` unless `size` bytes are free on the device of the array `like`."""
    if size <= _ALWAYS_FITS:
        return
    free = _free_on_gpu(like) if is_cuda(like) else _free_on_host()
    if size > free:
        raise MemoryError(
            f"{what} would take {size / 2**30:,.1f} GiB, and {free / 2**30:,.1f} GiB is free. "
            f"{ways_out}"
        )


@on_own_device
def _free_on_gpu(like: Array) -> int:
    cupy = namespace(like)
    return int(cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes())


def _free_on_host() -> int:
    limits = [int(text) for text in map(_read, _CGROUP_LIMITS) if text.isdecimal()]
    kibibytes = [
        int(line.split()[1])
        for line in _read("/proc/meminfo").splitlines()
        if line.startswith(("MemAvailable:", "SwapFree:"))
    ]
    if kibibytes:
        limits.append(sum(kibibytes) << 10)
    elif hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    # Windows does not overcommit, so there the allocation itself fails cleanly.
    return min(limits, default=2**62)


def _read(path: str) -> str:
    try:
        return Path(path).read_text().strip()
    except OSError:
        return ""


def cached_runs(array: Array) -> list[slice]:
    """Runs of rows that stay in a CPU's cache over many array operations. A GPU takes them all."""
    if is_cuda(array):
        return [slice(None)]
    return [slice(start, start + _CACHED_ROWS) for start in range(0, len(array), _CACHED_ROWS)]
