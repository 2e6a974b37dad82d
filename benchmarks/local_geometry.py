"""Normals beside small_gicp and Open3D, from the 20 nearest points and from a radius."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from benchmarks._open3d import legacy_cloud, open3d_peers
from benchmarks.harness import Bench, Call, Peer, Workload, expect, hostile, over_clouds, workloads

TARGET = 5.0
RADIUS_TARGET = 3.0
K = 20
# The peers have their own ties, boundary and rounding, so most normals must be close, not all.
_CLOSE_COSINE, _LEAST_SHARE = 0.999, 0.9
# In a dense core all balls differ, so the time follows the pairs. Their number is not linear.
_LINEAR_BY_RADIUS = tuple(shape for shape in hostile.ALL if shape is not hostile.DENSE_CORE)


def _by_k(workload: Workload) -> Call:
    return partial(workload.batch.estimate_normals, k=K)


def _by_huge_k(workload: Workload) -> Call:
    return partial(workload.batch.estimate_normals, k=10**9)


def _by_radius(workload: Workload) -> Call:
    return partial(workload.batch.estimate_normals, radius=workload.radius)


def _check(ours: Any, theirs: list[Any]) -> None:
    cosines = abs((ours * np.concatenate(theirs)).sum(axis=1))[ours.any(axis=1)]
    expect(np.mean(cosines > _CLOSE_COSINE) >= _LEAST_SHARE, "the normals differ")


def _small_gicp(workload: Workload, threads: int) -> Peer:
    """Its sums lose map coordinates' digits, so it gets the points about their mean."""
    across = min(threads, len(workload.clouds))

    def prepare(small_gicp: Any) -> Call:
        def normals(cloud: Any) -> Any:
            tree = small_gicp.KdTree(cloud, num_threads=threads // across)
            small_gicp.estimate_normals(cloud, tree, K, num_threads=threads // across)
            return cloud

        centred = [cloud - cloud.mean(axis=0, dtype=np.float64) for cloud in workload.clouds]
        return partial(over_clouds, normals, list(map(small_gicp.PointCloud, centred)), across)

    def check(ours: Any, theirs: list[Any]) -> None:
        _check(ours, [cloud.normals()[:, :3] for cloud in theirs])

    return Peer("small_gicp", "small_gicp", prepare, check)


def _open3d(workload: Workload, threads: int, radius: float | None) -> list[Peer]:
    """`open3d.geometry`, which is quicker here than `open3d.t.geometry`."""

    def normals(open3d: Any, cloud: Any) -> Any:
        if radius is None:
            cloud.estimate_normals(open3d.geometry.KDTreeSearchParamKNN(K))
        else:
            cloud.estimate_normals(open3d.geometry.KDTreeSearchParamRadius(radius))
        return np.asarray(cloud.normals)

    return open3d_peers(workload, threads, legacy_cloud, normals, _check)


def run(bench: Bench) -> None:
    by_k, by_radius = bench.named("estimate_normals, k"), bench.named("estimate_normals, radius")
    for workload in bench.workloads(*workloads.HEADLINE):
        name, peers = workload.name, [_small_gicp(workload, bench.threads)]
        if len(workload.clouds) > 1:  # the only case that Open3D may win
            peers += _open3d(workload, bench.threads, None)
        by_k.compare(name, _by_k(workload), peers, target=TARGET)
        if workload.is_huge:
            continue
        peers = _open3d(workload, bench.threads, workload.radius)
        by_radius.compare(name, _by_radius(workload), peers, target=RADIUS_TARGET)
        for named, ours in ((by_k, _by_k), (by_radius, _by_radius)):
            named.memory(name, ours(workload), len(workload.points))
            if name == "street":
                named.scaling(name, ours(workload))
                named.outlier(workload, ours)
    by_k.model(_by_k)
    by_k.growth(_by_k, shrink=2)
    bench.named("estimate_normals, k above every cloud").growth(_by_huge_k, [hostile.TINY_CLOUDS])
    by_radius.growth(_by_radius, _LINEAR_BY_RADIUS)
    by_radius.growth(_by_radius, [hostile.DENSE_CORE], shrink=10, twin_shrink=40)
