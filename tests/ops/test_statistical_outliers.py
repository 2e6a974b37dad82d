import tracemalloc
from unittest import mock

import numpy as np
import pytest

from raggedpc import RaggedPointCloud
from tests import scans
from tests.backends import host
from tests.ops.knn_cases import brute_force, make


def inliers(cloud, k, std_ratio):
    found = brute_force([cloud], [cloud], k)
    spacings = np.array([np.sqrt(scores).mean(dtype=np.float64) for _, scores in found])
    return spacings <= spacings.mean() + std_ratio * spacings.std(ddof=1)


@pytest.mark.parametrize(("k", "std_ratio"), [(2, 0.0), (8, 1.0), (40, 0.5)])
def test_each_cloud_has_its_own_threshold(backend, k, std_ratio):
    clouds = [*make("heavy tail", [70, 6]), 100 * make("uniform", [50])[0]]
    batch = backend.cloud(clouds).with_attributes(row=backend.array(np.arange(126)))
    with mock.patch("raggedpc._ops.chunk_sizes._MIN_CHUNK_PAIRS", 1):
        kept = batch.remove_statistical_outliers(k, std_ratio)
    masks = [inliers(cloud, k, std_ratio) for cloud in clouds]
    np.testing.assert_array_equal(host(kept.source_indices), np.flatnonzero(np.concatenate(masks)))
    np.testing.assert_array_equal(host(kept.attributes["row"]), host(kept.source_indices))
    assert host(kept.counts).tolist() == [mask.sum() for mask in masks]


def test_clouds_of_equal_spacings_keep_every_point(backend):
    batch = backend.cloud([[], [1.0], [0.0, 5.0], [2.0] * 40, []])
    assert host(batch.remove_statistical_outliers(3, 0).counts).tolist() == [0, 1, 2, 40, 0]
    assert host(backend.cloud([[], []]).remove_statistical_outliers(3, 1).counts).tolist() == [0, 0]
    assert len(backend.cloud([]).remove_statistical_outliers(3, 1)) == 0


def test_a_mean_that_rounds_down_drops_nothing(backend):
    pairs = np.array([[x, y, 0] for y in range(5) for x in (0, 0.2)])
    assert np.cumsum([0.1] * 10)[-1] / 10 < 0.1
    assert backend.cloud([pairs]).remove_statistical_outliers(2, 0).num_points == 10


def test_overflow_is_refused(backend):
    with pytest.raises(ValueError, match=r"cloud 1 .* overflow float32, as from row 3"):
        backend.cloud([[0], [0, 1, 1e30]], np.float32).remove_statistical_outliers(2, 1)


@pytest.mark.parametrize("scan", [scans.sweep, scans.room, scans.aerial])
def test_real_scans_match_open3d(scan):
    open3d = pytest.importorskip("open3d")
    points = scan()[:, :3]
    theirs = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points.astype(np.float64)))
    _, expected = theirs.remove_statistical_outlier(20, 2.0)
    kept = RaggedPointCloud(points).remove_statistical_outliers(20, 2.0)
    np.testing.assert_array_equal(kept.source_indices, expected)


def test_the_graph_is_not_stored():
    batch = RaggedPointCloud(*make("uniform", [30_000], np.float64))
    batch.remove_statistical_outliers(1, 1)  # compiles
    tracemalloc.start()
    try:
        batch.remove_statistical_outliers(64, 1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 200 * batch.num_points


@pytest.mark.parametrize(
    ("k", "std_ratio", "error", "message"),
    [
        (0, 1, ValueError, "k must be at least 1"),
        (1.5, 1, TypeError, "k must be an integer"),
        (2, -1, ValueError, "std_ratio must be finite and >= 0"),
        (2, np.nan, ValueError, "std_ratio must be finite"),
        (2, "2", TypeError, "std_ratio must be a number"),
    ],
)
def test_bad_arguments(k, std_ratio, error, message):
    with pytest.raises(error, match=message):
        RaggedPointCloud([[0, 0, 0]]).remove_statistical_outliers(k, std_ratio)
