"""`segment_softmax` and its backward pass, beside PyTorch Geometric's `softmax` in both ways."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import raggedpc
from benchmarks.harness import Bench, Call, Peer, expect, workloads
from raggedpc import RaggedArray

_TARGET = 2


def _scores(bench: Bench) -> Iterator[tuple[str, RaggedArray]]:
    def over(row_splits: Any, channels: int) -> RaggedArray:
        rng = np.random.default_rng(0)
        return RaggedArray(rng.standard_normal((row_splits[-1], channels), np.float32), row_splits)

    for workload in bench.workloads(workloads.street):
        tokens = workload.batch.voxel_downsample(0.2)
        nearest, within = tokens.knn(16).row_splits, tokens.radius_search(0.6).row_splits
        yield "street, 16 nearest, 8 heads", over(nearest, 8)
        yield "street, 16 nearest, 32 channels", over(nearest, 32)
        yield "street, r = 0.6, 4 heads", over(within, 4)
        yield "street, r = 0.6, 1 head", over(within, 1)
    small = workloads.many_small()
    yield f"{small.name}, over each, 16 channels", over(small.row_splits, 16)


def _both_passes(torch: Any, softmax: Callable[[Any], Any], scores: RaggedArray) -> Call:
    values = torch.from_numpy(scores.values).requires_grad_()
    outer = values.detach().flip(0)

    def call() -> tuple[Any, Any]:
        weights = softmax(values)
        return weights.detach(), torch.autograd.grad(weights, values, outer)[0]

    return call


def _geometric(torch: Any, scores: RaggedArray, way: str) -> Peer:
    def prepare(utils: Any) -> Call:
        rows = torch.from_numpy(scores.row_splits if way == "ptr" else scores.row_ids)
        options = {way: rows, "num_nodes": len(scores)}
        return _both_passes(torch, lambda values: utils.softmax(values, **options), scores)

    def check(ours: Any, theirs: Any) -> None:
        for name, *both in zip(("weights", "gradients"), ours, theirs, strict=True):
            expect(torch.allclose(*both, rtol=1e-4, atol=1e-5), f"the {name} differ")

    return Peer("PyG", "torch_geometric.utils", prepare, check)


def run(bench: Bench) -> None:
    try:
        torch = importlib.import_module("torch")
    except ImportError as reason:
        bench.missing("PyTorch", str(reason))
        return
    softmax = raggedpc.torch.segment_softmax
    for name, scores in _scores(bench):
        ours = _both_passes(torch, lambda values, rows=scores: softmax(values, rows), scores)
        peers = [_geometric(torch, scores, way) for way in ("index", "ptr")]
        bench.compare(name, ours, peers, target=_TARGET, floor=_TARGET)
