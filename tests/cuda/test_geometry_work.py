"""Clusters and normals on hostile shapes. A GPU's work is counted on the emulator."""

import pytest

from benchmarks.harness import hostile
from tests.cuda.test_cuda_work import (
    MAX_BYTES_PER_POINT,
    assert_bounded_threads,
    assert_linear,
    cloud_of,
    cost_of,
)

pytestmark = pytest.mark.slow

SMALL, LARGE = 1_100, 11_000  # A single cell of either is searched through its boxes.
OPERATIONS = {
    "cluster": lambda cloud: cloud.cluster(1.0, min_points=5),
    "normals": lambda cloud: cloud.estimate_normals(radius=1.0),
}
SHAPES = (hostile.FAR_OUTLIER, hostile.TINY_CLOUDS, hostile.EQUAL_POINTS, hostile.ALL_IN_RADIUS)


@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.parametrize("shape", SHAPES, ids=lambda shape: shape.name)
def test_work_is_linear(emulated, shape, name):
    small, large = (
        cost_of(emulated, OPERATIONS[name], cloud_of(emulated, shape, size))
        for size in (SMALL, LARGE)
    )
    assert_linear(small, large)
    if name == "cluster" or shape in hostile.SPARSE:  # one warp sums a whole crowd's covariance
        assert_bounded_threads(small, large)
    assert (small.kernels, small.launches) == (large.kernels, large.launches)
    assert large.host_waits == 0
    assert large.peak_bytes <= MAX_BYTES_PER_POINT * LARGE


def test_clustering_a_dense_core_is_linear(emulated):
    # Smaller cores are so thin that their cells are not yet searched through boxes.
    small, large = (
        cost_of(emulated, OPERATIONS["cluster"], cloud_of(emulated, hostile.DENSE_CORE, size))
        for size in (4_000, 40_000)
    )
    assert_linear(small, large)
    assert_bounded_threads(small, large)


@pytest.mark.parametrize(
    "shape", [hostile.EQUAL_POINTS, hostile.ALL_IN_RADIUS], ids=["equal", "all"]
)
def test_a_trillion_pairs_on_the_cpu(shape):
    cloud = shape.make(1_000_000).batch
    assert not cloud.cluster(1.0, min_points=1_000_000).any()
    assert (cloud.local_geometry(radius=1.0).counts == 1_000_000).all()
