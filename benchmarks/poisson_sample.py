"""Poisson-disk sampling beside PDAL and point-cloud-utils."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from benchmarks._pdal import pdal_peer
from benchmarks.harness import Bench, Call, Peer, Workload, expect, hostile, over_clouds, workloads

TARGET = 12.0
_MOST_FOR_SLOW_PEERS = 1_000_000  # points
_ROUNDING = 1e-5  # of the radius: the check computes in float64, the samplers may not
_SIZE_TOLERANCE = 0.25  # valid samples differ in size with the order of their visits


def _sample(workload: Workload) -> Call:
    return partial(workload.batch.poisson_sample, workload.spacing, priority=workload.priority)


def _expect_valid(who: str, cloud: NDArray[Any], sample: NDArray[Any], radius: float) -> None:
    tree = KDTree(sample)
    expect(not tree.query_pairs(radius * (1 - _ROUNDING)), f"{who} has two samples too close")
    gaps, _ = tree.query(cloud, distance_upper_bound=radius * (1 + _ROUNDING), workers=-1)
    expect(np.isfinite(gaps).all(), f"{who} leaves a point without a sample near it")


def _check(workload: Workload, ours: Any, theirs: list[NDArray[Any]]) -> None:
    """The two visit points in different orders, so each sample is checked against the rule."""
    for cloud, our_sample, kept in zip(workload.clouds, ours.to_list(), theirs, strict=True):
        _expect_valid("raggedpc", cloud, our_sample, workload.spacing)
        _expect_valid("the peer", cloud, cloud[kept], workload.spacing)
    size = sum(map(len, theirs))
    comparable = abs(ours.num_points / size - 1) <= _SIZE_TOLERANCE
    expect(comparable, f"we keep {ours.num_points} points, the peer {size}")


def _peers(workload: Workload, threads: int) -> list[Peer]:
    """Both are serial. point-cloud-utils is also tried with the clouds spread over the threads."""

    def prepare(utils: Any, across: int) -> Call:
        def sample(cloud: NDArray[Any]) -> Any:
            return utils.downsample_point_cloud_poisson_disk(cloud, workload.spacing, random_seed=1)

        return partial(over_clouds, sample, workload.clouds, across)

    def check_tables(ours: Any, tables: list[Any]) -> None:
        check(ours, [table["Row"] for table in tables])

    check = partial(_check, workload)
    pdal = pdal_peer(workload, {"type": "filters.sample", "radius": workload.spacing}, check_tables)
    if len(workload.points) > _MOST_FOR_SLOW_PEERS:
        return [pdal]
    return [pdal] + [
        Peer("point-cloud-utils", "point_cloud_utils", partial(prepare, across=across), check)
        for across in sorted({1, min(threads, len(workload.clouds))})
    ]


def run(bench: Bench) -> None:
    for scan in bench.workloads(*workloads.HEADLINE):
        is_sweep = scan.name == "street"
        for radius in (0.1, 0.3) if is_sweep else (scan.spacing,):
            workload = scan.at(radius)
            call = _sample(workload)
            bench.compare(workload.name, call, _peers(workload, bench.threads), target=TARGET)
            bench.memory(workload.name, call, len(workload.points))
        if is_sweep:
            bench.scaling(workload.name, call)
            bench.outlier(workload, _sample)
    bench.model(_sample)
    bench.growth(_sample, (*hostile.ALL, hostile.PRIORITY_LINE))
