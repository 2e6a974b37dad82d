"""What the tests of clusters and normals share."""

import tracemalloc

import numpy as np
import pytest

from tests import scans
from tests.ops.knn_cases import make

# Peers differ on the boundary, so these radii are no distance between two points of a lattice.
SCANS = {
    "street": (lambda: scans.sweep()[:, :3], 0.15013),
    "room": (lambda: scans.room()[::5], 0.05013),  # the peers are slow near its scanner
    "aerial": (scans.aerial, 3.0013),
}


def load(scan):
    """A real scan in float64, in which the peers compute, and a radius that suits it."""
    read, radius = SCANS[scan]
    return read().astype(np.float64), radius


def open3d_cloud(points):
    open3d = pytest.importorskip("open3d")
    return open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))


def scores_within(cloud, radius):
    """The matrix of a cloud's scores, and which pass the distance test."""
    radius = cloud.dtype.type(radius)
    with np.errstate(over="ignore"):
        x, y, z = (axis[:, None] - axis for axis in cloud.T)
        scores = (x * x + y * y) + z * z
        return scores, scores <= radius * radius


def bytes_per_point(batch, call):
    """The peak memory of a call, its output included."""
    call()  # compiles
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1] / batch.num_points
    finally:
        tracemalloc.stop()


def clouds_of(shape, sizes, dtype):
    """As `knn_cases.make`, where a size may be 0."""
    clouds = make(shape, [max(size, 1) for size in sizes], dtype)
    return [cloud[:size] for cloud, size in zip(clouds, sizes, strict=True)]
