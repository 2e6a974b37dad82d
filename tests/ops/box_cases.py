"""Random boxes and a brute-force inside test, shared by the tests of boxes and of compat."""

import numpy as np

from raggedpc._basics.angles import cos_and_sin

CONVENTIONS = ("center", "bottom", "kitti_camera")


def in_frames(points, boxes, convention="center"):
    """Every point in every box's frame, (M, N, 3), and the half sizes, (M, 3)."""
    dtype = np.result_type(points, boxes)
    points, boxes = points.astype(dtype), boxes.astype(dtype)
    x, y, z, first, second, third = boxes.T[:6, :, None]
    c, s = (part.astype(dtype)[:, None] for part in cos_and_sin(boxes[:, 6].astype(np.float64)))
    px, py, pz = points.T
    if convention == "kitti_camera":
        dx, dz = px - x, pz - z
        local = dx * c - dz * s, dx * s + dz * c, (y - first / 2) - py
        sizes = third, second, first
    else:
        a, b = px - x, py - y
        up = pz - (z + third / 2 if convention == "bottom" else z)
        local, sizes = (a * c + b * s, b * c - a * s, up), (first, second, third)
    return np.stack(local, axis=2), np.concatenate(sizes, axis=1) / 2


def brute_force(clouds, box_sets, convention="center", margin=0.0):
    """For each box of each cloud, the list of its points' global indices."""
    rows, start = [], 0
    for points, boxes in zip(clouds, box_sets, strict=True):
        with np.errstate(over="ignore", invalid="ignore"):
            local, half = in_frames(points, boxes, convention)
        half = (half.astype(np.float64) + margin).astype(half.dtype)
        inside = (np.abs(local) <= half[:, None]).all(axis=2)
        rows += [(start + np.flatnonzero(row)).tolist() for row in inside]
        start += len(points)
    return rows


def slots_of(rows, num_samples):
    return [[row[k % len(row)] if row else -1 for k in range(num_samples)] for row in rows]


def boxes_near(points, count, rng, size=(3.9, 1.6, 1.5)):
    """Boxes of about this size and of any heading, each at one of the points."""
    centres = points[rng.integers(len(points), size=count)] if len(points) else np.zeros((count, 3))
    sizes = np.multiply(size, rng.uniform(0.5, 1.5, (count, 3)))
    return np.hstack([centres, sizes, rng.uniform(-7, 7, (count, 1))]).astype(points.dtype)


def to_camera(sweep):
    """A sweep's coordinates with x to the right, y down and z forward."""
    return np.stack([-sweep[:, 1], -sweep[:, 2], sweep[:, 0]], axis=1)


def jittered_proposals(count, objects, rng, extent=70):
    """A detector's output: noisy copies of a few cars, in any order."""
    places = rng.uniform(0, extent, (objects, 3)) * [1, 1, 0.01]
    cars = np.c_[places, np.tile([3.9, 1.6, 1.5], (objects, 1)), rng.uniform(-3, 3, objects)]
    noise = rng.normal(size=(count, 7)) * [0.3, 0.3, 0.1, 0.2, 0.1, 0.1, 0.1]
    return cars[rng.integers(objects, size=count)] + noise


def survey_boxes(count, rng):
    """Objects of 1 to 20 m in map coordinates, one to 200 square metres, and a box around all."""
    side = (200 * count) ** 0.5
    places = rng.uniform(0, side, (count, 3)) * [1, 1, 0] + [5e5, 4e6, 0]
    boxes = np.c_[places, 20 ** rng.random((count, 3)), rng.uniform(-3, 3, count)]
    boxes[0] = [5e5 + side / 2, 4e6 + side / 2, 0, side, side, 9, 0]
    return boxes
