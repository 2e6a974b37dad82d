"""Voxel downsampling beside Open3D."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from benchmarks.harness import Bench, Call, Peer, Workload, expect, over_clouds

TARGET = 3.0
_ROUNDING = 1e-4  # of a voxel: we round means to the points' dtype, and the peer does not


def _downsample(workload: Workload, origin: Any = 0.0) -> Call:
    return partial(workload.batch.voxel_downsample, workload.spacing, origin=origin)


def _peer_origins(workload: Workload) -> Any:
    """Open3D starts its grid half a voxel below each cloud's lowest corner."""
    return workload.batch.bounds()[:, 0].astype(np.float64) - workload.spacing / 2


def _check(workload: Workload, ours: Any, theirs: list[Any]) -> None:
    for means, cloud in zip(ours.to_list(), theirs, strict=True):
        expected = np.asarray(cloud.points)
        expect(len(means) == len(expected), f"we find {len(means)} voxels, Open3D {len(expected)}")
        gaps, _ = KDTree(means).query(expected)
        expect(gaps.max() <= _ROUNDING * workload.spacing, "the means differ")


def _peers(workload: Workload, threads: int) -> list[Peer]:
    """`open3d.geometry`, which is quicker here than `open3d.t.geometry`, even on small clouds."""

    def prepare(open3d: Any, across: int) -> Call:
        vectors = (open3d.utility.Vector3dVector(c.astype(np.float64)) for c in workload.clouds)
        clouds = [open3d.geometry.PointCloud(points) for points in vectors]
        return partial(over_clouds, lambda c: c.voxel_down_sample(workload.spacing), clouds, across)

    return [
        Peer("Open3D", "open3d", partial(prepare, across=across), partial(_check, workload))
        for across in sorted({1, min(threads, len(workload.clouds))})
    ]


def run(bench: Bench) -> None:
    for workload in bench.workloads():
        call = _downsample(workload, _peer_origins(workload))
        bench.compare(workload.name, call, _peers(workload, bench.threads), target=TARGET)
        bench.memory(workload.name, call, len(workload.points))
        if workload.name == "street":
            bench.scaling(workload.name, call)
            bench.outlier(workload, _downsample)
    bench.growth(_downsample)
