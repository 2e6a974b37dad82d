"""The benchmark harness must be able to say no. Time here is a fake clock that calls advance."""

import numpy as np
import pytest

from benchmarks.harness import Bench, Peer, expect, hostile, memory, model, publish, tables, timing
from benchmarks.harness.records import SECTIONS, Record, Results, describe_machine


class Rig:
    def __init__(self):
        self.now, self.records = 0.0, []
        timer = timing.Timer(lambda: self.now, budget=1e-9)
        self.bench = Bench("operation", 1, SECTIONS, timer, self.records.append)

    def taking(self, seconds, result=None):
        def call():
            self.now += seconds
            return result

        return call

    def peer(self, name, seconds, *, answer=1, module="math"):
        def check(ours, theirs):
            expect(ours == theirs, "answers differ")

        return Peer(name, module, lambda _: self.taking(seconds, answer), check)


@pytest.fixture
def rig(monkeypatch):
    monkeypatch.setattr(timing, "_IDLE_TIMEOUT_SECONDS", 0)
    return Rig()


def test_the_ratio_is_to_the_fastest_peer_with_a_right_answer(rig):
    peers = [
        rig.peer("tuned", 8),
        rig.peer("tuned", 4),
        rig.peer("slow", 16),
        rig.peer("wrong", 1, answer=2),
        rig.peer("absent", 1, module="raggedpc.no_such_peer"),
    ]
    rig.bench.compare("case", rig.taking(2, 1), peers, target=3)
    error, missing, speed = rig.records
    assert (error.section, error.case) == ("error", "case, wrong")
    assert (missing.section, missing.case) == ("missing", "absent")
    assert (speed.value, speed.details["peers"]) == (2, {"tuned": 4, "slow": 16})
    assert list(tables.shortfalls(rig.records)) == ["Targets missed", "Not measured", "Failed"]


def test_one_slower_case_spoils_a_good_mean(rig):
    for seconds in (128, 0.5):
        rig.bench.compare("case", rig.taking(1, 1), [rig.peer("peer", seconds)], target=3)
    (standing,) = tables.standings(rig.records)
    assert standing.mean == pytest.approx(8)
    assert standing.holds is False


def test_missing_scans_are_reported(rig, monkeypatch, tmp_path):
    monkeypatch.setenv("RAGGEDPC_DATA", str(tmp_path))
    assert [workload.name for workload in rig.bench.workloads()] == ["512 small clouds"]
    assert [record.case for record in rig.records] == ["street", "room", "aerial"]


@pytest.mark.parametrize(
    ("time_power", "output_power", "holds"), [(1, 1, True), (2, 1, False), (2, 2, True)]
)
@pytest.mark.parametrize("full_seconds", [1, 100])
def test_growth(rig, time_power, output_power, holds, full_seconds):
    def prepare(workload):
        size = len(workload.points)
        seconds = full_seconds * (size / 1000) ** time_power
        return rig.taking(seconds, np.empty(size**output_power))

    rig.bench.growth(prepare, [hostile.FAR_OUTLIER], shrink=400)
    assert [record.details["backend"] for record in rig.records] == ["numba", "numpy"]
    for record in rig.records:
        assert record.value == pytest.approx(10**time_power)
        assert record.holds is holds
        assert record.details["sizes"] == ([100, 1000] if full_seconds == 1 else [10, 100])


def test_the_model_deals_shared_jobs_to_lanes_and_adds_the_rest(monkeypatch):
    from raggedpc._backends.numba.runtime.threads import for_each

    spent = []
    monkeypatch.setattr(model.time, "thread_time", lambda: sum(spent))

    def call():
        spent.append(5)
        for_each(spent.append, [4, 1, 1, 3], threads=2)  # lanes of 4, and 1 + 1 + 3
        for_each(spent.append, [2, 2], threads=1)

    assert model.on_lanes(call) == (14, 9)


def test_memory_tells_scratch_from_output():
    peak, output = memory.peak_and_output(lambda: np.ones(4_000_000)[::4].copy())
    assert output == 8_000_000
    assert peak >= 40_000_000


@pytest.mark.parametrize("shape", [*hostile.ALL, hostile.PRIORITY_LINE], ids=lambda s: s.name)
def test_hostile_shapes_are_valid_batches(shape):
    assert shape.make(250).batch.num_points == 250


def test_saving_replaces_only_what_ran(tmp_path):
    path, machine = tmp_path / "results.json", describe_machine(2, "wall time")
    speed, growth, other = (
        Record("speed", "a", "old"),
        Record("growth", "a", ""),
        Record("", "b", ""),
    )
    Results(machine, {"a": [speed, growth], "b": [other]}).merge_into(path, list(SECTIONS))
    newer = Record("speed", "a", "new")
    Results(machine, {"a": [newer]}).merge_into(path, ["speed"])
    assert Results.load(path).records == [growth, newer, other]
    Results(describe_machine(1, "CPU time"), {"a": [newer]}).merge_into(path, ["speed"])
    assert Results.load(path).records == [newer]


def test_publishing_rewrites_only_between_the_markers(rig, tmp_path):
    pytest.importorskip("matplotlib")
    rig.bench.named("knn").compare("case", rig.taking(1, 1), [rig.peer("peer", 7)], target=3)
    page = tmp_path / "page.md"
    page.write_text(f"head\n{publish.START}stale{publish.END}\ntail")
    publish.publish(Results(describe_machine(1, "wall time"), {"a": rig.records}), page)
    text = page.read_text()
    assert text.startswith("head\n")
    assert text.endswith("\ntail")
    assert "stale" not in text
    assert "**7.0x**" in text
    assert "7.0x" in (tmp_path / publish.CHART).read_text()
