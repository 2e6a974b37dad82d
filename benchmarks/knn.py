"""The nearest points beside pgeof, pykdtree and napf, and the two steps that build on them."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from benchmarks._nearest import nearest_peers
from benchmarks.harness import Bench, Call, Peer, Workload, expect, hostile, workloads

TARGET = 5.5
NEAREST_TARGET = 3.0
KEPT_TARGET = 5.0
K = 16
_FEW_QUERIES = 1000
_JITTER = 1 / 6  # of the radius: 5 cm on the street
_STD_RATIO = 2.0
_SOURCE_STRIDE = 8  # values go from every eighth point to all, as a decoder's do


def _knn(workload: Workload) -> Call:
    return partial(workload.batch.knn, K, index_dtype="int32")  # the peers give 32 bits


def _other_cloud(workload: Workload) -> Workload:
    """The same scene with noise, as two scans are when they have nearly been aligned."""
    noise = np.random.default_rng(1).normal(0, _JITTER * workload.radius, workload.points.shape)
    return replace(workload, points=(workload.points + noise).astype(workload.points.dtype))


def _nearest(workload: Workload) -> Call:
    queries = _other_cloud(workload).batch
    return partial(workload.batch.knn, 1, queries=queries, index_dtype="int32")


def _filter(workload: Workload) -> Call:
    return partial(workload.batch.remove_statistical_outliers, K, _STD_RATIO)


def _interpolate(workload: Workload) -> Call:
    sources = workload.batch.select(np.arange(0, len(workload.points), _SOURCE_STRIDE))
    return partial(sources.interpolate, sources.points, workload.batch)


def _kept_index(bench: Bench, workload: Workload) -> None:
    """The nearest point to each of a few queries, beside a tree that is built for each call."""
    rng = np.random.default_rng(0)
    near = rng.choice(workload.points, _FEW_QUERIES) + rng.normal(0, 0.1, (_FEW_QUERIES, 3))
    queries = near.astype(workload.points.dtype)
    ours = partial(workload.batch.build_index().knn, 1, queries=queries)

    def anew(_: Any) -> Call:
        return partial(workload.batch.knn, 1, queries=queries)

    def check(kept: Any, built: Any) -> None:
        expect(np.array_equal(kept.indices, built.indices), "other points are nearest")

    peer = Peer("knn without an index", "raggedpc", anew, check)
    case = f"{workload.name}, {_FEW_QUERIES:,} queries"
    bench.named("index.knn").compare(case, ours, [peer], target=KEPT_TARGET)


def _open3d_filter(workload: Workload) -> Peer:
    def prepare(open3d: Any) -> Call:
        vector = open3d.utility.Vector3dVector(workload.points.astype(np.float64))
        return partial(open3d.geometry.PointCloud(vector).remove_statistical_outlier, K, _STD_RATIO)

    def check(ours: Any, theirs: Any) -> None:
        expect(np.array_equal(ours.source_indices, theirs[1]), "other points are kept")

    return Peer("Open3D", "open3d", prepare, check)


def run(bench: Bench) -> None:
    filtering, interpolating = map(bench.named, ("remove_statistical_outliers", "interpolate"))
    nearest = bench.named("knn, nearest point of another cloud")
    for workload in bench.workloads(*workloads.HEADLINE):
        name, size, call = workload.name, len(workload.points), _knn(workload)
        peers = nearest_peers(workload, workload, K, bench.threads)
        bench.compare(name, call, peers, target=TARGET)
        peers = nearest_peers(workload, _other_cloud(workload), 1, bench.threads)
        nearest.compare(name, _nearest(workload), peers, target=NEAREST_TARGET)
        if workload.is_huge:
            continue
        bench.memory(name, call, size)
        nearest.memory(name, _nearest(workload), size)
        filtering.memory(name, _filter(workload), size)
        interpolating.memory(name, _interpolate(workload), size)
        if name == "street":
            bench.scaling(name, call)
            bench.outlier(workload, _knn)
            _kept_index(bench, workload)
            filtering.compare(name, _filter(workload), [_open3d_filter(workload)])
            interpolating.compare(name, _interpolate(workload), [])
    bench.model(_knn)
    nearest.model(_nearest)
    # Without a radius, a cloud that one radius covers is an ordinary one.
    shapes = [shape for shape in hostile.ALL if shape is not hostile.ALL_IN_RADIUS]
    bench.growth(_knn, shapes)
    nearest.growth(_nearest, shapes)
