"""Every Numba kernel, with each of its reads and writes checked: `make test-bounds`.

The mode is chosen when Numba is imported, so these tests need a process of their own.
"""

import importlib

import numba
import numpy as np
import pytest

import raggedpc._backends.numba
from raggedpc._backends.numba import simd
from raggedpc._backends.numba.simd import LANES
from tests import backends
from tests.safety import calls, edits, kernel_inputs

# Unoptimised code compiles sooner, but holds addresses of this process.
pytestmark = pytest.mark.filterwarnings("ignore:.*Cannot cache compiled function")


@pytest.fixture(autouse=True)
def compiled():
    assert numba.config.BOUNDSCHECK, "set NUMBA_BOUNDSCHECK=1, as `make test-bounds` does"
    with backends.activated("numba2"), raggedpc.use_backend("numba"):
        yield


@numba.njit
def _touch(how, flat, at):
    if how == 0:
        simd.store(flat, 0, simd.load(flat, at))
    elif how == 1:
        simd.store(flat, at, simd.load(flat, 0))
    elif how == 2:
        simd.store_lanes(flat, at, simd.load(flat, 0), 0b101)
    else:
        simd.store(flat, 0, simd.load_xyz(flat.reshape(-1, 3), at)[0])


@pytest.mark.parametrize(
    ("how", "last"), [(0, 30 - LANES), (1, 30 - LANES), (2, 27), (3, 10 - LANES)]
)
def test_a_vector_one_past_either_end_is_caught(how, last):
    flat = np.zeros(30, np.float32)
    _touch(how, flat, last)
    for at in (-1, last + 1):
        with pytest.raises(IndexError, match=edits.OUT_OF_BOUNDS):
            _touch(how, flat, at)


@pytest.mark.parametrize("name", kernel_inputs.SCENES)
def test_every_public_call(name, tmp_path):
    importlib.import_module("raggedpc.torch")
    world = calls.make_world(kernel_inputs.SCENES[name], "cpu", tmp_path)
    for call in calls.all_calls(world, with_torch=True):
        if not call.is_slow:
            call.run(world)


def test_the_kernels_that_only_some_inputs_take():
    assert list(kernel_inputs.rare_results())


def test_edited_arrays():
    edits.run("cpu", seed=1, log=print)


def test_each_kernel_has_run():
    """It comes last."""
    assert kernel_inputs.kernels_that_have_not_run() == []
