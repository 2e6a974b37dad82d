"""Radius search in its default order, with int32 indices, beside napf and vesin."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks._nearest import nearest_peers
from benchmarks.harness import (
    Bench,
    Call,
    Peer,
    Workload,
    expect,
    hostile,
    over_clouds,
    workloads,
)

TARGET = 10.0
CAPPED_TARGET = 5.0
_CAP = 32
_CHUNK_PAIRS = 50_000
_NAPF_LEAF_SIZES = (24, 64)  # both beat its default of 10; which one wins depends on the density
_ROW_STRIDE = 32  # napf's rows reach Python one integer at a time, too slowly to read them all
_ROUNDING_ULPS = 8  # of a squared distance: a few operations, fused or in another order


def _search(workload: Workload, **options: Any) -> Call:
    return partial(workload.batch.radius_search, workload.radius, index_dtype="int32", **options)


def _capped(workload: Workload) -> Call:
    """As the peers give it: nearest first, with distances."""
    return _search(workload, max_neighbors=_CAP, order="distance", return_distances=True)


def _count(workload: Workload) -> Call:
    return partial(workload.batch.count_neighbors, workload.radius)


def _chunks(workload: Workload) -> Call:
    search = partial(workload.batch.iter_radius_search, workload.radius, max_pairs=_CHUNK_PAIRS)
    return lambda: [len(chunk.indices) for chunk in search()]


def _count_narrow_and_wide(workload: Workload) -> Call:
    radii = np.resize([1e-3, 1e3], len(workload.points)) * workload.radius
    return partial(workload.batch.count_neighbors, radii)


def _search_one_wide(workload: Workload) -> Call:
    radii = np.full(len(workload.points), workload.radius)
    radii[0] *= 1e6
    return partial(workload.batch.radius_search, radii, index_dtype="int32")


def _expect_same_row(workload: Workload, ours: Any, query: int, theirs: NDArray[Any]) -> None:
    """A neighbour that only one side has must lie on the boundary, to within rounding."""
    row = ours.indices[ours.row_splits[query] : ours.row_splits[query + 1]]
    if np.array_equal(row, np.sort(theirs)):
        return
    disputed = np.setxor1d(row, theirs)
    offsets = workload.points[disputed].astype(np.float64) - workload.points[query]
    error = np.abs((offsets**2).sum(axis=1) / workload.radius**2 - 1)
    tolerance = _ROUNDING_ULPS * np.finfo(workload.points.dtype).eps
    expect(len(disputed) and error.max() <= tolerance, f"query {query} has other neighbours")


def _check_napf(workload: Workload, ours: Any, theirs: list[Any]) -> None:
    """Compare the length of every row, and the members of a sample and of all that differ."""
    our_counts = ours.counts
    for start, rows in zip(workload.row_splits[:-1], theirs, strict=True):
        suspect = np.fromiter(map(len, rows), int) != our_counts[start : start + len(rows)]
        suspect[::_ROW_STRIDE] = True
        for query in np.flatnonzero(suspect):
            row = np.fromiter(rows[query], int, len(rows[query]))
            _expect_same_row(workload, ours, start + query, start + row)


def _check_vesin(workload: Workload, ours: Any, theirs: list[Any]) -> None:
    """As for napf. It gives pairs in no order, and none of a point with itself."""
    for start, cloud, (_, pairs) in zip(workload.row_splits, workload.clouds, theirs, strict=False):
        queries = pairs[:, 0].astype(np.int64)
        counts = 1 + np.bincount(queries, minlength=len(cloud))
        suspect = counts != np.diff(ours.row_splits[start : start + len(cloud) + 1])
        suspect[::_ROW_STRIDE] = True
        picked = pairs[suspect[queries]].astype(np.int64)
        members = start + picked[picked[:, 0].argsort(), 1]
        rows = np.split(members, np.cumsum(counts[suspect] - 1)[:-1])
        for query, row in zip(start + np.flatnonzero(suspect), rows, strict=True):
            _expect_same_row(workload, ours, query, np.append(row, query))


def _peers(workload: Workload, threads: int) -> list[Peer]:
    """All leave rows unsorted. The threads go across clouds, if there are several."""
    radius, across = workload.radius, min(threads, len(workload.clouds))

    def napf_search(napf: Any, leaf_size: int) -> Call:
        def search(cloud: NDArray[Any]) -> Any:
            tree = napf.KDT(cloud, metric=2, leaf_size=leaf_size, nthread=threads // across)
            return tree.query_ball_point(cloud, radius**2, return_sorted=False)

        return partial(over_clouds, search, workload.clouds, across)

    def vesin_search(vesin: Any) -> Call:
        def search(cloud: NDArray[Any]) -> Any:
            lists = vesin.NeighborList(cutoff=radius, full_list=True, n_threads=threads // across)
            return lists, lists.compute(cloud, np.zeros((3, 3)), False, "P", copy=False)[0]

        clouds = [cloud.astype(np.float64) for cloud in workload.clouds]
        return partial(over_clouds, search, clouds, across)

    napfs = [
        Peer("napf", "napf", partial(napf_search, leaf_size=size), partial(_check_napf, workload))
        for size in _NAPF_LEAF_SIZES[: 1 if workload.is_huge else None]
    ]
    return [*napfs, Peer("vesin", "vesin", vesin_search, partial(_check_vesin, workload))]


def run(bench: Bench) -> None:
    capped = bench.named(f"radius_search, {_CAP} nearest")
    for scan in bench.workloads(*workloads.HEADLINE):
        is_sweep = scan.name == "street"
        for radius in (0.1, 0.3) if is_sweep else (scan.radius,):
            workload = scan.at(radius)
            call = _search(workload)
            bench.compare(workload.name, call, _peers(workload, bench.threads), target=TARGET)
            peers = nearest_peers(workload, workload, _CAP, bench.threads, radius)
            capped.compare(workload.name, _capped(workload), peers, target=CAPPED_TARGET)
            if not workload.is_huge:
                bench.memory(workload.name, call, len(workload.points))
                capped.memory(workload.name, _capped(workload), len(workload.points))
            if is_sweep:
                bench.scaling(workload.name, call)
                bench.outlier(workload, _search)
    bench.model(_search)
    capped.model(_capped)
    bench.growth(_search, hostile.SPARSE)
    bench.growth(_search, [hostile.DENSE_CORE], shrink=10)  # its output is quadratic
    bench.named("count_neighbors").growth(_count, hostile.CROWDED)
    bench.named("iter_radius_search").growth(_chunks, [hostile.SHUFFLED])
    mixed = bench.named("count_neighbors, radii that differ")
    mixed.growth(_count_narrow_and_wide, [hostile.SHUFFLED, hostile.ALL_IN_RADIUS])
    bench.named("radius_search, one wide radius").growth(_search_one_wide, [hostile.SHUFFLED])
    capped.growth(_capped, hostile.CROWDED)
