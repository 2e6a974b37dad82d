"""The emulator's settings and counters."""

import contextlib
import dataclasses
import gc
import os
import random

ORDERS = ("forward", "reverse", "shuffled")


@dataclasses.dataclass
class Cost:
    """What a stretch of code asked of the device."""

    launches: int = 0  # Kernels and CuPy array calls.
    host_waits: int = 0
    kernels: list = dataclasses.field(default_factory=list)  # Instantiations, in launch order.
    threads: int = 0  # Over all kernels.
    array_elements: int = 0  # Of the largest operand or result, summed over the array calls.
    bytes_to_host: int = 0
    peak_bytes: int = 0  # Of arrays, beyond those that existed at the start.
    # With work=True: basic blocks run by all threads, and by the busiest thread of any launch.
    work: int | None = None
    max_thread_work: int | None = None
    _bytes: int = dataclasses.field(default=0, repr=False)


class Emulator:
    """Settings, and totals since it was installed."""

    def __init__(self):
        self.order = "varied"
        self.memory_bytes = 16 << 30  # Of each device.
        self.process = None  # The id of the first one to use a device.
        self.total = Cost()
        self._costs = [self.total]
        # Each test gets orders of its own, and the same ones on every run.
        self._random = random.Random(os.environ.get("PYTEST_CURRENT_TEST", ""))

    @property
    def launches(self):
        return self.total.launches

    @property
    def host_waits(self):
        return self.total.host_waits

    @contextlib.contextmanager
    def measure(self, *, work=False):
        """Yield the `Cost` of the block. Counting work takes a second, slower build."""
        cost = Cost(work=0, max_thread_work=0) if work else Cost()
        self._costs = [*self._costs, cost]
        gc.freeze()  # Earlier garbage, freed within the block, would lower its peak.
        try:
            yield cost
        finally:
            gc.unfreeze()
            self._costs = [other for other in self._costs if other is not cost]

    @property
    def counts_work(self):
        return any(cost.work is not None for cost in self._costs)

    def next_order(self):
        """Return the scheduler's code for the next launch: 0, 1, or the seed of a shuffle."""
        order = self._random.choice(ORDERS) if self.order == "varied" else self.order
        return self._random.randrange(2, 2**32) if order == "shuffled" else ORDERS.index(order)

    def record_array_call(self, elements):
        for cost in self._costs:
            cost.launches += 1
            cost.array_elements += elements

    def record_kernel(self, name, threads, work, max_thread_work):
        for cost in self._costs:
            cost.launches += 1
            cost.kernels.append(name)
            cost.threads += threads
            if cost.work is not None:
                cost.work += work
                cost.max_thread_work = max(cost.max_thread_work, max_thread_work)

    def record_host_wait(self, nbytes):
        for cost in self._costs:
            cost.host_waits += 1
            cost.bytes_to_host += nbytes

    def record_allocation(self, nbytes):
        """Note an allocation, or a release if `nbytes` is negative."""
        for cost in self._costs:
            cost._bytes += nbytes
            cost.peak_bytes = max(cost.peak_bytes, cost._bytes)


emulator = Emulator()
