"""What radius search and Poisson sampling ask of a GPU, counted on the emulator."""

import numpy as np
import pytest

from benchmarks.harness import hostile
from raggedpc import RaggedPointCloud
from raggedpc._backends.cuda.sort_rows import sort_rows
from raggedpc._backends.protocol.pairs import Pairs

pytestmark = pytest.mark.slow

SMALL, LARGE = 1_500, 15_000  # A single cell of either is searched through its boxes.
MAX_GROWTH = 15
# Binary searches lengthen, and a larger sample has a more crowded worst cell.
MAX_THREAD_GROWTH = 2
MAX_BYTES_PER_POINT = 200

OPERATIONS = {
    "count": lambda cloud: cloud.count_neighbors(1.0),
    "search": lambda cloud: cloud.radius_search(1.0, index_dtype="int32"),
    "by distance": lambda cloud: cloud.radius_search(1.0, order="distance", index_dtype="int32"),
    "queries": lambda cloud: cloud.radius_search(1.0, queries=cloud, index_dtype="int32"),
    "capped": lambda cloud: cloud.radius_search(1.0, max_neighbors=4, index_dtype="int32"),
    "poisson": lambda cloud: cloud.poisson_sample(1.0),
}
HOSTILE = [
    *((shape, name) for shape in hostile.SPARSE for name in ("count", "search", "poisson")),
    *((shape, "count") for shape in (hostile.EQUAL_POINTS, hostile.ALL_IN_RADIUS)),
    (hostile.HUGE_AMONG_TINY, "capped"),
    *((shape, name) for shape in hostile.CROWDED for name in ("capped", "poisson")),
]


def cloud_of(emulated, shape, size):
    workload = shape.make(size)
    return RaggedPointCloud(workload.points, workload.row_splits).to(emulated.device)


def cost_of(emulated, operation, *arguments, **keywords):
    with emulated.emulator.measure(work=True) as cost:
        operation(*arguments, **keywords)
    return cost


def assert_linear(small, large):
    assert 0 < large.work <= MAX_GROWTH * small.work
    assert large.array_elements <= MAX_GROWTH * small.array_elements


def assert_bounded_threads(small, large):
    assert 0 < large.max_thread_work <= MAX_THREAD_GROWTH * small.max_thread_work


@pytest.mark.parametrize("name", [name for name in OPERATIONS if name != "capped"])
def test_launches_and_waits_do_not_grow_with_the_clouds(emulated, name):
    rng = np.random.default_rng(0)
    few, many = (
        cost_of(emulated, OPERATIONS[name], emulated.cloud(2 * rng.random((n, 4, 3)), np.float32))
        for n in (2, 2_000)
    )
    assert few.kernels == many.kernels
    assert (few.launches, few.host_waits) == (many.launches, many.host_waits)
    assert many.bytes_to_host - few.bytes_to_host <= 8 * 7  # a verdict on each 256 row splits


@pytest.mark.parametrize("size", [200, SMALL])
def test_a_search_waits_only_to_size_its_result(emulated, size):
    cloud = cloud_of(emulated, hostile.FAR_OUTLIER, size)
    assert cost_of(emulated, cloud.count_neighbors, 1.0).host_waits == 0
    for order in ("any", "index", "distance"):
        assert cost_of(emulated, cloud.radius_search, 1.0, order=order).host_waits == 1
        capped = cost_of(emulated, cloud.radius_search, 1.0, order=order, max_neighbors=4)
        assert capped.host_waits == 1
    assert cost_of(emulated, cloud.knn, 4).host_waits == 1


@pytest.mark.parametrize(("shape", "name"), HOSTILE, ids=lambda it: getattr(it, "name", it))
def test_hostile_shapes_cost_linear_work_in_bounded_threads(emulated, shape, name):
    small, large = (
        cost_of(emulated, OPERATIONS[name], cloud_of(emulated, shape, size))
        for size in (SMALL, LARGE)
    )
    assert_linear(small, large)
    assert large.peak_bytes <= MAX_BYTES_PER_POINT * LARGE
    if shape is hostile.DENSE_CORE and name == "poisson":
        # The core's cells are still filling up to the most rivals that a head looks at.
        small, large = (
            cost_of(emulated, OPERATIONS[name], cloud_of(emulated, shape, 10 * size))
            for size in (SMALL, LARGE)
        )
    assert_bounded_threads(small, large)


@pytest.mark.parametrize("name", ["count", "search"])
def test_a_dense_core_costs_less_than_its_pairs_grow(emulated, name):
    costs, pairs = [], []
    for size in (SMALL // 2, LARGE // 2):
        cloud = cloud_of(emulated, hostile.DENSE_CORE, size)
        costs.append(cost_of(emulated, OPERATIONS[name], cloud))
        pairs.append(int(cloud.count_neighbors(1.0).get().sum()))
    assert costs[1].work / costs[0].work <= pairs[1] / pairs[0]


@pytest.mark.parametrize("largest", [1e3, 1e30])
def test_one_huge_radius_does_not_slow_the_other_queries(emulated, largest):
    costs = []
    for size in (SMALL, LARGE):
        cloud = emulated.cloud([hostile.FAR_OUTLIER.make(size).points[:-1]])
        radii = emulated.array(np.r_[largest, np.ones(size - 2)])
        costs.append(cost_of(emulated, cloud.radius_search, radii, order="any"))
    assert_linear(*costs)


def test_interleaved_clumps_in_one_cell_are_counted_whole(emulated):
    small, large = (
        cost_of(
            emulated,
            OPERATIONS["count"],
            emulated.cloud([np.tile([[0.1] * 3, [0.9] * 3], (size // 2, 1))], np.float32),
        )
        for size in (SMALL, LARGE)
    )
    assert_linear(small, large)
    assert_bounded_threads(small, large)


def test_a_head_does_not_scan_a_crowd_that_outranks_it(emulated):
    costs = []
    for size in (SMALL, LARGE):
        cloud = emulated.cloud([np.r_[np.full(size, 0.1), 1.9]], np.float32)
        priority = emulated.array(-np.arange(size + 1))
        costs.append(cost_of(emulated, cloud.poisson_sample, 1.0, priority=priority))
    assert_linear(*costs)
    assert_bounded_threads(*costs)


def test_priorities_along_a_line_are_finished_on_the_device(emulated):
    # Here each point waits for the one before, so a thread's share is linear, not bounded.
    costs = []
    for size in (2 * SMALL, 2 * LARGE):
        cloud = cloud_of(emulated, hostile.PRIORITY_LINE, size)
        priority = emulated.array(np.arange(size))
        costs.append(cost_of(emulated, cloud.poisson_sample, 1.0, priority=priority))
    small, large = costs
    assert_linear(small, large)
    assert (small.launches, small.host_waits) == (large.launches, large.host_waits)
    assert small.bytes_to_host == large.bytes_to_host
    assert large.max_thread_work <= large.work / 100  # A whole block shares it.


def test_a_huge_row_is_counted_and_filled_by_many_warps(emulated):
    costs = []
    for size in (10 * SMALL, 10 * LARGE):
        cloud = emulated.cloud([np.random.default_rng(0).random((size, 3))], np.float32)
        query = emulated.array([[0.5, 0.5, 0.5]], np.float32)
        search = {"queries": query, "order": "any", "index_dtype": "int32"}
        costs.append(cost_of(emulated, cloud.radius_search, 0.5, **search))
    assert_linear(*costs)
    assert_bounded_threads(*costs)


def test_a_huge_row_is_sorted_by_many_blocks(emulated):
    costs = []
    for size in (10 * SMALL, 10 * LARGE):
        indices = emulated.array(np.random.default_rng(0).permutation(size), np.int32)
        pairs = Pairs(indices, emulated.array([0, size]), None)
        costs.append(cost_of(emulated, sort_rows, pairs, False))
    assert_bounded_threads(*costs)
    assert costs[0].peak_bytes == costs[1].peak_bytes
