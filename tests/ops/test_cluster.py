import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raggedpc import RaggedPointCloud
from tests import scans
from tests.backends import host
from tests.ops import geometry_cases
from tests.ops.geometry_cases import SCANS, clouds_of, scores_within
from tests.ops.knn_cases import SHAPES, make


def dbscan(cloud, radius, min_points):
    scores, close = scores_within(cloud, radius)
    is_core = close.sum(axis=1) >= min_points
    groups = np.full(len(cloud), -1)
    for seed in np.flatnonzero(is_core):
        reached = np.array([seed] if groups[seed] < 0 else [], int)
        while len(reached):
            groups[reached] = seed
            reached = np.flatnonzero(close[reached].any(axis=0) & is_core & (groups < 0))
    for point in np.flatnonzero(~is_core):
        cores = np.flatnonzero(close[point] & is_core)
        if len(cores):
            groups[point] = groups[cores[scores[point, cores].argmin()]]
    numbers = {}
    return [-1 if group < 0 else numbers.setdefault(group, len(numbers)) for group in groups]


def check(backend, clouds, radius, min_points):
    batch = backend.cloud(clouds)
    labels = host(batch.cluster(radius, min_points=min_points))
    assert labels.dtype == np.int64
    assert labels.tolist() == [n for cloud in clouds for n in dbscan(cloud, radius, min_points)]
    counts = np.concatenate([scores_within(cloud, radius)[1].sum(axis=1) for cloud in clouds])
    kept = batch.remove_radius_outliers(radius, min_points - 1).source_indices
    np.testing.assert_array_equal(host(kept), np.flatnonzero(counts >= min_points))
    return labels


@given(
    shape=st.sampled_from(sorted(SHAPES)),
    sizes=st.lists(st.integers(0, 150), min_size=1, max_size=4),
    radius=st.sampled_from([0.0, 0.15, 0.25, 1.0, 2.5, 1e30]),
    min_points=st.sampled_from([1, 2, 3, 5, 9, 40]),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_matches_the_definition(backend, shape, sizes, radius, min_points, dtype):
    check(backend, clouds_of(shape, sizes, dtype), radius, min_points)


def test_crowds_of_border_points_join_the_nearest_core(backend):
    """Only the crowds at 1 and 3 are cores. That at 2 is tied, and takes the lower index."""
    line = np.repeat([3.0, 0, 1, 2, 4, 9], [60, 90, 60, 20, 90, 30])
    cloud = np.outer(np.random.default_rng(0).permutation(line), [1, 0, 0]).astype(np.float32)
    assert set(check(backend, [cloud, cloud[::-1]], 1.0, 160).tolist()) == {-1, 0, 1}


@pytest.mark.parametrize(("radius", "min_points"), [(0.07, 1), (0.08, 4)])
def test_clusters_that_wind_through_a_large_cloud(backend, radius, min_points):
    labels = check(backend, make("uniform", [37, 2200, 5]), radius, min_points)
    assert labels.max() > 5
    assert np.bincount(labels[labels >= 0]).max() > 300


@pytest.mark.parametrize("min_points", [1, 650, 1150])
def test_crowds_that_touch_or_just_miss(backend, min_points):
    rng = np.random.default_rng(0)
    crowds = [0.2 * rng.random((450, 3)) + corner for corner in ([0, 0, 0], [1.1, 0.2, 0.1])]
    crowds += [np.full((300, 3), [0, 1.201, 0]), rng.normal(size=(300, 3))]
    check(backend, [rng.permutation(np.concatenate(crowds)).astype(np.float32)], 1.0, min_points)


def test_a_border_point_joins_its_nearest_core_and_links_nothing(backend):
    left, right = [-1, -2, -2, -2], [1, 2, 2, 2]
    clouds = [[0, *left, *right], [0, *right, *left], [*left, *right, 0.25]]
    labels = host(backend.cloud(clouds).cluster(1.25, min_points=4)).reshape(3, 9)
    assert labels.tolist() == [[0] * 5 + [1] * 4] * 2 + [[0] * 4 + [1] * 5]


def test_a_border_point_can_be_the_first_member(backend):
    batch = backend.cloud([[50, 9, 0, 0, 0, 10, 11]])
    assert host(batch.cluster(1.0, min_points=3)).tolist() == [-1, 0, 1, 1, 1, 0, 0]


def test_clouds_in_one_place_stay_apart(backend):
    batch = backend.cloud([[], [0.0] * 2, [], [0.0] * 3, [0.0, 2.0, 1.0], [0.0, 2.0], []])
    assert host(batch.cluster(1.0)).tolist() == [0] * 9 + [1]
    assert host(batch.cluster(1.0, min_points=3)).tolist() == [-1] * 2 + [0] * 6 + [-1] * 2
    assert host(batch.remove_radius_outliers(1.0, 2).counts).tolist() == [0, 0, 0, 3, 1, 0, 0]


def test_map_coordinates(backend):
    batch = backend.cloud([5e6 + np.array([0, 0.1, 0.2, 0.4])])
    assert host(batch.cluster(0.15)).tolist() == [0, 0, 0, 1]
    assert host(batch.remove_radius_outliers(0.15, 2).source_indices).tolist() == [1]


@pytest.mark.parametrize("clouds", [[], [[], []]])
def test_nothing(backend, clouds):
    assert host(backend.cloud(clouds).cluster(1.0)).shape == (0,)
    assert len(backend.cloud(clouds).remove_radius_outliers(1.0, 0)) == len(clouds)


def test_more_points_are_asked_for_than_any_integer_holds(backend):
    batch = backend.cloud([[0.0, 0.0]])
    assert host(batch.cluster(1.0, min_points=10**30)).tolist() == [-1, -1]
    assert batch.remove_radius_outliers(1.0, 10**30).num_points == 0


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda pc: pc.cluster(-1), ValueError, "radius must be finite and >= 0"),
        (lambda pc: pc.cluster(np.nan), ValueError, "radius must be finite"),
        (lambda pc: pc.cluster([1, 2]), TypeError, "radius must be a number"),
        (lambda pc: pc.cluster(1, min_points=0), ValueError, "min_points must be at least 1"),
        (lambda pc: pc.cluster(1, min_points=2.0), TypeError, "min_points must be an integer"),
        (lambda pc: pc.remove_radius_outliers("1", 2), TypeError, "radius must be a number"),
        (lambda pc: pc.remove_radius_outliers(1, -1), ValueError, "min_neighbors must be at least"),
        (lambda pc: pc.remove_radius_outliers(5, 0.5), TypeError, "min_neighbors must be an int"),
    ],
)
@pytest.mark.parametrize("size", [0, 2])
def test_bad_arguments(call, error, words, size):
    with pytest.raises(error, match=words):
        call(RaggedPointCloud(np.zeros((size, 3))))


def test_the_graph_is_not_stored():
    batch = RaggedPointCloud(scans.sweep()[:, :3])
    assert geometry_cases.bytes_per_point(batch, lambda: batch.cluster(1.0, min_points=9)) < 200


@pytest.mark.parametrize("scan", SCANS)
def test_core_points_and_noise_are_scikit_learns(scan):
    library = pytest.importorskip("sklearn.cluster")
    points, radius = geometry_cases.load(scan)
    theirs = library.DBSCAN(radius, min_samples=8).fit(points)
    batch, cores = RaggedPointCloud(points), theirs.core_sample_indices_
    labels = batch.cluster(radius, min_points=8)
    np.testing.assert_array_equal(batch.remove_radius_outliers(radius, 7).source_indices, cores)
    np.testing.assert_array_equal(labels < 0, theirs.labels_ < 0)
    matches = np.unique(np.stack([labels[cores], theirs.labels_[cores]]), axis=1)
    assert matches.shape[1] == labels.max() + 1 == theirs.labels_.max() + 1 > 10


@pytest.mark.parametrize("scan", SCANS)
def test_the_radius_filter_is_open3ds(scan):
    points, radius = geometry_cases.load(scan)
    _, theirs = geometry_cases.open3d_cloud(points).remove_radius_outlier(5, radius)
    kept = RaggedPointCloud(points).remove_radius_outliers(radius, 5)
    assert 0 < len(theirs) < len(points)
    np.testing.assert_array_equal(kept.source_indices, theirs)
