import dataclasses

import numpy as np
import pytest

from raggedpc.datasets import simulated_lidar

CAR = 4


@pytest.fixture(scope="module")
def scene():
    return simulated_lidar(3, num_beams=24)


def inside(points, box):
    a, b, up = (points - box[:3]).T
    cos, sin = np.cos(box[6]), np.sin(box[6])
    return (box[3:6] / 2 >= np.abs([a * cos + b * sin, b * cos - a * sin, up]).T).all(axis=1)


def test_layout(scene):
    clouds = scene.clouds
    assert len(clouds) == len(scene.boxes) == len(set(clouds.counts)) == 3
    assert clouds.points.dtype == scene.boxes.values.dtype == np.float32
    assert scene.boxes.values.shape[1] == 7
    assert clouds.attributes["labels"].dtype == np.int32
    assert set(clouds.attributes["labels"]) == {0, 1, 2, 3, 4}
    intensity = clouds.attributes["intensity"]
    assert intensity.dtype == np.float32
    assert 0 <= intensity.min() < intensity.max() <= 1
    with pytest.raises(dataclasses.FrozenInstanceError):
        scene.boxes = None


def test_boxes_hold_the_cars_and_little_else(scene):
    for index in range(len(scene.clouds)):
        cloud = scene.clouds[index]
        boxed = np.any([inside(cloud.points, box) for box in scene.boxes[index]], axis=0)
        is_car = cloud.attributes["labels"] == CAR
        assert boxed[is_car].all()
        assert is_car[boxed].mean() > 0.98


def test_ground_lies_below_the_sensor(scene):
    heights = scene.clouds.points[scene.clouds.attributes["labels"] == 0, 2]
    assert -1.85 < heights.min() < heights.max() < -1.6


def test_a_sweep_depends_only_on_the_seed_and_its_position(scene):
    first = scene.clouds[0].points
    assert np.array_equal(simulated_lidar(1, num_beams=24).clouds.points, first)
    assert not np.array_equal(simulated_lidar(1, seed=1, num_beams=24).clouds.points, first)


def test_resolution_changes_the_points_but_not_the_street(scene):
    coarse = simulated_lidar(3, num_beams=8)
    assert np.array_equal(coarse.boxes.values, scene.boxes.values)
    assert 7 < scene.clouds.num_points / coarse.clouds.num_points < 11


def test_no_clouds_and_one_beam():
    empty = simulated_lidar(0)
    assert len(empty.clouds) == len(empty.boxes) == 0
    assert sorted(empty.clouds.attributes) == ["intensity", "labels"]
    assert 0 < simulated_lidar(1, num_beams=1).clouds.num_points <= 30


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("num_clouds", -1, ValueError),
        ("num_clouds", 1.5, TypeError),
        ("seed", -1, ValueError),
        ("seed", None, TypeError),
        ("num_beams", 0, ValueError),
    ],
)
def test_bad_arguments(name, value, error):
    with pytest.raises(error, match=name):
        simulated_lidar(**{name: value})
