"""RANSAC planes beside Open3D, which is kept from stopping before its last trial."""

from __future__ import annotations

from functools import partial
from typing import Any

from benchmarks._open3d import legacy_cloud, open3d_peers
from benchmarks.harness import Bench, Call, Workload, expect, hostile

TARGET = 3.0
TRIALS = 1000
# The two try different planes.
_LEAST_SHARE_OF_INLIERS = 0.9


def _threshold(workload: Workload) -> float:
    return workload.spacing / 4


def _ours(workload: Workload, trials: int = TRIALS) -> Call:
    return partial(workload.batch.fit_plane, _threshold(workload), iterations=trials)


def _theirs(threshold: float, _: Any, cloud: Any) -> Any:
    return cloud.segment_plane(threshold, 3, TRIALS, probability=1.0)[1]


def _check(ours: Any, theirs: list[Any]) -> None:
    share = ours.inliers.sum() / sum(map(len, theirs))
    expect(share >= _LEAST_SHARE_OF_INLIERS, f"we find only {share:.0%} as many inliers")


def run(bench: Bench) -> None:
    for workload in bench.workloads():
        call, theirs = _ours(workload), partial(_theirs, _threshold(workload))
        peers = open3d_peers(workload, bench.threads, legacy_cloud, theirs, _check)
        bench.compare(workload.name, call, peers, target=TARGET)
        bench.memory(workload.name, call, len(workload.points))
        if workload.name == "street":
            bench.scaling(workload.name, call)
            bench.outlier(workload, _ours)
    bench.growth(partial(_ours, trials=16), [hostile.HUGE_AMONG_TINY, hostile.EQUAL_POINTS])
