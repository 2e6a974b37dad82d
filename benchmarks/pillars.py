"""Capped voxels in a grid, with their points padded as detectors take them, beside spconv."""

from __future__ import annotations

import importlib
from typing import Any, NamedTuple

import numpy as np

from benchmarks.harness import Bench, Call, Peer, Workload, expect, workloads
from raggedpc import RaggedPointCloud

TARGET = 1.0


class Grid(NamedTuple):
    size: tuple[float, float, float]
    low: tuple[float, float, float]
    shape: tuple[int, int, int]
    max_points: int
    max_voxels: int


# As these detectors are commonly set up for KITTI.
POINT_PILLARS = Grid((0.16, 0.16, 4), (0, -39.68, -3), (432, 496, 1), 32, 16_000)
SECOND = Grid((0.05, 0.05, 0.1), (0, -40, -3), (1408, 1600, 40), 5, 16_000)


def _features(workload: Workload, grid: Grid) -> Any:
    """(N, 4), without the few points that spconv's float32 puts on the other side of a face."""
    points = workload.points
    single = np.floor((points - np.float32(grid.low)) / np.float32(grid.size))
    points = points[(single == np.floor((points - np.array(grid.low)) / grid.size)).all(axis=1)]
    return np.c_[points, np.ones(len(points), np.float32)]


def _ours(features: Any, grid: Grid) -> Call:
    batch = RaggedPointCloud(features[:, :3])
    caps = {"max_points": grid.max_points, "max_voxels": grid.max_voxels}

    def call() -> Any:
        voxels = batch.voxelize(grid.size, origin=grid.low, shape=grid.shape, **caps)
        return voxels.gather(features).to_padded(0, grid.max_points), voxels.coords, voxels.counts

    return call


def _spconv(features: Any, grid: Grid) -> Peer:
    """Its dense table and its outputs are made once, outside the clock, and never copied."""

    def prepare(utils: Any) -> Call:
        bounds = [*grid.low, *np.add(grid.low, np.multiply(grid.size, grid.shape))]
        generator = utils.Point2VoxelCPU3d(grid.size, bounds, 4, grid.max_voxels, grid.max_points)
        points = importlib.import_module("cumm.tensorview").from_numpy(features)
        return lambda: generator.point_to_voxel(points)

    def check(ours: Any, theirs: Any) -> None:
        padded, zyx, counts = (tensor.numpy() for tensor in theirs)
        order = np.lexsort(zyx.T)
        for own, other in zip(ours, (padded, zyx[:, ::-1], counts), strict=True):
            expect(np.array_equal(own, other[order]), "the voxels differ")

    return Peer("spconv", "spconv.utils", prepare, check)


def run(bench: Bench) -> None:
    for workload in bench.workloads(workloads.street, workloads.shuffled):
        for name, grid in {"pillars": POINT_PILLARS, "5 cm voxels": SECOND}.items():
            features, case = _features(workload, grid), f"{workload.name}, {name}"
            call = _ours(features, grid)
            bench.compare(case, call, [_spconv(features, grid)], target=TARGET)
            bench.memory(case, call, len(features))
