"""A batch shares its user's array. What is written there later must not crash the CPU path."""

import numpy as np
import pytest

from raggedpc import RaggedPointCloud

BOXES = [[0.5, 0.5, 0.5, 0.3, 0.3, 0.3, 1.0]] * 40
GRID = np.ones((1, 1, 3, 3, 3), np.float32)
OPERATIONS = {
    "search": lambda changed, _: changed.radius_search(0.1),
    "search from": lambda changed, sound: sound.radius_search(0.1, queries=changed),
    "knn in": lambda changed, sound: changed.knn(8, queries=sound),
    "knn from": lambda changed, sound: sound.knn(8, queries=changed),
    "farthest": lambda changed, _: changed.farthest_point_sample(1000),
    "few farthest": lambda changed, _: changed.farthest_point_sample(5, start=5),
    "devoxelize": lambda changed, _: changed.trilinear_devoxelize(GRID, outside="clamp"),
    "splat": lambda changed, sound: changed.trilinear_splat(sound.points, (3, 3, 3)),
    "cluster": lambda changed, _: changed.cluster(0.1),
    "normals": lambda changed, _: changed.estimate_normals(radius=0.1),
    "boxes": lambda changed, _: changed.points_in_boxes(BOXES),
}


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("name", OPERATIONS)
def test_points_that_are_no_longer_finite_are_refused(name, value):
    points = np.random.default_rng(0).random((3000, 3), np.float32)
    changed, sound = RaggedPointCloud(points), RaggedPointCloud(points.copy())
    points[5::2] = value
    with pytest.raises(ValueError, match="points must be finite, but cloud 0, row 5 "):
        OPERATIONS[name](changed, sound)
