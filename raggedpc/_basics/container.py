"""The limits that Linux control groups, of either version, set on this process."""

import functools
import math
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_MOUNT = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")
# The limit, the use, and the prefix of the statistics that include the groups below.
_MEMORY_FILES = (
    ("memory.max", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)


def memory_left() -> float:
    """The bytes below the tightest limit, or infinity. Cached files give way, so they are free."""
    left = math.inf
    for folder in _folders("memory"):
        for limit_file, use_file, prefix in _MEMORY_FILES:
            if limit := _numbers(folder / limit_file):
                words = _read(folder / "memory.stat").split()
                stats = dict(zip(words[::2], words[1::2], strict=False))
                cached = sum(int(stats.get(f"{prefix}{x}active_file", 0)) for x in ("", "in"))
                left = min(left, limit[0] - sum(_numbers(folder / use_file)) + cached)
    return max(left, 0)


@functools.cache
def cpu_quota() -> float:
    """The tightest quota in cores, rounded up, or infinity."""
    quotas = [
        _numbers(folder / "cpu.max")
        or _numbers(folder / "cpu.cfs_quota_us") + _numbers(folder / "cpu.cfs_period_us")
        for folder in _folders("cpu")
    ]
    return min((math.ceil(q[0] / q[1]) for q in quotas if len(q) == 2), default=math.inf)


def _folders(controller: str) -> Iterator[Path]:
    """Of the process's group and those above it. A container sees only the last, as its own."""
    for line in _read(_MEMBERSHIP).splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = PurePosixPath(name.lstrip("/"))
            for each in (group, *group.parents):
                yield _MOUNT / (controller if controllers else "") / each


def _numbers(path: Path) -> list[int]:
    """Without "max" and "-1", which mean no limit."""
    return [int(word) for word in _read(path).split() if word.isdecimal()]


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:
        return ""
