"""Calls that reach the kernels of each primitive, with the commonest first."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import raggedpc
from raggedpc import RaggedArray, RaggedPointCloud
from raggedpc._ops import gather, softmax_rows

# Enough for the paths that are shared between threads.
_POINTS = 150_000
_RADIUS = 0.03
_GRID = (8, 8, 8)


@functools.cache
def sample_batch(dtype: str) -> RaggedPointCloud:
    """One large cloud and a small one, in the unit cube."""
    points = np.random.default_rng(0).random((_POINTS, 3)).astype(dtype)
    return RaggedPointCloud(points, [0, _POINTS - 500, _POINTS])


def _boxes(pc: RaggedPointCloud, count: int) -> RaggedArray:
    rows = np.c_[pc.points[:count], np.full((count, 4), 0.1, pc.points.dtype)]
    return RaggedArray(rows, [0, count, count])


def _features(pc: RaggedPointCloud) -> RaggedArray:
    return RaggedArray(pc.points[:1200].reshape(-1, 12), [0, 300])


def _radius_search(pc: RaggedPointCloud) -> None:
    pc.radius_search(_RADIUS)
    pc.radius_search(_RADIUS, return_distances=True)
    pc.radius_search(_RADIUS, max_neighbors=8, keep="first")
    pc.build_index(_RADIUS).count_neighbors(queries=pc.select([0]))


def _knn(pc: RaggedPointCloud) -> None:
    pc.knn(16)
    pc.knn(16, index_dtype="int32")
    pc.knn(1, queries=pc.select(np.arange(0, _POINTS, 2)))
    pc.knn(16, queries=pc.select([0]), max_distance=_RADIUS)
    pc.radius_search(_RADIUS, max_neighbors=32)


def _voxels(pc: RaggedPointCloud) -> None:
    pc.voxel_downsample(_RADIUS)
    pc.voxelize(_RADIUS).reduce(np.tile(pc.points, 4), "max")
    pc.voxelize(_RADIUS, shape=_GRID, max_points=4)


def _pooling(pc: RaggedPointCloud) -> None:
    for count in (64, 4):
        pc.roi_pool(_boxes(pc, count), 32)
        pc.points_in_boxes(_boxes(pc, count))
    raggedpc.Boxes(_boxes(pc, 1)).corners()


def _box_overlap(pc: RaggedPointCloud) -> None:
    boxes = raggedpc.Boxes(_boxes(pc, 500))
    boxes.nms(boxes.values[:, 0], 0.1)
    boxes.iou()
    boxes.overlaps()


def _reductions(pc: RaggedPointCloud) -> None:
    pc.bounds()
    for values in (pc.points, pc.points[:, 0], np.tile(pc.points, 4)):
        RaggedArray(values, pc.row_splits).mean()


def _trilinear(pc: RaggedPointCloud) -> None:
    grid = pc.trilinear_splat(pc.points, _GRID, voxel_size=1 / _GRID[0])
    pc.trilinear_devoxelize(grid, voxel_size=1 / _GRID[0])


def _padding(pc: RaggedPointCloud) -> None:
    pc.to_padded(0)
    RaggedArray(pc.cloud_ids, pc.row_splits).to_padded(-1)


def _softmax(pc: RaggedPointCloud) -> None:
    softmax_rows.gradient(pc.points, softmax_rows.softmax(pc.points, pc.row_splits), pc.row_splits)


WARM_UPS: dict[str, Callable[[RaggedPointCloud], Any]] = {
    "radius_search": _radius_search,
    "knn": _knn,
    "sort_rows": lambda pc: pc.radius_search(_RADIUS, order="distance"),
    "poisson_sample": lambda pc: pc.poisson_sample(_RADIUS),
    "farthest_point_sample": lambda pc: pc.farthest_point_sample([2000, 100]),
    "boxes": _pooling,
    "voxelize": _voxels,
    "group_keys": lambda pc: pc.morton_sort(_RADIUS),
    "reduce_rows": _reductions,
    "local_geometry": lambda pc: (pc.estimate_normals(k=16), pc.estimate_normals(radius=_RADIUS)),
    "cluster": lambda pc: (
        pc.cluster(_RADIUS, min_points=20),
        pc.remove_radius_outliers(_RADIUS, 2),
    ),
    "box_overlap": _box_overlap,
    "wide_search": lambda pc: raggedpc.knn(_features(pc), 4),
    "raster": lambda pc: pc.classify_ground(cell=0.02, window=0.1),
    "plane_votes": lambda pc: pc.fit_plane(0.01, iterations=20),
    "trilinear": _trilinear,
    "padding": _padding,
    "gather": lambda pc: gather.adjoint(pc.points, pc.cloud_ids, len(pc)),
    "softmax_rows": _softmax,
}
