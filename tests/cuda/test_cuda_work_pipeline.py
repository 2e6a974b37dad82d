"""What kNN, the samplers and voxels ask of a GPU, counted on the emulator."""

import numpy as np
import pytest

from benchmarks.harness import hostile
from raggedpc._backends.cuda.farthest_point_sample import POINTS_PER_WALK
from raggedpc._backends.protocol.reduce_rows import CHUNK
from tests.cuda.test_cuda_work import (
    LARGE,
    MAX_BYTES_PER_POINT,
    MAX_GROWTH,
    SMALL,
    assert_bounded_threads,
    assert_linear,
    cloud_of,
    cost_of,
)

pytestmark = pytest.mark.slow

OPERATIONS = {
    "knn": lambda cloud: cloud.knn(16, index_dtype="int32"),
    "interpolate": lambda cloud: cloud.interpolate(cloud.points, cloud),
    "statistical": lambda cloud: cloud.remove_statistical_outliers(4, 1.0),
    "farthest": lambda cloud: cloud.farthest_point_sample(64),
    "random": lambda cloud: cloud.random_sample(3),
    "voxels": lambda cloud: cloud.voxel_downsample(1.0, position="nearest"),
    "morton": lambda cloud: cloud.morton_sort(1.0),
    "crop": lambda cloud: cloud.crop(0.5, 1.5),
    "transform": lambda cloud: cloud.transform(np.eye(4).tolist()),
    "bounds": lambda cloud: cloud.bounds(),
}
SHAPES = (*hostile.SPARSE, hostile.EQUAL_POINTS, hostile.DENSE_CORE)
each_shape = pytest.mark.parametrize("shape", SHAPES, ids=lambda shape: shape.name)


def costs_of(emulated, name, shape, *sizes):
    return [cost_of(emulated, OPERATIONS[name], cloud_of(emulated, shape, size)) for size in sizes]


def cost_of_outermost(emulated, shape, size):
    points = shape.make(size).points
    queries = emulated.array(points[np.argsort(np.abs(points).max(axis=1))[-SMALL:]])
    return cost_of(emulated, emulated.cloud([points]).knn, 16, queries=queries, index_dtype="int32")


@pytest.mark.parametrize("name", OPERATIONS)
def test_launches_and_waits_do_not_grow_with_the_clouds(emulated, name):
    few, many = costs_of(emulated, name, hostile.TINY_CLOUDS, 8, 2_000)
    assert (few.launches, few.host_waits) == (many.launches, many.host_waits)
    assert many.bytes_to_host - few.bytes_to_host <= 8  # the verdict on 256 more row splits


@each_shape
def test_knn_costs_linear_work_in_bounded_threads(emulated, shape):
    small, large = costs_of(emulated, "knn", shape, SMALL, LARGE)
    assert_linear(small, large)
    assert large.peak_bytes <= MAX_BYTES_PER_POINT * LARGE
    if shape in (hostile.FAR_OUTLIER, hostile.DENSE_CORE):
        # Their busiest queries lie far out and enter a dozen nodes of 1,024 points. SMALL has two.
        small, large = large, cost_of_outermost(emulated, shape, 10 * LARGE)
    assert_bounded_threads(small, large)


@each_shape
@pytest.mark.parametrize("name", ["random", "voxels", "morton"])
def test_sorting_costs_linear_work_in_bounded_threads(emulated, name, shape):
    small, large = costs_of(emulated, name, shape, LARGE, 10 * LARGE)
    assert large.work <= MAX_GROWTH * small.work
    assert large.array_elements <= MAX_GROWTH * small.array_elements
    assert large.max_thread_work <= 10 * CHUNK  # A thread sums at most one chunk of a row.
    assert large.peak_bytes <= MAX_BYTES_PER_POINT * 10 * LARGE


@each_shape
def test_farthest_points_cost_linear_work_that_a_block_shares(emulated, shape):
    # Each pick waits for the one before, so a cloud stays with one block, and a thread's share of
    # a large cloud is linear, not bounded.
    size = 5 * POINTS_PER_WALK // 4
    small, large = costs_of(emulated, "farthest", shape, size, 10 * size)
    assert_linear(small, large)
    assert large.max_thread_work <= large.work / 256
    assert large.peak_bytes <= MAX_BYTES_PER_POINT * 10 * size
