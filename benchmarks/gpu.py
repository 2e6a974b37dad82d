"""The CUDA path beside CuPy's KD-tree and PyTorch: python -m benchmarks.gpu.

The exit status is 1 without a GPU, or if an answer of ours differs from the CPU path's. A missed
target, or a peer that cannot run or gives another answer, is reported without failing.
"""

from __future__ import annotations

import importlib
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.harness import Call, Workload, expect, tables, workloads
from benchmarks.harness.peers import WrongAnswerError
from raggedpc import RaggedPointCloud
from raggedpc.datasets import simulated_lidar

_BUDGET_SECONDS = 1.0
_MAX_REPEATS = 50
_COPY_BYTES = 2**29  # far larger than any L2 cache
_CDIST_ENTRIES = 2**28  # distances that the PyTorch baseline holds at once: 1 GiB
_PEER_ROUNDING = 0.005  # share of pairs that may differ: cdist expands the square, in float32
_NUM_SWEEPS = 8

# Given a workload and our longest row, the call to time and how to get row lengths from its result.
Baseline = Callable[[Workload, int], tuple[Call, Callable[[Any], NDArray[Any]]]]


@dataclass(frozen=True)
class Measurement:
    case: str
    result: str
    seconds: float
    target: float
    useful_bytes: int  # input and output, each moved once: the least that any method must move
    peers: list[str]

    def cells(self, bandwidth: float) -> list[str]:
        return [
            self.case,
            self.result,
            tables.duration(self.seconds),
            tables.duration(self.target)
            + (" (met)" if self.seconds <= self.target else " (missed)"),
            f"{self.useful_bytes / self.seconds / bandwidth:.1%}",
            "; ".join(self.peers) or "none",
        ]


def best_seconds(call: Call) -> float:
    """Time a warmed-up call between CUDA events. PyTorch shares the default stream with CuPy."""
    import cupy

    start, end = cupy.cuda.Event(), cupy.cuda.Event()
    samples: list[float] = []
    while sum(samples) < _BUDGET_SECONDS and len(samples) < _MAX_REPEATS:
        cupy.cuda.Device().synchronize()
        start.record()
        call()
        end.record()
        end.synchronize()
        samples.append(cupy.cuda.get_elapsed_time(start, end) / 1e3)
    return min(samples)


def copy_bandwidth() -> float:
    """Bytes read and written per second by a device-to-device copy."""
    import cupy

    source = cupy.zeros(_COPY_BYTES, dtype=cupy.uint8)
    copy = partial(cupy.copyto, cupy.empty_like(source), source)
    copy()
    return 2 * _COPY_BYTES / best_seconds(copy)


def kdtree_baseline(workload: Workload, longest_row: int) -> tuple[Call, Callable[[Any], Any]]:
    """One tree for the batch, queried for as many nearest points as our longest row has.

    Its `query_ball_point` allocates queries x points indices, which no GPU holds at these sizes.
    A fourth coordinate keeps the clouds apart without rounding the other three.
    """
    import cupy
    from cupyx.scipy.spatial import KDTree

    host = workload.points
    if len(workload.clouds) > 1:
        apart = workload.batch.cloud_ids * math.ceil(2 * workload.radius)
        host = np.column_stack([host, apart.astype(host.dtype)])
    points = cupy.asarray(host)

    def search() -> Any:
        return KDTree(points).query(points, k=longest_row, distance_upper_bound=workload.radius)

    return search, lambda result: (result[0] <= workload.radius).sum(axis=1).get()


def torch_baseline(workload: Workload, _: int) -> tuple[Call, Callable[[Any], Any]]:
    """All distances by `cdist`, in chunks of queries, then `nonzero`. Clouds are of one size."""
    torch = importlib.import_module("torch")
    num_clouds, size = len(workload.clouds), len(workload.clouds[0])
    points = torch.from_numpy(workload.points).cuda().view(num_clouds, size, 3)
    step = max(1, _CDIST_ENTRIES // (num_clouds * size))
    starts = range(0, size, step)

    def search() -> list[Any]:
        chunks = (torch.cdist(points[:, start : start + step], points) for start in starts)
        return [(distances <= workload.radius).nonzero() for distances in chunks]

    def row_lengths(chunks: list[Any]) -> Any:
        rows = [p[:, 0] * size + start + p[:, 1] for start, p in zip(starts, chunks, strict=True)]
        return torch.bincount(torch.cat(rows), minlength=num_clouds * size).cpu().numpy()

    return search, row_lengths


def race(baseline: Baseline, workload: Workload, counts: NDArray[Any], our_seconds: float) -> str:
    """Describe a peer's time, or why there is none."""
    try:
        call, row_lengths = baseline(workload, int(counts.max()))
        disputed = int(np.abs(row_lengths(call()) - counts).sum())
        expect(disputed <= _PEER_ROUNDING * counts.sum(), f"row lengths differ by {disputed:,}")
        seconds = best_seconds(call)
    except Exception as error:  # not installed, built without CUDA, out of memory, or wrong
        reason = str(error).partition("\n")[0]
        return f"not measured ({type(error).__name__}: {reason})"
    return f"{tables.duration(seconds)} ({seconds / our_seconds:.1f}x)"


def measure_search(workload: Workload, target: float) -> Measurement:
    batch = workload.batch.to("cuda:0")
    call = partial(batch.radius_search, workload.radius, index_dtype="int32")
    ours, expected = call(), workload.batch.radius_search(workload.radius, index_dtype="int32")
    expect(np.array_equal(ours.row_splits.get(), expected.row_splits), "row lengths differ")
    expect(np.array_equal(ours.indices.get(), expected.indices), "neighbours differ")
    seconds = best_seconds(call)
    baselines = {"cupyx KDTree": kdtree_baseline, "PyTorch cdist": torch_baseline}
    return Measurement(
        f"radius_search, {workload.name}",
        f"{len(expected.indices):,} pairs",
        seconds,
        target,
        workload.points.nbytes + expected.indices.nbytes + expected.row_splits.nbytes,
        [f"{name} {race(b, workload, expected.counts, seconds)}" for name, b in baselines.items()],
    )


def measure_sampling(workload: Workload, target: float) -> Measurement:
    call = partial(workload.batch.to("cuda:0").poisson_sample, workload.spacing)
    ours, expected = call().to("cpu"), workload.batch.poisson_sample(workload.spacing)
    expect(np.array_equal(ours.row_splits, expected.row_splits), "sample sizes differ")
    expect(np.array_equal(ours.points, expected.points), "samples differ")
    return Measurement(
        f"poisson_sample, {workload.name}",
        f"{expected.num_points:,} samples",
        best_seconds(call),
        target,
        workload.points.nbytes + expected.points.nbytes,
        [],
    )


def uniform() -> Workload:
    """The unit cube, at the radius that gives about 22 million pairs."""
    points = np.random.default_rng(0).random((2**19, 3), dtype=np.float32)
    splits = workloads.equal_splits(1, len(points))
    return Workload(f"{len(points):,} uniform points", points, splits, 0.0268, 0.0268)


def sweeps() -> Workload:
    try:
        real = [workloads.street(number).points for number in (0, 1)]
        batch = RaggedPointCloud.from_list(real * (_NUM_SWEEPS // 2))
        name = f"2 KITTI sweeps, {_NUM_SWEEPS // 2} times each"
    except workloads.MissingDataError as reason:
        print(f"Using simulated sweeps: {reason}")
        batch, name = simulated_lidar(_NUM_SWEEPS).clouds, f"{_NUM_SWEEPS} simulated sweeps"
    return Workload(name, batch.points, batch.row_splits, 0.3, 0.3)


def main() -> None:
    try:
        import cupy

        device = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    except (ImportError, RuntimeError) as error:
        sys.exit(f"The GPU benchmark needs CuPy and a GPU ({error}). See `raggedpc doctor`.")
    bandwidth = copy_bandwidth()
    print(f"{device}, CuPy {cupy.__version__}; a copy moves {bandwidth / 1e9:.0f} GB/s")
    try:
        measurements = [
            measure_search(uniform(), target=3e-3),
            measure_search(workloads.many_small(), target=0.7e-3),
            measure_sampling(sweeps(), target=5e-3),
        ]
    except WrongAnswerError as error:
        sys.exit(f"The GPU's answer is not the CPU's: {error}")
    header = ["case", "result", "raggedpc", "target on an H100", "of copy bandwidth", "peers"]
    print(tables.table(header, [measurement.cells(bandwidth) for measurement in measurements]))


if __name__ == "__main__":
    main()
