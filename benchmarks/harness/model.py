"""A model of more cores than the machine has. It is no measurement of them.

Each `for_each` runs its jobs in turn, and their times are dealt to lanes as a pool would deal
them. The longest lane is added to the serial time. Memory bandwidth and the GIL are ignored.
"""

from __future__ import annotations

import heapq
import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple
from unittest import mock

import raggedpc
from raggedpc._backends.numba.runtime import threads

LANES = 16


class Modelled(NamedTuple):
    seconds: float
    serial: float  # the part of them outside any shared `for_each`


class _Lanes:
    """Stands in for the pool, and for the loop in which a thread takes jobs."""

    def __init__(self) -> None:
        self.in_turn = self.dealt = 0.0
        self._helpers, self._is_sharing = 0, False

    def submit(self, *_: Any) -> None:
        self._helpers += 1

    def work(self, jobs: deque[Callable[[], Any]]) -> None:
        lanes, self._helpers = [0.0] * (self._helpers + 1), 0
        # Within a shared job the lanes are taken, so its own jobs count as serial.
        if self._is_sharing or len(lanes) == 1:
            for job in jobs:
                job()
            return
        self._is_sharing = True
        for job in jobs:
            heapq.heapreplace(lanes, lanes[0] + cpu_seconds(job))
        self._is_sharing = False
        self.in_turn += sum(lanes)
        self.dealt += max(lanes)


def cpu_seconds(call: Callable[[], Any]) -> float:
    """Freeing the result is not timed."""
    start = time.thread_time()
    _result = call()
    return time.thread_time() - start


def on_lanes(call: Callable[[], Any]) -> Modelled:
    lanes, before = _Lanes(), raggedpc.get_num_threads()
    raggedpc.set_num_threads(LANES)
    try:
        with mock.patch.multiple(threads, _pool=lambda _: lanes, _work=lanes.work):
            serial = cpu_seconds(call) - lanes.in_turn
    finally:
        raggedpc.set_num_threads(before)
    return Modelled(serial + lanes.dealt, serial)
