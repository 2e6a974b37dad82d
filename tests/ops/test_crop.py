import numpy as np
import pytest

from tests.backends import host


def test_boxes_per_cloud(backend):
    rng = np.random.default_rng(0)
    clouds = [rng.integers(-3, 4, (n, 3)) for n in (200, 0, 100)]
    pc = backend.cloud(clouds, attributes={"x": [cloud[:, 0] for cloud in clouds]})
    low, high = rng.integers(-3, 0, (3, 3)), rng.integers(0, 3, (3, 3))
    masks = [((c >= a) & (c <= b)).all(1) for c, a, b in zip(clouds, low, high, strict=True)]
    result = pc.crop(backend.array(low), backend.array(high, float)).to("cpu")
    assert result.source_indices.tolist() == np.flatnonzero(np.concatenate(masks)).tolist()
    assert result.counts.tolist() == [mask.sum() for mask in masks]
    assert result.attributes["x"].tolist() == result.points[:, 0].tolist()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_bounds_are_inside_in_either_precision(backend, dtype):
    pc = backend.cloud([[0.69, 0.7, 70.4, 70.41]], dtype)
    assert host(pc.crop([0.7, 0, 0], [70.4, 0, 0]).source_indices).tolist() == [1, 2]
    assert pc.crop(pc.bounds()[:, 0], pc.bounds()[:, 1]).num_points == 4
    assert host(pc.crop(-np.inf, [1, np.inf, 1e300]).source_indices).tolist() == [0, 1]


def test_map_coordinates(backend):
    pc = backend.cloud([5e6 + np.array([0, 0.1, 0.2])])
    assert host(pc.crop([5e6 + 0.05, 0, 0], [5e6 + 0.15, 0, 0]).source_indices).tolist() == [1]


def test_no_clouds(backend):
    assert len(backend.cloud([]).crop(0, 1)) == 0


@pytest.mark.parametrize(
    ("low", "high", "error", "message"),
    [
        ([0, 2, 0], 1, ValueError, "low must not be above high"),
        (np.nan, 1, ValueError, "low must be .*nan"),
        (0, [1.0, 1.0], ValueError, "high must be a number, a triple"),
        (0, None, TypeError, "high must be"),
    ],
)
def test_bad_arguments(backend, low, high, error, message):
    with pytest.raises(error, match=message):
        backend.cloud([[0]]).crop(low, high)
