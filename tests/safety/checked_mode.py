"""Every Numba kernel, with each of its reads and writes checked: `make test-bounds`.

The mode is chosen when Numba is imported, so these tests need a process of their own.
"""

import importlib
import pkgutil

import numba
import numpy as np
import pytest
from numba.core.dispatcher import Dispatcher

import raggedpc._backends.numba
from raggedpc import RaggedPointCloud
from raggedpc._backends.numba import simd
from raggedpc._backends.numba.simd import LANES
from tests import backends
from tests.safety import calls, edits

# Unoptimised code compiles sooner, but holds addresses of this process.
pytestmark = pytest.mark.filterwarnings("ignore:.*Cannot cache compiled function")

RNG = np.random.default_rng(0)


def uniform(*sizes):
    return [RNG.random((size, 3), np.float32) for size in sizes]


# In the unit cube, and all float32, since each dtype is compiled anew.
SCENES = {
    "sizes around a vector's": uniform(*range(2 * LANES + 2), 31, 32, 33, 63, 64, 65, 257),
    "one large cloud": uniform(2500, 0, 1),
    "crowds": [np.repeat(cloud, 150, axis=0) for cloud in uniform(1, 3, 2)],
    "a line": [cloud * np.float32([1, 0, 0]) for cloud in uniform(513, 9, 200)],
    "a lattice": [np.indices((9, 9, 9), np.float32).reshape(3, -1).T / 9] * 3,
}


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


@pytest.mark.parametrize("name", SCENES)
def test_every_public_call(name, tmp_path):
    importlib.import_module("raggedpc.torch")
    world = calls.make_world(SCENES[name], "cpu", tmp_path)
    for call in calls.all_calls(world, with_torch=True):
        if not call.is_slow:
            call.run(world)


def test_the_kernels_that_only_some_inputs_take():
    (points,) = uniform(20_001)
    pc = RaggedPointCloud(points)
    pc.farthest_point_sample(1500)
    pc.poisson_sample(0.05)
    pc.cluster(0.04, min_points=5)
    pc.cluster(0.5, min_points=len(points) // 4)  # too many leaves in reach to list
    pc.count_neighbors(np.resize([1e-3, 0.05, 1e30], len(points)))
    pc.knn(300, queries=points[:9], max_distance=0.3)
    pc.knn(128, exclude_self=True)
    pc.radius_search(0.2, max_neighbors=200, keep="first", return_distances=True)
    wide = raggedpc.RaggedArray.from_list([points[:3, [0, 1, 2, 0]], points[:, [0, 1, 2, 0]]])
    raggedpc.knn(wide, 3)
    raggedpc.radius_search(wide, 0.02)
    for radius in (0.03, 0.5):
        pc.build_index(radius).radius_search(queries=points[:3], metric="L1")
    pc.roi_pool(np.c_[points[:50], np.full((50, 4), 0.2, np.float32)], 9)
    for channels in (1, LANES - 1, 5 * LANES + 1):
        pc.voxelize(0.5).reduce(np.ones((len(points), channels), np.float32), "mean")
    for shape, cap in [((9, 9, 1), None), ((900, 900, 900), 1), ((900, 900, 900), None)]:
        for batch in (pc, RaggedPointCloud(points[:9], [0, 0, 1, 3, 9])):
            voxels = batch.voxelize(1 / np.array(shape), shape=shape, max_voxels=cap)
            voxels.gather(batch.points).to_padded(0)
    far = RaggedPointCloud(np.r_[points, np.float32([[1e15, -1e15, 1e15]])])
    far.voxelize(0.01)
    far.poisson_sample(0.05)


def test_edited_arrays():
    edits.run("cpu", seed=1, log=print)


def test_each_kernel_has_run():
    """It comes last. For a kernel that it names, add an input above."""
    package = raggedpc._backends.numba
    found = pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    kernels = {
        f"{value.py_func.__module__}.{value.py_func.__name__}": value
        for module in found
        for value in vars(importlib.import_module(module.name)).values()
        if isinstance(value, Dispatcher) and not value.targetoptions.get("no_cpython_wrapper")
    }
    assert len(kernels) > 30
    assert [name for name, kernel in kernels.items() if not kernel.signatures] == []
