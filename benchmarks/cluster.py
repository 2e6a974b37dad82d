"""DBSCAN beside the dbscan package, and the radius outlier filter beside Open3D."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from benchmarks._open3d import legacy_cloud, open3d_peers, tensor_cloud
from benchmarks.harness import Bench, Call, Peer, Workload, expect, hostile, over_clouds, workloads

TARGET = 5.0
MIN_POINTS = 10
_ON_THE_BOUNDARY = 1e-3  # the share of points that a pair at the very radius may decide


def _cluster(workload: Workload) -> Call:
    return partial(workload.batch.cluster, workload.radius, min_points=MIN_POINTS)


def _cluster_of_most(workload: Workload) -> Call:
    min_points = len(workload.points) * 4 // 5
    return partial(workload.batch.cluster, workload.radius, min_points=min_points)


def _filter(workload: Workload) -> Call:
    return partial(workload.batch.remove_radius_outliers, workload.radius, MIN_POINTS - 1)


def _cluster_peers(workload: Workload, threads: int) -> list[Peer]:
    """Open3D, which is several times as slow on a large cloud, is tried only on small ones."""

    def dbscan(module: Any) -> Call:
        def labels(cloud: Any) -> Any:
            return module.DBSCAN(cloud, workload.radius, MIN_POINTS)[0]

        clouds = [cloud.astype(np.float64) for cloud in workload.clouds]
        return partial(over_clouds, labels, clouds, 1)  # it has one scheduler for the process

    def open3d(_: Any, cloud: Any) -> Any:
        return np.asarray(cloud.cluster_dbscan(workload.radius, MIN_POINTS))

    def check(ours: Any, theirs: list[Any]) -> None:
        labels = np.concatenate(theirs)
        expect(np.mean((ours < 0) != (labels < 0)) <= _ON_THE_BOUNDARY, "the noise differs")
        expect(abs(ours.max() - labels.max()) <= 0.01 * labels.max(), "the clusters differ")

    peers = [Peer("dbscan", "dbscan", dbscan, check)]
    if len(workload.clouds) > 1:
        peers += open3d_peers(workload, threads, legacy_cloud, open3d, check)
    return peers


def _filter_peers(workload: Workload, threads: int) -> list[Peer]:
    def legacy(_: Any, cloud: Any) -> int:
        return len(cloud.remove_radius_outlier(MIN_POINTS - 1, workload.radius)[0].points)

    def tensor(_: Any, cloud: Any) -> int:  # this one counts the point itself
        return len(cloud.remove_radius_outliers(MIN_POINTS, workload.radius)[0].point.positions)

    def check(ours: Any, theirs: list[int]) -> None:
        difference = abs(ours.counts - theirs).sum()
        expect(difference <= _ON_THE_BOUNDARY * len(workload.points), "other points are kept")

    return [
        *open3d_peers(workload, threads, legacy_cloud, legacy, check),
        *open3d_peers(workload, threads, tensor_cloud, tensor, check),
    ]


def run(bench: Bench) -> None:
    filtering = bench.named("remove_radius_outliers")
    for workload in bench.workloads(*workloads.HEADLINE):
        name, total = workload.name, len(workload.points)
        bench.compare(
            name, _cluster(workload), _cluster_peers(workload, bench.threads), target=TARGET
        )
        if workload.is_huge:
            continue
        bench.memory(name, _cluster(workload), total)
        filtering.memory(name, _filter(workload), total)
        if name == "street":
            filtering.compare(name, _filter(workload), _filter_peers(workload, bench.threads))
            bench.scaling(name, _cluster(workload))
            bench.outlier(workload, _cluster)
    bench.model(_cluster)
    bench.growth(_cluster)
    bench.growth(_cluster_of_most, [hostile.BORDER_CROWDS])
