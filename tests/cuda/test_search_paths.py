"""How a search on a GPU chooses between a scan, the grid and the tree, and how the tree is cut."""

import numpy as np
import pytest

import raggedpc
from raggedpc._backends.cuda.kdtree import build_tree
from raggedpc._backends.cuda.small_clouds import MAX_SCANNED
from raggedpc._basics.devices import on_device
from tests import backends
from tests.backends import host
from tests.ops.knn_cases import make

SEARCHES = {
    "radius": lambda source, **more: source.radius_search(0.15, return_distances=True, **more),
    "capped": lambda source, **more: source.radius_search(
        0.15, max_neighbors=5, return_distances=True, **more
    ),
    "knn": lambda source, **more: source.knn(40, **more),
    "limited knn": lambda source, **more: source.knn(3, max_distance=0.1, **more),
}
each_search = pytest.mark.parametrize("search", SEARCHES.values(), ids=SEARCHES.keys())


@pytest.fixture(params=[backends.EMULATED, backends.CUDA])
def device(request):
    with backends.activated(request.param) as active:
        yield active


def few_queries(backend, sizes):
    return backend.cloud(make("uniform", [9] * len(sizes), seed=1))


@each_search
@pytest.mark.parametrize("largest", [MAX_SCANNED, MAX_SCANNED + 1])
def test_a_large_cloud_among_small_ones_matches_the_twin(device, search, largest):
    sizes, twin = (3, 0, largest, 70), backends.Backend("numpy")
    clouds = make("uniform", sizes)
    with raggedpc.use_backend("numpy"):
        expected = search(twin.cloud(clouds), queries=few_queries(twin, sizes))
    index = device.cloud(clouds).build_index()
    for source in (device.cloud(clouds), index, index):
        found = search(source, queries=few_queries(device, sizes))
        assert backends.rows(found) == backends.rows(expected)
        np.testing.assert_array_equal(host(found.distances), expected.distances)


@each_search
@pytest.mark.parametrize("largest", [MAX_SCANNED, MAX_SCANNED + 1])
def test_only_a_large_cloud_takes_a_sort(emulated, search, largest):
    sizes = (3, largest)
    cloud, queries = emulated.cloud(make("uniform", sizes)), few_queries(emulated, sizes)
    with emulated.emulator.measure() as cost:
        search(cloud, queries=queries)
    sorts = any("_keys" in name for name in cost.kernels)
    assert sorts == (largest > MAX_SCANNED)
    assert cost.host_waits == (2 if sorts and search is not SEARCHES["knn"] else 1)


def test_a_tree_that_a_search_builds_is_kept_and_serves_other_streams(emulated):
    import cupy

    sizes = (1, 1, MAX_SCANNED + 1)
    index = emulated.cloud(make("uniform", sizes)).build_index()
    queries = few_queries(emulated, sizes)
    with on_device(emulated.device):
        cupy.cuda.Device().synchronize()
        with cupy.cuda.Stream(non_blocking=True) as stream:
            first = index.knn(2, queries=queries)
        with cupy.cuda.Stream(non_blocking=True), emulated.emulator.measure() as cost:
            second = backends.rows(index.knn(2, queries=queries))
        stream.synchronize()
    assert second == backends.rows(first)
    assert not any("_keys" in name for name in cost.kernels)


def test_a_grid_that_a_count_builds_is_kept_and_serves_other_streams(emulated):
    import cupy

    index = emulated.cloud(make("uniform", [50])).build_index()
    with on_device(emulated.device):
        cupy.cuda.Device().synchronize()
        with cupy.cuda.Stream(non_blocking=True) as stream:
            first = index.count_neighbors(0.3)
        with cupy.cuda.Stream(non_blocking=True):
            second = host(index.count_neighbors(0.3))
        stream.synchronize()
    np.testing.assert_array_equal(second, host(first))


def tree_order(points, rows, start):
    """The `rows` of one segment, which begins at position `start`, as the tree orders them."""
    differing = start ^ (start + len(rows) - 1)
    if len(rows) == 0 or differing < 32:
        return rows[np.lexsort((rows, points[rows, 0]))]
    bit = differing.bit_length() - 1
    left = ((start + len(rows) - 1) >> bit << bit) - start
    rows = rows[np.lexsort((rows, points[rows, np.ptp(points[rows], axis=0).argmax()]))]
    sides = tree_order(points, rows[:left], start), tree_order(points, rows[left:], start + left)
    return np.concatenate(sides)


@pytest.mark.parametrize(
    ("sizes", "shape", "dtype", "largest_cloud"),
    [
        ((33,), "uniform", np.float32, None),
        ((1000, 0, 2048, 5, 40), "lattice", np.float32, 2048),
        ((1000, 1024, 3), "heavy tail", np.float32, 1024),
        ((70, 2100), "heavy tail", np.float64, None),
    ],
)
def test_each_cut_of_the_tree_crosses_the_longest_side(device, sizes, shape, dtype, largest_cloud):
    cloud = device.cloud(make(shape, sizes, dtype))
    points, splits = host(cloud.points), host(cloud.row_splits).tolist()
    expected = np.concatenate(
        [tree_order(points, np.arange(n) + at, at) for at, n in zip(splits, sizes, strict=False)]
    )
    for order in ("forward", "reverse") if device.emulator else (None,):
        if device.emulator:
            device.emulator.order = order
        with on_device(device.device):
            tree = build_tree(cloud.points, cloud.row_splits, largest_cloud)
        np.testing.assert_array_equal(host(tree.indices), expected)
        np.testing.assert_array_equal(host(tree.coordinates).T, points[expected])
        np.testing.assert_array_equal(host(tree.boxes)[:, -1], [*points.min(0), *points.max(0)])


@each_search
@pytest.mark.parametrize("size", [100, MAX_SCANNED + 30])
def test_points_that_became_nan_lead_to_no_index_outside_the_batch(device, search, size):
    cloud = device.cloud(make("uniform", [size]))
    with on_device(device.device):
        cloud.points[::3, 1] = np.nan
    found = search(cloud, exclude_self=True)
    indices = host(found.indices)
    assert host(found.counts).min() >= 0
    assert ((indices >= 0) & (indices < size)).all()


@pytest.mark.parametrize("order", ["index", "distance"])
def test_nan_in_a_box_that_is_counted_whole_leaves_no_pair_unwritten(device, order):
    size = MAX_SCANNED + 30
    cloud = device.cloud(make("uniform", [size]))
    with on_device(device.device):
        cloud.points[1::50, 1] = np.nan
    indices = host(cloud.radius_search(9.0, queries=[[0.5, 0.5, 0.5]], order=order).indices)
    assert ((indices >= 0) & (indices < size)).all()
    assert set(indices.tolist()) >= set(range(size)) - set(range(1, size, 50))


@pytest.mark.parametrize(
    "search",
    [
        *SEARCHES.values(),
        lambda cloud: cloud.build_index().knn(2),
        lambda cloud: cloud.build_index(0.1).radius_search(),
        lambda cloud: cloud.iter_radius_search(0.1, max_pairs=99),
    ],
    ids=[*SEARCHES, "kept tree", "kept grid", "chunks"],
)
@pytest.mark.parametrize("size", [20, MAX_SCANNED + 1])
def test_edited_splits_are_refused_on_every_path(device, search, size):
    cloud = device.cloud(make("uniform", [size, size]))
    with on_device(device.device):
        cloud.row_splits[1] = 10**12
    with pytest.raises(ValueError, match="were changed in place"):
        search(cloud)
