"""Row reductions beside `torch.segment_reduce`, on real rows and on lopsided ones."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import Bench, Call, Peer, Workload, expect, hostile, workloads
from raggedpc import RaggedArray

_HOWS = ("sum", "mean", "max")
_CHANNELS = 32
_TINY_ROWS = 1_000_000
_SHAPES = (hostile.TINY_CLOUDS, hostile.HUGE_AMONG_TINY, hostile.EQUAL_POINTS)


def _features(*shape: int) -> Any:
    return np.random.default_rng(0).random(shape, np.float32)


def _arrays(bench: Bench) -> Iterator[tuple[str, RaggedArray]]:
    for workload in bench.workloads(workloads.street):
        voxels = workload.batch.voxelize(workload.spacing)
        features = _features(len(workload.points), _CHANNELS)
        yield f"street voxels, {_CHANNELS} channels", voxels.gather(features)
        yield "street voxels, 3 channels", voxels.gather(workload.points)
        neighbors = workload.batch.radius_search(0.1, return_distances=True)
        yield "street neighbours, 1 channel", RaggedArray(neighbors.distances, neighbors.row_splits)
    small = workloads.many_small()
    features = _features(len(small.points), _CHANNELS)
    yield f"{small.name}, {_CHANNELS} channels", RaggedArray(features, small.row_splits)

    counts = np.random.default_rng(0).integers(1, 4, _TINY_ROWS + 1)
    counts[_TINY_ROWS // 2] = 2 * _TINY_ROWS
    lopsided = RaggedArray.from_counts(_features(int(counts.sum())), counts)
    yield "one huge row among a million tiny ones", lopsided


def _segment_reduce(array: RaggedArray, how: str) -> Peer:
    """From offsets and without its checks, which is its quickest way."""

    def prepare(torch: Any) -> Call:
        values, offsets = torch.from_numpy(array.values), torch.from_numpy(array.row_splits)
        return partial(torch.segment_reduce, values, how, offsets=offsets, unsafe=True)

    def check(ours: Any, theirs: Any) -> None:
        # It adds in float32, one entry after another, which drifts on a long row.
        expect(np.allclose(ours, theirs, rtol=1e-3, atol=1e-3), f"a row's {how} differs")

    return Peer("segment_reduce", "torch", prepare, check)


def _cloud_means(workload: Workload) -> Call:
    return RaggedArray(workload.points, workload.row_splits).mean


def run(bench: Bench) -> None:
    for name, array in _arrays(bench):
        for how in _HOWS:
            peers = [_segment_reduce(array, how)]
            bench.compare(f"{name}, {how}", getattr(array, how), peers, target=1)
        bench.memory(name, array.sum, len(array.values))
    bench.scaling(name, array.sum, target=None)
    bench.growth(_cloud_means, _SHAPES)
