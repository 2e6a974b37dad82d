"""The measurements that a benchmark can ask for."""

from __future__ import annotations

import contextlib
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import raggedpc
from benchmarks.harness import hostile, memory, model, workloads
from benchmarks.harness.peers import Peer, WrongAnswerError
from benchmarks.harness.records import Record
from benchmarks.harness.timing import Timer, wait_until_idle
from benchmarks.harness.workloads import MissingDataError, Workload

Call = Callable[[], Any]
Prepare = Callable[[Workload], Call]

BYTES_PER_POINT = 200
GROWTH_LIMIT = 15.0  # for ten times the points
TWO_THREAD_TARGET = 1.7  # on a sweep
MODEL_TARGET = 8.0
OUTLIER_LIMIT = 1.5  # for time and for memory
_MODEL_POINTS, _MODEL_REPEATS = 2_000_000, 3
_SETTLED_SECONDS = 1.0  # a first call this long owes little to warming up
_TWIN_SHRINK = 20  # the twins are measured on this many times fewer points
_SLOWEST_GROWTH_CALL = 3.0  # seconds; a size that is predicted to take longer is not run
_GROWTH_BUDGET_SHARE = 0.3  # there are many more growth cases than others


@dataclass(frozen=True)
class Bench:
    """Measures one operation. A method whose section was not asked for does nothing."""

    operation: str
    threads: int
    sections: Sequence[str]
    timer: Timer
    report: Callable[[Record], None]

    def named(self, operation: str) -> Bench:
        """The same bench, reporting under another operation's name."""
        return replace(self, operation=operation)

    def workloads(self, *sources: Callable[[], Workload]) -> Iterator[Workload]:
        """Yield the given workloads, by default the standard four, and report missing ones."""
        for source in sources or workloads.STANDARD:
            try:
                yield source()
            except MissingDataError as reason:
                self.missing(getattr(source, "__name__", "data"), str(reason))

    def missing(self, what: str, reason: str) -> None:
        self.report(Record("missing", self.operation, what, note=reason))

    def compare(
        self,
        case: str,
        ours: Call,
        peers: Iterable[Peer],
        *,
        target: float | None = None,
        floor: float | None = 1.0,
    ) -> None:
        """Check the peers' answers against ours, then time all.

        `target` is the least geometric mean of the operation's ratios, `floor` this case's least.
        """
        if "speed" not in self.sections:
            return
        with self._reporting_errors(case):
            answer = ours()
            entries = [
                entry for peer in peers if (entry := self._checked(peer, case, answer)) is not None
            ]
            del answer
            fastest = min((first for *_, first in entries), default=0)
            rivals = [entry for entry in entries if entry[2] <= max(fastest, _SETTLED_SECONDS)]
            seconds, *others = self.timer.race([ours, *(call for _, call, _ in rivals)])
            again = [(peer, best) for (peer, *_), best in zip(rivals, others, strict=True)]
            times: dict[str, float] = {}
            for peer, taken in [*((peer, first) for peer, _, first in entries), *again]:
                times[peer.name] = min(taken, times.get(peer.name, taken))
            versions = {peer.module.split(".")[0]: peer.version() for peer, *_ in entries}
            ratio = min(times.values()) / seconds if times else None
            details = {"ours": seconds, "peers": times, "target": target, "versions": versions}
            self.report(Record("speed", self.operation, case, ratio, floor, details))

    def scaling(self, case: str, call: Call, *, target: float | None = TWO_THREAD_TARGET) -> None:
        """Time a call on one thread and on two."""
        if "threads" not in self.sections:
            return
        if self.threads < 2 or self.timer.clock is time.process_time:
            self.missing("two threads against one", "this run has one thread")
            return

        def on(threads: int) -> Any:
            raggedpc.set_num_threads(threads)
            return call()

        with self._reporting_errors(case):
            try:
                on(2)
                one, two = self.timer.race([lambda: on(1), lambda: on(2)])
            finally:
                raggedpc.set_num_threads(self.threads)
            details = {"one": one, "two": two}
            self.report(Record("threads", self.operation, case, one / two, target, details))

    def model(self, prepare: Prepare, *, target: float | None = MODEL_TARGET) -> None:
        """Model a call on 2 million points on 16 lanes, against its CPU time on one thread."""
        if "model" not in self.sections:
            return
        for workload in self.workloads(lambda: workloads.tiled(_MODEL_POINTS)):
            with self._reporting_errors(workload.name):
                call = prepare(workload)
                raggedpc.set_num_threads(1)
                try:
                    one = min(model.cpu_seconds(call) for _ in range(_MODEL_REPEATS))
                finally:
                    raggedpc.set_num_threads(self.threads)
                lanes, serial = min(model.on_lanes(call) for _ in range(_MODEL_REPEATS))
                details = {"one": one, "lanes": lanes, "serial": serial}
                self.report(
                    Record("model", self.operation, workload.name, one / lanes, target, details)
                )

    def memory(self, case: str, call: Call, num_points: int) -> None:
        """Measure peak memory beyond the output, in bytes a point."""
        if "memory" not in self.sections:
            return
        with self._reporting_errors(case):
            peak, output = memory.peak_and_output(call)
            extra, details = (peak - output) / num_points, {"peak": peak, "output": output}
            self.report(Record("memory", self.operation, case, extra, BYTES_PER_POINT, details))

    def outlier(self, workload: Workload, prepare: Prepare) -> None:
        """Measure how time and peak memory change when one point moves to 1e12."""
        if "outlier" not in self.sections:
            return
        with self._reporting_errors(f"{workload.name}, with an outlier"):
            calls = [prepare(workload), prepare(workload.with_outlier())]
            peaks = [memory.peak_and_output(call)[0] for call in calls]
            seconds = self.timer.race(calls)
            change = max(seconds[1] / seconds[0], peaks[1] / peaks[0])
            details = {"seconds": seconds, "peaks": peaks}
            self.report(
                Record("outlier", self.operation, workload.name, change, OUTLIER_LIMIT, details)
            )

    def growth(
        self,
        prepare: Prepare,
        shapes: Iterable[hostile.Shape] = hostile.ALL,
        *,
        shrink: int = 1,
        twin_shrink: int = _TWIN_SHRINK,
    ) -> None:
        """Time each shape at n and 10 n points, 10 n being its full size over the shrink."""
        if "growth" not in self.sections:
            return
        for shape in shapes:
            for backend, divisor in (("numba", shrink), ("numpy", max(shrink, twin_shrink))):
                with (
                    self._reporting_errors(f"{shape.name}, {backend}"),
                    raggedpc.use_backend(backend),
                ):
                    self._grow(prepare, shape, shape.full_size // divisor, backend)

    def figure(self, case: str, seconds: float, *, limit: float | None = None) -> None:
        """Report a start-up time that the benchmark measured itself."""
        self.report(Record("startup", self.operation, case, seconds, limit))

    def _checked(self, peer: Peer, case: str, answer: Any) -> tuple[Peer, Call, float] | None:
        """Return a peer's call and first time, unless it is missing or its answer differs."""
        try:
            module = peer.load(self.threads)
        except (ImportError, OSError) as reason:
            self.missing(peer.name, str(reason))
            return None
        with self._reporting_errors(f"{case}, {peer.name}"):
            call = peer.prepare(module)
            wait_until_idle()
            seconds, theirs = self.timer.once(call)
            peer.check(answer, theirs)
            return peer, call, seconds
        return None

    def _grow(self, prepare: Prepare, shape: hostile.Shape, full_size: int, backend: str) -> None:
        """Climb by tens to the full size, stopping short where quadratic time would hang."""
        timer = replace(self.timer, budget=self.timer.budget * _GROWTH_BUDGET_SHARE)
        sizes, note = [full_size // 100, full_size // 10], ""
        calls = [prepare(shape.make(size)) for size in sizes]
        outputs = [memory.array_bytes(call()) for call in calls]  # this also compiles
        seconds = [timer.once(call)[0] for call in calls]
        if seconds[1] * max(10, seconds[1] / seconds[0]) > _SLOWEST_GROWTH_CALL:
            note = f"too slow to try at {full_size:,} points"
        else:
            sizes, calls = [sizes[1], full_size], [calls[1], prepare(shape.make(full_size))]
            first, result = timer.once(calls[1])
            seconds, outputs = [seconds[1], first], [outputs[1], memory.array_bytes(result)]
            del result
        seconds = [min(pair) for pair in zip(seconds, timer.race(calls), strict=True)]
        output_growth = outputs[1] / max(outputs[0], 1)
        # Edge effects let a linear output grow a little over tenfold: that earns no allowance.
        limit = GROWTH_LIMIT * (output_growth / 10 if output_growth > GROWTH_LIMIT else 1)
        details = {"backend": backend, "sizes": sizes, "seconds": seconds}
        growth = seconds[1] / seconds[0]
        self.report(Record("growth", self.operation, shape.name, growth, limit, details, note))

    @contextlib.contextmanager
    def _reporting_errors(self, case: str) -> Iterator[None]:
        """Record a failure and go on, so that one bad case does not cost the others."""
        try:
            yield
        except Exception as error:
            if not isinstance(error, WrongAnswerError):
                traceback.print_exc()
            note = f"{type(error).__name__}: {error}"
            self.report(Record("error", self.operation, case, note=note))
