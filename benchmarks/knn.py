"""The 16 nearest points beside pykdtree and napf, and the two steps that build on them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.harness import Bench, Call, Peer, Workload, expect, hostile, over_clouds

TARGET = 2.0
KEPT_TARGET = 5.0
K = 16
_FEW_QUERIES = 1000
_LEAF_SIZES = (16, 32)  # which one wins depends on the workload
_ROUNDING_ULPS = 8  # of a distance: a few operations, fused or in another order
_STD_RATIO = 2.0
_SOURCE_STRIDE = 8  # values go from every eighth point to all, as a decoder's do


def _knn(workload: Workload) -> Call:
    return partial(workload.batch.knn, K, index_dtype="int32")  # both peers give 32 bits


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


def _check(to_distances: Callable[[Any], Any], ours: Any, theirs: list[Any]) -> None:
    """Compare distances, since the peers break ties in their own ways."""
    expected = to_distances(np.concatenate([scores.ravel() for scores, _ in theirs]))
    tolerance = _ROUNDING_ULPS * np.finfo(ours.distances.dtype).eps
    expect(len(expected) == len(ours.distances), "the rows have other lengths")
    expect(np.allclose(ours.distances, expected, rtol=tolerance, atol=0), "the distances differ")


def _peers(workload: Workload, threads: int) -> list[Peer]:
    """Each is tried at two leaf sizes, and with the threads inside and across clouds."""

    def pykdtree_knn(kdtree: Any, across: int, leaf_size: int) -> Call:
        def search(cloud: NDArray[Any]) -> Any:
            return kdtree.KDTree(cloud, leafsize=leaf_size).query(cloud, K)

        return partial(over_clouds, search, workload.clouds, across)

    def napf_knn(napf: Any, across: int, leaf_size: int) -> Call:
        def search(cloud: NDArray[Any]) -> Any:
            tree = napf.KDT(cloud, metric=2, leaf_size=leaf_size, nthread=threads // across)
            return tree.knn_search(cloud, K)

        return partial(over_clouds, search, workload.clouds, across)

    libraries: list[tuple[str, str, Callable[..., Call], Callable[[Any], Any]]] = [
        ("pykdtree", "pykdtree.kdtree", pykdtree_knn, np.asarray),
        ("napf", "napf", napf_knn, np.sqrt),
    ]
    return [
        Peer(name, module, partial(call, across=across, leaf_size=leaf), partial(_check, convert))
        for name, module, call, convert in libraries
        for across in sorted({1, min(threads, len(workload.clouds))})
        for leaf in _LEAF_SIZES
    ]


def _open3d_filter(workload: Workload) -> Peer:
    def prepare(open3d: Any) -> Call:
        vector = open3d.utility.Vector3dVector(workload.points.astype(np.float64))
        return partial(open3d.geometry.PointCloud(vector).remove_statistical_outlier, K, _STD_RATIO)

    def check(ours: Any, theirs: Any) -> None:
        expect(np.array_equal(ours.source_indices, theirs[1]), "other points are kept")

    return Peer("Open3D", "open3d", prepare, check)


def run(bench: Bench) -> None:
    filtering, interpolating = map(bench.named, ("remove_statistical_outliers", "interpolate"))
    for workload in bench.workloads():
        name, size, call = workload.name, len(workload.points), _knn(workload)
        bench.compare(name, call, _peers(workload, bench.threads), target=TARGET)
        bench.memory(name, call, size)
        filtering.memory(name, _filter(workload), size)
        interpolating.memory(name, _interpolate(workload), size)
        if name == "street":
            bench.scaling(name, call)
            bench.outlier(workload, _knn)
            _kept_index(bench, workload)
            filtering.compare(name, _filter(workload), [_open3d_filter(workload)])
            interpolating.compare(name, _interpolate(workload), [])
    # Without a radius, a cloud that one radius covers is an ordinary one.
    bench.growth(_knn, [shape for shape in hostile.ALL if shape is not hostile.ALL_IN_RADIUS])
