"""Other libraries, loaded on demand and held to our thread count."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import Any

from benchmarks.harness.records import version_of


class WrongAnswerError(Exception):
    """An answer failed its check, so its time means nothing."""


def expect(condition: object, message: str) -> None:
    """Fail an answer check with `message` unless `condition` holds."""
    if not condition:
        raise WrongAnswerError(message)


@dataclass(frozen=True)
class Peer:
    """One way to do the job with another library. Of several with one name, the fastest counts.

    `prepare` takes the imported `module`, converts the input outside the clock, and returns the
    call to time, which builds its own index. `check` takes our answer and the peer's.
    """

    name: str
    module: str
    prepare: Callable[[Any], Callable[[], Any]]
    check: Callable[[Any, Any], None]

    def load(self, threads: int) -> Any:
        """Import the module. Thread pools that ignore OMP_NUM_THREADS are limited here."""
        module = importlib.import_module(self.module)
        package = importlib.import_module(self.module.partition(".")[0])
        if package.__name__ == "open3d":
            package.utility.set_max_threads(threads)
        elif package.__name__ == "torch":
            package.set_num_threads(threads)
        return module

    def version(self) -> str:
        return version_of(self.module)


def over_clouds(function: Callable[[Any], Any], clouds: Sequence[Any], threads: int) -> list[Any]:
    """Apply a peer to each cloud, with a contiguous share of the clouds for each thread."""
    if threads == 1 or len(clouds) == 1:
        return [function(cloud) for cloud in clouds]
    share = -(-len(clouds) // threads)
    parts = [clouds[start : start + share] for start in range(0, len(clouds), share)]
    done = _pool(threads).map(lambda part: over_clouds(function, part, 1), parts)
    return [result for part in done for result in part]


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads)
