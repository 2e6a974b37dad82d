"""Inputs that between them reach every Numba kernel."""

import importlib
import pkgutil
from unittest import mock

import numpy as np
from numba.core.dispatcher import Dispatcher

import raggedpc._backends.numba
from raggedpc import RaggedPointCloud
from raggedpc._backends.numba.index.kdtree import ordering
from raggedpc._backends.numba.simd import LANES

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


def rare_results():
    """Of the kernels that only some inputs take."""
    points = np.random.default_rng(1).random((20_001, 3), np.float32)
    pc = RaggedPointCloud(points)
    yield pc.farthest_point_sample(1500)
    yield pc.poisson_sample(0.05)
    yield pc.cluster(0.04, min_points=5)
    yield pc.cluster(0.5, min_points=len(points) // 4)  # too many leaves in reach to list
    yield pc.count_neighbors(np.resize([1e-3, 0.05, 1e30], len(points)))
    yield pc.knn(300, queries=points[:9], max_distance=0.3)
    yield pc.knn(128, exclude_self=True)
    with mock.patch.multiple(ordering, _LEAST_SHARED=64, _THREADS_PER_SHARED_CUT=1):
        after_shared_cuts = pc.knn(1, queries=points[::2])
    yield after_shared_cuts
    yield pc.radius_search(0.2, max_neighbors=200, keep="first", return_distances=True)
    wide = raggedpc.RaggedArray.from_list([points[:3, [0, 1, 2, 0]], points[:, [0, 1, 2, 0]]])
    yield raggedpc.knn(wide, 3)
    yield raggedpc.radius_search(wide, 0.02)
    for radius in (0.03, 0.5):
        yield pc.build_index(radius).radius_search(queries=points[:3], metric="L1")
    yield pc.roi_pool(np.c_[points[:50], np.full((50, 4), 0.2, np.float32)], 9)
    for channels in (1, LANES - 1, 5 * LANES + 1):
        yield pc.voxelize(0.5).reduce(np.ones((len(points), channels), np.float32), "mean")
    for shape, cap in [((9, 9, 1), None), ((900, 900, 900), 1), ((900, 900, 900), None)]:
        for batch in (pc, RaggedPointCloud(points[:9], [0, 0, 1, 3, 9])):
            voxels = batch.voxelize(1 / np.array(shape), shape=shape, max_voxels=cap)
            yield voxels.gather(batch.points).to_padded(0)
    # Enough to be cut into parts, even on one thread.
    shared = RaggedPointCloud(np.random.default_rng(2).random((270_000, 3), np.float32))
    yield shared.poisson_sample(0.05)
    yield shared.voxelize(0.05)
    far = RaggedPointCloud(np.r_[points, np.float32([[1e15, -1e15, 1e15]])])
    yield far.voxelize(0.01)
    yield far.poisson_sample(0.05)


def kernels_that_have_not_run():
    """For a kernel that this names, add an input above."""
    package = raggedpc._backends.numba
    found = pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    kernels = {
        f"{value.py_func.__module__}.{value.py_func.__name__}": value
        for module in found
        for value in vars(importlib.import_module(module.name)).values()
        if isinstance(value, Dispatcher) and not value.targetoptions.get("no_cpython_wrapper")
    }
    assert len(kernels) > 30
    return [name for name, kernel in kernels.items() if not kernel.signatures]
