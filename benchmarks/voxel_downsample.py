"""Voxel downsampling beside small_gicp and Open3D."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from benchmarks.harness import Bench, Call, Peer, Workload, expect, over_clouds, workloads

TARGET = 3.5
_MOST_FOR_SLOW_PEERS = 1_000_000  # points
_MOST_EXTRA = 0.1  # on several threads, small_gicp documents up to this share of extra points
_ROUNDING = 1e-4  # of a voxel: we round means to the points' dtype, and the peer does not


def _downsample(workload: Workload, origin: Any = 0.0) -> Call:
    return partial(workload.batch.voxel_downsample, workload.spacing, origin=origin)


def _peer_origins(workload: Workload) -> Any:
    """Open3D starts its grid half a voxel below each cloud's lowest corner."""
    return workload.batch.bounds()[:, 0].astype(np.float64) - workload.spacing / 2


def _expect_same(means: Any, expected: Any, size: float, extra: float = 0.0) -> None:
    """The peer may cut some voxels in two, which gives it up to the share `extra` more."""
    surplus = len(expected) - len(means)
    message = f"we find {len(means)} voxels, the peer {len(expected)}"
    expect(0 <= surplus <= extra * len(means), message)
    gaps, _ = KDTree(means).query(expected, workers=-1)
    expect((gaps > _ROUNDING * size).sum() <= 2 * surplus, "the means differ")


def _open3d(workload: Workload, threads: int) -> list[Peer]:
    """`open3d.geometry`, which is quicker here than `open3d.t.geometry`, even on small clouds."""

    def prepare(open3d: Any, across: int) -> Call:
        vectors = (open3d.utility.Vector3dVector(c.astype(np.float64)) for c in workload.clouds)
        clouds = [open3d.geometry.PointCloud(points) for points in vectors]
        return partial(over_clouds, lambda c: c.voxel_down_sample(workload.spacing), clouds, across)

    def check(ours: Any, theirs: list[Any]) -> None:
        for means, cloud in zip(ours.to_list(), theirs, strict=True):
            _expect_same(means, np.asarray(cloud.points), workload.spacing)

    return [
        Peer("Open3D", "open3d", partial(prepare, across=across), check)
        for across in sorted({1, min(threads, len(workload.clouds))})
    ]


def _small_gicp(workload: Workload, threads: int) -> list[Peer]:
    """Its grid starts at 0, so the clouds are moved there, and made its own type, off the clock."""
    origins = _peer_origins(workload)

    def prepare(gicp: Any, within: int, across: int) -> Call:
        clouds = [gicp.PointCloud(c - at) for c, at in zip(workload.clouds, origins, strict=True)]

        def downsample(cloud: Any) -> Any:
            return gicp.voxelgrid_sampling(cloud, workload.spacing, num_threads=within)

        return partial(over_clouds, downsample, clouds, across)

    def check(ours: Any, theirs: list[Any], extra: float) -> None:
        for means, cloud, origin in zip(ours.to_list(), theirs, origins, strict=True):
            _expect_same(means, cloud.points()[:, :3] + origin, workload.spacing, extra)

    return [
        Peer(
            "small_gicp",
            "small_gicp",
            partial(prepare, within=within, across=across),
            partial(check, extra=_MOST_EXTRA if within > 1 else 0.0),
        )
        for within, across in sorted({(1, 1), (threads, 1), (1, min(threads, len(origins)))})
    ]


def run(bench: Bench) -> None:
    for workload in bench.workloads(*workloads.HEADLINE):
        call = _downsample(workload, _peer_origins(workload))
        peers = _small_gicp(workload, bench.threads)
        if len(workload.points) <= _MOST_FOR_SLOW_PEERS:
            peers += _open3d(workload, bench.threads)
        bench.compare(workload.name, call, peers, target=TARGET)
        bench.memory(workload.name, call, len(workload.points))
        if workload.name == "street":
            bench.scaling(workload.name, call)
            bench.outlier(workload, _downsample)
    bench.model(_downsample)
    bench.growth(_downsample)
