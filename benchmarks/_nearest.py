"""The peers that find the k nearest points, with or without a radius."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import Call, Peer, Workload, expect, over_clouds

_LEAF_SIZE = 16  # pykdtree's and napf's best, or within a few percent of it
_ROUNDING_ULPS = 8  # of a distance: a few operations, fused or in another order


def nearest_peers(
    workload: Workload, queries: Workload, k: int, threads: int, radius: float | None = None
) -> list[Peer]:
    """Each gives (queries, k) distances. pgeof takes only float32, and always uses every core."""
    across = min(threads, len(workload.clouds))
    jobs = list(zip(workload.clouds, queries.clouds, strict=True))

    def pgeof(module: Any, job: Any) -> Any:
        if radius is None:
            return module.knn_search(*job, k)
        return module.radius_search(*job, radius, k)

    def pgeof_distances(answer: Any) -> Any:
        return np.where(answer[0] < 0, np.inf, np.sqrt(answer[1]))

    def pykdtree(module: Any, job: Any) -> Any:
        return module.KDTree(job[0], _LEAF_SIZE).query(job[1], k, distance_upper_bound=radius)

    def napf(module: Any, job: Any) -> Any:
        tree = module.KDT(job[0], metric=2, leaf_size=_LEAF_SIZE, nthread=threads // across)
        return tree.knn_search(job[1], k)

    def peer(module: str, search: Callable[..., Any], to_distances: Callable[[Any], Any]) -> Peer:
        def prepare(loaded: Any) -> Call:
            return partial(over_clouds, partial(search, loaded), jobs, across)

        def check(ours: Any, theirs: list[Any]) -> None:
            rows = np.concatenate([to_distances(answer).reshape(-1, k) for answer in theirs])
            _check(ours, rows, np.inf if radius is None else radius)

        return Peer(module.partition(".")[0], module, prepare, check)

    peers = [peer("pykdtree.kdtree", pykdtree, lambda answer: answer[0])]
    if workload.points.dtype == np.float32:
        peers.append(peer("pgeof", pgeof, pgeof_distances))
    if radius is None:
        peers.append(peer("napf", napf, lambda answer: np.sqrt(answer[0])))
    return peers


def _check(ours: Any, theirs: Any, radius: float) -> None:
    """Compare distances, since the peers break ties, and meet the boundary, in their own ways."""
    expected = np.full(theirs.shape, radius, ours.distances.dtype)
    expected[np.arange(theirs.shape[1]) < ours.counts[:, None]] = ours.distances
    tolerance = _ROUNDING_ULPS * np.finfo(expected.dtype).eps
    found = np.minimum(theirs, radius)
    expect(np.allclose(found, expected, rtol=tolerance, atol=0), "the distances differ")
