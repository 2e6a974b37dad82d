"""The stand-in refuses what would go wrong on a GPU, and counts truly."""

import sys
import types

import numpy as np
import pytest

from raggedpc._backends.cuda.launcher import Kernel
from tests import emulator
from tests.cuda.sample_kernels import sample_sources

walk = Kernel("helpers.cu", "walk")
take_tickets = Kernel("helpers.cu", "take_tickets")


@pytest.fixture
def cupy(emulated):
    with sample_sources():
        yield sys.modules["cupy"]


def test_whatever_was_cupy_is_put_back(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", before := types.ModuleType("cupy"))
    with emulator.installed() as running:
        assert sys.modules["cupy"] is not before
        assert emulator.current() is running
    assert sys.modules["cupy"] is before
    with pytest.raises(RuntimeError, match="not installed"):
        emulator.current()


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("np.asarray(x)", TypeError),
        ("np.arange(4)[x]", TypeError),
        ("x + np.arange(4)", TypeError),
        ("np.arange(4) + x", TypeError),
        ("x + [1, 2, 3, 4]", TypeError),
        ("x[np.arange(2)]", TypeError),
        ("x[:] = np.arange(4)", TypeError),
        ("x[:2] = [1, 2]", TypeError),
        ("cupy.concatenate([x, [1]])", TypeError),
        ("cupy.cumsum([1, 2])", TypeError),
        ("cupy.empty(x[1])", TypeError),
        ("range(x[1])", TypeError),
        ("x[x + 1]", IndexError),
        ("x[x // 2] = x", ValueError),
        ("x.flags.writeable = False", AttributeError),
        ("cupy.add.reduceat", AttributeError),
        ("cupy.errstate", AttributeError),
        ("cupy.linalg", AttributeError),
        ("x @ x", TypeError),
        ("cupy.asarray(['a'])", ValueError),
        ("with cupy.cuda.Device(1): x + 1", ValueError),
        ("cupy.empty(1 << 40)", MemoryError),
    ],
)
def test_refusals(cupy, code, error):
    with pytest.raises(error):
        exec(code, {"np": np, "cupy": cupy, "x": cupy.arange(4)})


@pytest.mark.parametrize(
    ("code", "launches", "waits"),
    [
        ("x[1:].reshape(3, 1).T[0, 0]", 0, 0),
        ("x.astype(x.dtype, copy=False)", 0, 0),
        ("(x * 2).cumsum()", 2, 0),
        ("x += 1", 1, 0),
        ("x[x > 1] = 0", 2, 1),
        ("cupy.copyto(x, 0, where=x > 1)", 2, 0),
        ("x[x > 1]", 2, 1),
        ("int(x.sum())", 1, 1),
        ("1 if x.any() else 0", 1, 1),
        ("x.tolist()", 0, 1),
        ("x.repeat(2)", 1, 0),
        ("x.repeat(x)", 1, 1),
        ("cupy.nonzero(x)", 1, 1),
        ("cupy.bincount(x)", 1, 2),
    ],
)
def test_launches_and_waits_are_counted(cupy, code, launches, waits):
    x = cupy.arange(4)
    with emulator.measure() as cost:
        exec(code, {"cupy": cupy, "x": x})
    assert (cost.launches, cost.host_waits) == (launches, waits)


def test_an_empty_array_is_a_null_pointer(cupy):
    assert cupy.empty((0, 3)).data.ptr == cupy.arange(0).data.ptr == 0


def test_new_memory_is_poisoned_and_counted(cupy):
    with emulator.measure() as cost:
        for _ in range(3):
            assert int(cupy.empty(100, np.int32)[99]) == 0x7B7B7B7B
    assert cost.peak_bytes == 400


def test_work_follows_the_loops_that_threads_run(cupy):
    def cost_of(steps):
        steps = cupy.asarray(steps, np.int32)
        with emulator.measure(work=True) as cost:
            walk(steps, len(steps), cupy.empty_like(steps), threads=len(steps))
        return cost

    even, skewed = cost_of([100] * 100), cost_of([10_000] + [0] * 99)
    assert even.kernels == ["walk"]
    assert even.work >= 10_000
    assert skewed.work == pytest.approx(even.work, rel=0.1)
    assert skewed.max_thread_work > 80 * even.max_thread_work


def test_thread_orders(cupy):
    def tickets():
        out = cupy.empty(192, np.int32)
        take_tickets(cupy.zeros(1, np.int32), out, blocks=3, block_size=64)
        return tuple(out.tolist())

    forward = tuple(range(192))
    emulator.current().order = "forward"
    assert tickets() == forward
    emulator.current().order = "reverse"
    assert tickets() == forward[::-1]
    emulator.current().order = "shuffled"
    assert tuple(sorted(tickets())) == forward
    assert tickets() != tickets()

    runs = []
    for _ in range(2):
        with emulator.installed():
            runs.append([tickets() for _ in range(30)])
    assert runs[0] == runs[1]
    assert {forward, forward[::-1]} < set(runs[0])


@pytest.mark.parametrize("ordering", ["synchronize", "event", "dlpack"])
def test_unordered_streams_race(cupy, ordering):
    side = cupy.cuda.Stream(non_blocking=True)
    with side:
        late = cupy.arange(4)
    with pytest.raises(emulator.StreamRaceError):
        late + 1
    with pytest.raises(emulator.StreamRaceError):
        late.get()

    if ordering == "synchronize":
        side.synchronize()
    elif ordering == "event":
        cupy.cuda.get_current_stream().wait_event(side.record())
    else:
        with side:
            late.__dlpack__(stream=1)
    assert (late + 1).tolist() == [1, 2, 3, 4]


def test_a_blocking_stream_is_ordered_with_the_default_one(cupy):
    with cupy.cuda.Stream():
        late = cupy.arange(2)
    assert late.tolist() == [0, 1]
