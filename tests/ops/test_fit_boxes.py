import math

import numpy as np
import pytest

import raggedpc
from raggedpc import RaggedPointCloud
from tests.backends import host, rows

shapely = pytest.importorskip("shapely")


def shapes():
    rng = np.random.default_rng(0)
    circle = np.exp(2j * np.pi * rng.random(500))
    flat = [
        *(rng.normal(size=(size, 2)) @ [rng.uniform(0.1, 9), 1j] for size in range(3, 40)),
        circle,
        circle.real * 30 + circle.imag * 1j,
        np.indices((7, 4)).reshape(2, -1).T @ [1, 1j],
        np.repeat(circle[:5], 20) + rng.normal(size=100) * 1e-15,
        2.0 ** -np.arange(40) + 1j * 4.0 ** -np.arange(40),
        rng.random(60) * 50 + rng.random(60) * 1e-4j,
    ]
    turned = [each * np.exp(1j * rng.uniform(-4, 4)) for each in flat]
    return [np.c_[each.real, each.imag, rng.random(len(each))] for each in flat + turned]


def least_area(points):
    """Tries every edge of shapely's hull."""
    hull = shapely.get_coordinates(shapely.multipoints(points[:, :2] - points[0, :2]).convex_hull)
    hull = hull @ [1, 1j]
    edges = np.diff(hull)
    turned = hull * np.conj(edges / abs(edges))[:, None]
    return (np.ptp(turned.real, axis=1) * np.ptp(turned.imag, axis=1)).min()


@pytest.mark.parametrize(("origin", "dtype"), [(0, "f8"), (0, "f4"), ((5e5, 4e6, 100), "f8")])
def test_the_box_is_the_least_and_holds_every_point(backend, origin, dtype):
    clouds = [(cloud + origin).astype(dtype) for cloud in shapes()]
    pc = backend.cloud(clouds)
    boxes = pc.fit_boxes()
    values = host(boxes.values)
    assert host(pc.points_in_boxes(boxes).counts).tolist() == [len(cloud) for cloud in clouds]
    areas = [least_area(cloud.astype(float)) for cloud in clouds]
    slack = 4 * np.spacing(np.max(origin) + 1.0) * values[:, 3]  # of the rounded centre
    assert (abs(values[:, 3] * values[:, 4] - areas) <= 1e-9 * np.array(areas) + slack).all()
    np.testing.assert_allclose(
        values[:, 5], [np.ptp(cloud[:, 2].astype(float)) for cloud in clouds]
    )
    assert (values[:, 3] > values[:, 4] - 1e-8).all()
    assert (np.abs(values[:, 6]) <= math.pi / 2).all()
    with raggedpc.use_backend("numpy"):
        alone = [RaggedPointCloud(cloud).fit_boxes().values[0] for cloud in clouds[::9]]
    np.testing.assert_array_equal(values[::9], alone)


def test_empty_clouds_points_and_lines(backend):
    pc = backend.cloud([[], [[1, 2, 3]] * 2, [], [[0, 4, 0], [0, 0, 2], [0, 1, 1]], [1, 3], []])
    expected = [[1, 2, 3, 0, 0, 0, 0], [0, 2, 1, 4, 0, 2, math.pi / 2], [2, 0, 0, 2, 0, 0, 0]]
    boxes = pc.fit_boxes()
    assert host(boxes.counts).tolist() == [0, 1, 0, 1, 1, 0]
    np.testing.assert_allclose(host(boxes.values), expected, atol=1e-15)
    assert (rows(pc[:1].fit_boxes()), rows(pc[:0].fit_boxes())) == ([[]], [])


def test_huge_coordinates_are_refused():
    with pytest.raises(ValueError, match="points must lie within"):
        RaggedPointCloud([[1e200, 0, 0]]).fit_boxes()
