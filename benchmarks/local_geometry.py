"""Normals beside Open3D, from the 30 nearest points (its default) and from a radius."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from benchmarks._open3d import legacy_cloud, open3d_peers
from benchmarks.harness import Bench, Call, Peer, Workload, expect, hostile

TARGET = 3.0
K = 30
# The peer has its own ties, boundary and rounding, so most normals must be close, not all.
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


def _peers(workload: Workload, threads: int, radius: float | None) -> list[Peer]:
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
    for workload in bench.workloads():
        for named, ours, radius in ((by_k, _by_k, None), (by_radius, _by_radius, workload.radius)):
            call = ours(workload)
            named.compare(
                workload.name, call, _peers(workload, bench.threads, radius), target=TARGET
            )
            named.memory(workload.name, call, len(workload.points))
            if workload.name == "street":
                named.scaling(workload.name, call)
                named.outlier(workload, ours)
    by_k.growth(_by_k, shrink=2)
    bench.named("estimate_normals, k above every cloud").growth(_by_huge_k, [hostile.TINY_CLOUDS])
    by_radius.growth(_by_radius, _LINEAR_BY_RADIUS)
    by_radius.growth(_by_radius, [hostile.DENSE_CORE], shrink=10, twin_shrink=40)
