"""Planted faults: each fails the gate of the real CuPy on the host, and passes once mended."""

import numpy as np
import pytest

from raggedpc._backends.cuda.launcher import BLOCK_SIZE, Kernel
from tests.cuda.operations import OPERATIONS, assert_as_on_the_cpu, batch, contents
from tests.cuda.sample_kernels import sample_sources
from tests.cuda.test_operations import FIRST, compiled_anew
from tests.emulator import KernelError
from tests.ptx import barriers, counts, selection

pytestmark = pytest.mark.ptx
SOUND, FAULTY = BOTH = (False, True)


@pytest.fixture
def cupy(ptx_device):
    import cupy

    with sample_sources():
        yield cupy


@pytest.mark.parametrize(
    ("name", "blocks", "message"),
    [
        ("count_blocks", 2, "race between two blocks\n  at races.cu:7"),
        ("swap_lanes", 1, "race between two lanes of a warp\n  at races.cu:1[58]"),
        ("store_pair", 1, "misaligned address"),
    ],
)
def test_faults_that_leave_the_right_answer(cupy, name, blocks, message):
    kernel = Kernel("races.cu", name, BOTH)
    kernel[SOUND](cupy.zeros(BLOCK_SIZE, np.int32), blocks=blocks)
    with pytest.raises(KernelError, match=message):
        kernel[FAULTY](cupy.zeros(BLOCK_SIZE, np.int32), blocks=blocks)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("exit_before_barrier", (), "after some threads exited"),
        ("divergent_ballot", (), "deadlock"),
        ("overrun_shared", (BLOCK_SIZE,), "outside shared memory"),
    ],
)
def test_what_is_undefined_on_a_gpu(cupy, name, arguments, message):
    with pytest.raises(KernelError, match=message):
        Kernel("faults.cu", name)(cupy.zeros(1, np.int32), *arguments, blocks=1)


def test_floats_behave_as_on_a_gpu(cupy):
    whole = cupy.zeros(1, np.int32)
    Kernel("faults.cu", "truncate")(cupy.asarray([1e12], np.float32), whole, threads=1)
    assert whole.tolist() == [2**31 - 1]
    assert (cupy.asarray([1e-38], np.float32) * np.float32(0.01)).tolist() == [0]
    assert (cupy.ones(1) // 0.1).tolist() == [10]


def test_a_needless_barrier_escapes_and_a_needed_one_does_not(cupy, ptx_device):
    def passes():
        try:
            Kernel("races.cu", "wait_twice")(cupy.zeros(BLOCK_SIZE, np.int32), blocks=1)
        except KernelError:
            return False
        return True

    remover = barriers.Remover(ptx_device)
    remover.try_test("this test", passes)
    assert (remover.caught, remover.escaped) == ({"races.cu:29": "this test"}, {"races.cu:31"})
    assert "races.cu:17" in remover.unreached


def test_a_wrong_answer():
    name = "RaggedPointCloud.knn"
    found = dict(contents(OPERATIONS[name](batch(FIRST, "cuda:0"))))
    assert_as_on_the_cpu(name, FIRST, found)
    found["result.indices"][-1] += 1
    with pytest.raises(AssertionError, match="indices"):
        assert_as_on_the_cpu(name, FIRST, found)


def test_a_kernel_that_no_test_launches(ptx_device):
    with ptx_device.measure() as cost:
        OPERATIONS["RaggedPointCloud.knn"](batch(FIRST, "cuda:0"))
    missed = {name.partition(":")[2] for name in selection.unlaunched(cost)}
    assert missed
    assert missed.isdisjoint(name.partition("<")[0] for name in cost.kernels)


def test_one_more_call_wait_or_instruction_breaks_a_limit(cupy, ptx_device):
    def cost_of(count):
        values = cupy.ones(count, np.float32)
        with ptx_device.measure() as cost:
            scale = Kernel("faults.cu", "scale", BOTH)[SOUND]
            scale(values, count, np.float32(2), cupy.empty_like(values), threads=count)
            if count > BLOCK_SIZE:
                (values + 1).get()
        return cost

    lean = cost_of(BLOCK_SIZE)
    limits = counts.Case("", None, 1, 0, lean.warp_instructions)
    assert not counts.excesses(limits, lean)
    assert len(counts.excesses(limits, cost_of(BLOCK_SIZE + 1))) == 3


def test_a_compile_for_another_size(cupy, ptx_device):
    def add_in_the_narrowest_type(count):
        return cupy.zeros(count, np.min_scalar_type(count)) + 1

    assert not compiled_anew(ptx_device, add_in_the_narrowest_type, [60, 120])
    assert compiled_anew(ptx_device, add_in_the_narrowest_type, [60, 120, 300])
