"""The first 32 in a ball beside the uncapped search, and kNN on features beside PyTorch."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import raggedpc
from benchmarks.harness import Bench, Call, Peer, Workload, expect, hostile, workloads

CAP = 32
K = 20
_FEATURES = (32, 1024, 64)  # a layer of DGCNN
# In metres. From the first on, most rows of a sweep are full, so the output hardly grows.
_FULL_RADIUS, _WIDER_RADII = 1.0, (10.0, 100.0)
_FEW_COLUMNS = 4  # as in GravNet


def _search(workload: Workload, keep: str | None = "first") -> Call:
    cap = {} if keep is None else {"max_neighbors": CAP, "keep": keep}
    return partial(workload.batch.radius_search, workload.radius, index_dtype="int32", **cap)


def _uncapped(workload: Workload) -> Peer:
    def check(ours: Any, whole: Any) -> None:
        expect(np.array_equal(ours.indices, whole.head(CAP).indices), "others come first")

    return Peer("uncapped search", "raggedpc", lambda _: _search(workload, None), check)


def _narrower(workload: Workload) -> Peer:
    def check(wide: Any, narrow: Any) -> None:
        expect((wide.counts >= narrow.counts).all(), "a wider ball holds fewer points")

    call = _search(workload.at(_FULL_RADIUS))
    return Peer(f"the same at r = {_FULL_RADIUS:g}", "raggedpc", lambda _: call, check)


def _pytorch(features: NDArray[Any], metric: str) -> list[Peer]:
    """On the whole batch, and on a cloud at a time, whose matrix stays in the cache."""

    def prepare(torch: Any, step: int) -> Call:
        def search(clouds: Any) -> Any:
            if metric == "cosine":
                units = torch.nn.functional.normalize(clouds, dim=2)
                return 1 - (units @ units.mT).topk(K).values
            norms = clouds.square().sum(2)
            scores = torch.baddbmm(norms[:, None], clouds, clouds.mT, alpha=-2)
            return scores.topk(K, largest=False).values + norms[:, :, None]

        parts = torch.from_numpy(features).split(step)
        return lambda: torch.cat([search(part) for part in parts]).numpy().ravel()

    def check(ours: Any, theirs: NDArray[Any]) -> None:
        """By scores, since the matrix product rounds coarsely and reorders near ties."""
        scores = ours.distances if metric == "cosine" else ours.distances**2
        expect(np.allclose(scores, theirs, rtol=0, atol=1e-5 * scores.max()), "the scores differ")

    steps = len(features), 1
    return [Peer("PyTorch", "torch", partial(prepare, step=step), check) for step in steps]


def _few_columns(workload: Workload) -> Call:
    """The points, and some of another order of them as further columns."""
    others = np.random.default_rng(0).permutation(workload.points)
    columns = np.hstack([workload.points, others])[:, :_FEW_COLUMNS]
    return partial(raggedpc.knn, raggedpc.RaggedArray(columns, workload.row_splits), K)


def run(bench: Bench) -> None:
    first = bench.named(f"radius_search, first {CAP}")
    random = bench.named(f"radius_search, random {CAP}")
    for scan in bench.workloads(*workloads.STANDARD, workloads.shuffled):
        is_sweep = scan.name.endswith("street")
        for workload in map(scan.at, (0.1, 0.3) if is_sweep else (scan.radius,)):
            first.compare(workload.name, _search(workload), [_uncapped(workload)])
        for wide in map(scan.at, _WIDER_RADII if is_sweep else ()):
            first.named(f"radius_search, first {CAP} of a wide ball").compare(
                wide.name, _search(wide), [_narrower(scan)]
            )
        if scan.name == "street":
            first.memory(scan.name, _search(scan), len(scan.points))
            random.compare(scan.name, _search(scan, "random"), [])
    first.growth(_search, [hostile.DENSE_CORE, hostile.ALL_IN_RADIUS], twin_shrink=40)
    # On equal points "first" alone would mostly time the mapping of fresh pages for its output.
    random.growth(partial(_search, keep="random"), [hostile.EQUAL_POINTS], shrink=4, twin_shrink=40)

    features = np.random.default_rng(0).normal(size=_FEATURES).astype(np.float32)
    rows, on_features = raggedpc.RaggedArray.from_list(list(features)), bench.named("knn, features")
    for metric in ("L2", "cosine"):
        case = "{} clouds of {:,} x {}, {}".format(*_FEATURES, metric)
        call = partial(raggedpc.knn, rows, K, metric=metric)
        on_features.compare(case, call, _pytorch(features, metric))
    few = bench.named(f"knn, {_FEW_COLUMNS} columns")
    few.growth(_few_columns, [hostile.SHUFFLED, hostile.EQUAL_POINTS], shrink=4, twin_shrink=40)
