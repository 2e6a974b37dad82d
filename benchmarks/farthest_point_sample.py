"""Farthest-point sampling beside fpsample's bucket sampler."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from benchmarks.harness import Bench, Call, Peer, Workload, expect, over_clouds

TARGET = 1.5
SAMPLES = 4096
_GROWTH_SAMPLES = 384  # enough for pruning, and few enough for the smallest hostile cloud
_SMALL_SHARE = 4  # clouds with too few points for SAMPLES give a quarter, as PointNet++ takes
_POINTS_PER_BUCKET = (256, 1024, 4096)  # the peer leaves its tree's height to the caller
_COVER_TOLERANCE = 0.25  # of the radius; the peer starts from another point


def _count(workload: Workload) -> int:
    return min(SAMPLES, int(np.diff(workload.row_splits).max()) // _SMALL_SHARE)


def _sample(workload: Workload) -> Call:
    return partial(workload.batch.farthest_point_sample, _count(workload))


def _fixed_sample(workload: Workload) -> Call:
    return partial(workload.batch.farthest_point_sample, _GROWTH_SAMPLES)


def _cover_radius(cloud: NDArray[Any], sample: NDArray[Any]) -> float:
    return float(KDTree(sample).query(cloud)[0].max())


def _check(workload: Workload, ours: Any, theirs: list[NDArray[Any]]) -> None:
    """The peer's first pick counts in its tree's order, so the samples are compared by cover."""
    for cloud, sample, picks in zip(workload.clouds, ours.to_list(), theirs, strict=True):
        expect(len(sample) == len(picks), f"we pick {len(sample)} points, the peer {len(picks)}")
        radius = _cover_radius(cloud, sample)
        apart = KDTree(sample).query(sample, 2)[0][:, 1].min()
        expect(apart >= radius * (1 - 1e-5), "a point is farther out than one of our picks was")
        comparable = abs(_cover_radius(cloud, cloud[picks]) / radius - 1) <= _COVER_TOLERANCE
        expect(comparable, "the two samples do not cover the cloud alike")


def _peers(workload: Workload, threads: int) -> list[Peer]:
    """The peer is tried at several heights, and with the clouds spread over the threads."""

    def prepare(fpsample: Any, height: int, across: int) -> Call:
        # It has only float32, in which map coordinates would lose their detail.
        clouds = [(cloud - cloud[0]).astype(np.float32) for cloud in workload.clouds]
        sampler = fpsample.bucket_fps_kdline_sampling
        sample = partial(sampler, n_samples=_count(workload), h=height, start_idx=0)
        return partial(over_clouds, sample, clouds, across)

    size = len(workload.clouds[0])
    heights = sorted({max((size // bucket).bit_length(), 2) for bucket in _POINTS_PER_BUCKET})
    check = partial(_check, workload)
    return [
        Peer("fpsample", "fpsample", partial(prepare, height=height, across=across), check)
        for height in heights
        for across in sorted({1, min(threads, len(workload.clouds))})
    ]


def run(bench: Bench) -> None:
    for workload in bench.workloads():
        call = _sample(workload)
        bench.compare(workload.name, call, _peers(workload, bench.threads), target=TARGET)
        bench.memory(workload.name, call, len(workload.points))
        if workload.name == "street":
            bench.outlier(workload, _sample)
    bench.growth(_fixed_sample)
