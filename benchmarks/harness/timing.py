"""Best-of-several timing within a time budget."""

from __future__ import annotations

import gc
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

_MAX_REPEATS = 200
_ROUNDS = 3  # contenders take turns, so that a slow spell of the machine hits them all
_IDLE_PROBE_SECONDS = 0.01
_IDLE_TIMEOUT_SECONDS = 0.5  # longer than OpenMP runtimes spin by default


def wait_until_idle() -> None:
    """Wait for the threads that OpenMP or TBB leave spinning after a call to fall asleep."""
    deadline = time.perf_counter() + _IDLE_TIMEOUT_SECONDS
    while time.perf_counter() < deadline:
        before = time.process_time()
        time.sleep(_IDLE_PROBE_SECONDS)
        if time.process_time() - before < _IDLE_PROBE_SECONDS / 10:
            return


class SelfTimed(NamedTuple):
    """What a call returns if its work was done, and timed, in another process."""

    result: Any
    wall_seconds: float
    cpu_seconds: float


@dataclass(frozen=True)
class Timer:
    """Times calls on `clock`, and spends about `budget` seconds on each."""

    clock: Callable[[], float]
    budget: float

    def once(self, call: Callable[[], Any]) -> tuple[float, Any]:
        """Return the seconds and the result. Freeing the result is not timed."""
        gc.disable()
        try:
            start = self.clock()
            result = call()
            seconds = self.clock() - start
        finally:
            gc.enable()
        if isinstance(result, SelfTimed):
            is_cpu_time = self.clock is time.process_time
            return result.cpu_seconds if is_cpu_time else result.wall_seconds, result.result
        return seconds, result

    def race(self, calls: Sequence[Callable[[], Any]]) -> list[float]:
        """Return the best time of each call. One that overruns its budget is not repeated."""
        samples: list[list[float]] = [[] for _ in calls]
        for round_number in range(1, _ROUNDS + 1):
            allowed = self.budget * round_number / _ROUNDS
            repeats = _MAX_REPEATS * round_number // _ROUNDS
            for call, seconds in zip(calls, samples, strict=True):
                if sum(seconds) < allowed:
                    wait_until_idle()
                while sum(seconds) < allowed and len(seconds) < repeats:
                    seconds.append(self.once(call)[0])
        return [min(seconds) for seconds in samples]
