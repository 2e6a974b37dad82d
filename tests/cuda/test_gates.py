"""Planted faults: each makes a gate fail, while the mended kernel passes it."""

import subprocess
import sys

import numpy as np
import pytest

from raggedpc._backends.cuda.launcher import BLOCK_SIZE, Kernel, load_source
from tests import emulator
from tests.backends import host
from tests.cuda import nvrtc
from tests.cuda.sample_kernels import sample_sources
from tests.emulator import sanitize

SOUND, FAULTY = BOTH = (False, True)
reverse_block = Kernel("faults.cu", "reverse_block", BOTH)
shift_lanes = Kernel("faults.cu", "shift_lanes", BOTH)
scale = Kernel("faults.cu", "scale", BOTH)


@pytest.fixture(autouse=True)
def _sources():
    with sample_sources():
        yield


def failing_orders(emulated, kernel, expected):
    failing = set()
    for order in ("forward", "reverse", "shuffled"):
        emulated.emulator.order = order
        out = emulated.array(np.zeros(BLOCK_SIZE, np.int32))
        kernel(emulated.array(np.arange(BLOCK_SIZE, dtype=np.int32)), out, blocks=1)
        if not np.array_equal(host(out), expected):
            failing.add(order)
    return failing


def test_missing_block_barrier(emulated):
    expected = np.arange(BLOCK_SIZE)[::-1]
    assert not failing_orders(emulated, reverse_block[SOUND], expected)
    assert len(failing_orders(emulated, reverse_block[FAULTY], expected)) == 3


def test_missing_warp_barrier_that_forward_order_hides(emulated):
    expected = np.arange(BLOCK_SIZE) - (np.arange(BLOCK_SIZE) % 32 > 0)
    assert not failing_orders(emulated, shift_lanes[SOUND], expected)
    assert failing_orders(emulated, shift_lanes[FAULTY], expected) == {"reverse", "shuffled"}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("exit_before_barrier", "after some threads exited"),
        ("divergent_barriers", "different __syncthreads"),
        ("divergent_ballot", "deadlock"),
        ("shuffle_from_exited", "a lane that exited"),
    ],
)
def test_misused_barrier(emulated, name, message):
    with pytest.raises(emulator.KernelError, match=message):
        Kernel("faults.cu", name)(emulated.array([0], np.int32), blocks=2)
    # The next launch is not harmed.
    assert not failing_orders(emulated, reverse_block[SOUND], np.arange(BLOCK_SIZE)[::-1])


@pytest.mark.parametrize(
    ("position", "wrong", "message"),
    [
        (1, np.int32(3), "argument 1 .* must be int64, not int32"),
        (2, np.float64(2), "argument 2 .* must be float32, not float64"),
        (2, 2, "argument 2 .* must be float32, not int64"),
        (2, 2.0, "argument 2 .* is a float"),
        (0, np.ones(3, np.float32), "argument 0 .* is a host array"),
    ],
)
def test_wrong_argument(emulated, position, wrong, message):
    values, out = (emulated.array([1, 2, 3], np.float32) for _ in range(2))
    arguments = [values, 3, np.float32(2), out]
    scale[SOUND](*arguments, threads=3)
    assert host(out).tolist() == [2, 4, 6]
    arguments[position] = wrong
    with pytest.raises(TypeError, match=message):
        scale[SOUND](*arguments, threads=3)


def test_wrong_array_type_and_argument_count(emulated):
    floats, doubles = emulated.array([1], np.float32), emulated.array([1], np.float64)
    with pytest.raises(TypeError, match="float32, not a device array of float64"):
        scale[SOUND](doubles, 1, np.float32(2), floats, threads=1)
    with pytest.raises(TypeError, match="takes 4 arguments, not 3"):
        scale[SOUND](floats, 1, floats, threads=1)


def test_host_array_that_bypasses_the_launcher(emulated):
    import cupy

    module = cupy.RawModule(code=load_source("faults.cu"), name_expressions=["scale<false>"])
    arguments = (np.ones(1, np.float32), 1, np.float32(2), cupy.empty(1, np.float32))
    with pytest.raises(TypeError, match="not a host array"):
        module.get_function("scale<false>")((1,), (32,), arguments)


def test_write_past_the_end_breaks_a_guard(emulated):
    import cupy

    arguments = (cupy.ones(5, np.float32), 5, np.float32(2), cupy.empty(5, np.float32))
    scale[SOUND](*arguments, threads=5)
    with pytest.raises(emulator.KernelError, match="wrote outside argument 3"):
        scale[FAULTY](*arguments, threads=5)


SANITIZED_SCRIPT = """
import functools
import numpy as np
from raggedpc._backends.cuda.launcher import Kernel
from tests import emulator
from tests.cuda.sample_kernels import sample_sources

def kernel(name, *arguments):
    return functools.partial(Kernel("faults.cu", name, *zip(arguments))[arguments], threads=5)

with emulator.installed(), sample_sources():
    import cupy
    floats, ints = cupy.ones(5, np.float32), cupy.ones(5, np.int32)
    {sound}
    print("the sound launch passed", flush=True)
    {faulty}
"""


@pytest.mark.emulated
@pytest.mark.parametrize(
    ("sound", "faulty", "report"),
    [
        pytest.param(
            "kernel('scale', False)(floats, 5, np.float32(2), floats.copy())",
            "kernel('scale', True)(floats, 5, np.float32(2), floats.copy())",
            "WRITE of size 4",
            id="write past the end",
        ),
        pytest.param(
            "kernel('sum_pairs', False)(ints, 5, ints.copy())",
            "kernel('sum_pairs', True)(ints, 5, ints.copy())",
            "READ of size 4",
            id="read past the end",
        ),
        pytest.param(
            "kernel('overrun_shared')(ints, 255)",
            "kernel('overrun_shared')(ints, 256)",
            "index 256 out of bounds",
            id="shared memory",
        ),
        pytest.param(
            "kernel('truncate')(floats, ints)",
            "kernel('truncate')(floats * 1e12, ints)",
            "outside the range of representable values",
            id="float to int",
        ),
    ],
)
def test_sanitizers_name_the_faulty_line(sound, faulty, report, tmp_path):
    if reason := sanitize.unavailable_reason():
        pytest.skip(reason)
    result = subprocess.run(
        [sys.executable, "-c", SANITIZED_SCRIPT.format(sound=sound, faulty=faulty)],
        env={**sanitize.environment(), "TMPDIR": str(tmp_path)},  # It dies without tidying up.
        cwd=sanitize.ROOT,
        capture_output=True,
        text=True,
    )
    assert "the sound launch passed" in result.stdout, result.stderr
    assert result.returncode != 0
    assert report in result.stderr
    assert "faults.cu:" in result.stderr


@pytest.mark.nvrtc
def test_nvrtc_refuses_what_cuda_lacks():
    cupy = pytest.importorskip("cupy")
    source = "__global__ void count({} long long* total) {{ atomicAdd(total, 1); }}"
    nvrtc.check(source.format("unsigned"), ["count"])
    with pytest.raises(cupy.cuda.compiler.CompileException, match="atomicAdd"):
        nvrtc.check(source.format("signed"), ["count"])


def test_emulator_refuses_what_cuda_lacks(emulated):
    import cupy

    source = "__global__ void count(long long* total) { atomicAdd(total, 1); }"
    kernel = cupy.RawModule(code=source, name_expressions=["count"]).get_function("count")
    with pytest.raises(emulator.CompileError, match="atomicAdd"):
        kernel((1,), (32,), (cupy.zeros(1, np.int64),))


@pytest.mark.nvrtc
def test_nvrtc_gate_sees_spills():
    source = """
    template <int LIVE>
    __global__ void __launch_bounds__(1024) hoard(volatile double* values) {
      double held[LIVE];
      #pragma unroll
      for (int i = 0; i < LIVE; ++i) held[i] = values[i];
      #pragma unroll
      for (int i = 0; i < LIVE; ++i) values[i] = held[LIVE - 1 - i];
    }
    """
    nvrtc.check(source, ["hoard<4>"])
    with pytest.raises(AssertionError, match=r"spilled on sm_75: .*hoard<64>"):
        nvrtc.check(source, ["hoard<4>", "hoard<64>"])
