"""The CUDA path beside CuPy's KD-tree and PyTorch: python -m benchmarks.gpu.

The exit status is 1 without a GPU, or if a call of ours fails or differs from the CPU path. A
missed target, or a peer that cannot run or gives another answer, is reported without failing.
"""

from __future__ import annotations

import argparse
import importlib
import json
import math
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks.harness import Call, Workload, expect, tables, workloads
from raggedpc import RaggedArray, RaggedPointCloud
from raggedpc.datasets import simulated_lidar
from tools.gpu_check import update_record

_BUDGET_SECONDS = 1.0
_MAX_REPEATS = 50
_COPY_BYTES = 2**29  # far larger than any L2 cache
_CDIST_ENTRIES = 2**28  # distances that the PyTorch baseline holds at once: 1 GiB
_PEER_ROUNDING = 0.005  # share of pairs that may differ: cdist expands the square, in float32
_NUM_SWEEPS = 8
_BOXES_PER_CLOUD = 100
_NOT_TIMED = "not timed"

# Given a workload and our longest row, the call to time and how to get row lengths from its result.
Baseline = Callable[[Workload, int], tuple[Call, Callable[[Any], NDArray[Any]]]]


class Case(NamedTuple):
    workload: Workload
    method: str
    arguments: tuple[Any, ...]
    outputs: tuple[str, ...]  # the arrays of the result that must be the CPU path's
    options: dict[str, Any] | None = None
    target: float | None = None  # seconds on an H100

    @property
    def name(self) -> str:
        shown = [
            "boxes" if isinstance(each, RaggedArray) else f"{each:g}" for each in self.arguments
        ]
        return f"{self.method}({', '.join(shown)}), {self.workload.name}"

    def call_on(self, device: str) -> Call:
        moved = [a.to(device) if isinstance(a, RaggedArray) else a for a in self.arguments]
        method = getattr(self.workload.batch.to(device), self.method)
        return partial(method, *moved, **self.options or {})


def best_seconds(call: Call) -> float:
    """Time a warmed-up call between CUDA events. PyTorch shares the default stream with CuPy.

    On the host the events give NaN.
    """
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


def copy_bandwidth(scale: int) -> float:
    """Bytes read and written per second by a device-to-device copy."""
    import cupy

    source = cupy.zeros(_COPY_BYTES // scale, dtype=cupy.uint8)
    copy = partial(cupy.copyto, cupy.empty_like(source), source)
    copy()
    return 2 * source.nbytes / best_seconds(copy)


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


def race(baseline: Baseline, workload: Workload, counts: NDArray[Any], ours: float | None) -> str:
    """Describe a peer's time, or why there is none."""
    try:
        call, row_lengths = baseline(workload, int(counts.max()))
        disputed = int(np.abs(row_lengths(call()) - counts).sum())
        expect(disputed <= _PEER_ROUNDING * counts.sum(), f"row lengths differ by {disputed:,}")
        seconds = best_seconds(call)
    except Exception as error:  # not installed, built without CUDA, out of memory, or wrong
        return f"not measured ({_brief(error)})"
    return f"{tables.duration(seconds)} ({seconds / ours:.1f}x)" if ours else _NOT_TIMED


def measure(case: Case, bandwidth: float) -> dict[str, Any]:
    """A row of the record. A wrong answer gets no time, and no failure stops the other cases."""
    row: dict[str, Any] = {"case": case.name, "target_seconds": case.target, "peers": []}
    row |= {"result": "", "failure": None, "seconds": None, "share_of_copy_bandwidth": None}
    try:
        call, expected = case.call_on("cuda:0"), case.call_on("cpu")()
        ours, arrays = call(), {name: getattr(expected, name) for name in case.outputs}
        for name, array in arrays.items():
            is_equal = np.array_equal(getattr(ours, name).get(), array)
            expect(is_equal, f"its {name} are not the CPU path's")
        seconds = best_seconds(call)
    except Exception as error:
        return row | {"failure": _brief(error)}
    indices = arrays.get("indices")
    row["result"] = (
        f"{len(arrays['points']):,} points" if indices is None else f"{indices.size:,} indices"
    )
    if math.isnan(seconds):
        return row
    # Input and output, each moved once: the least that any method must move.
    useful_bytes = case.workload.points.nbytes + sum(array.nbytes for array in arrays.values())
    return row | {"seconds": seconds, "share_of_copy_bandwidth": useful_bytes / seconds / bandwidth}


def _brief(error: Exception) -> str:
    reason = str(error).partition("\n")[0]
    return f"{type(error).__name__}: {reason}"


def uniform(scale: int) -> Workload:
    """The unit cube, at the radius that gives about 22 million pairs at full size."""
    points = np.random.default_rng(0).random((2**19 // scale, 3), dtype=np.float32)
    splits, radius = workloads.equal_splits(1, len(points)), 0.0268 * scale ** (1 / 3)
    return Workload(f"{len(points):,} uniform points", points, splits, radius, radius)


def small_clouds(scale: int) -> Workload:
    full = workloads.many_small()
    splits = full.row_splits[: math.ceil(len(full.clouds) / scale) + 1]
    name = f"{len(splits) - 1} clouds of {splits[1]}"
    return Workload(name, full.points[: splits[-1]], splits, full.radius, full.spacing)


def sweeps(scale: int) -> Workload:
    try:
        clouds = [workloads.street(number).points for number in (0, 1)] * (_NUM_SWEEPS // 2)
        name = f"2 KITTI sweeps, {_NUM_SWEEPS // 2} times each"
    except workloads.MissingDataError as reason:
        print(f"Using simulated sweeps: {reason}")
        simulated = simulated_lidar(_NUM_SWEEPS).clouds
        clouds = np.split(simulated.points, simulated.row_splits[1:-1])
        name = f"{_NUM_SWEEPS} simulated sweeps"
    batch = RaggedPointCloud.from_list([cloud[: len(cloud) // scale] for cloud in clouds])
    name += f", the first 1/{scale} of each" * (scale > 1)
    return Workload(name, batch.points, batch.row_splits, 0.3, 0.3)


def cars_on(workload: Workload) -> RaggedArray:
    rng, count = np.random.default_rng(0), _BOXES_PER_CLOUD
    sizes = np.tile([4, 2, 1.6], (count, 1))
    boxes = [np.c_[rng.choice(c, count), sizes, rng.uniform(-3, 3, count)] for c in workload.clouds]
    return RaggedArray.from_list([each.astype(np.float32) for each in boxes])


def cases(scale: int) -> Iterator[Case]:
    """Those with a target come first. A target is for the full size."""
    cube, small, street = uniform(scale), small_clouds(scale), sweeps(scale)
    pairs, points = ("indices", "row_splits"), ("points", "row_splits")
    narrow = {"index_dtype": "int32"}
    targets = (3e-3, 0.7e-3, 5e-3) if scale == 1 else (None,) * 3
    yield Case(cube, "radius_search", (cube.radius,), pairs, narrow, targets[0])
    yield Case(small, "radius_search", (small.radius,), pairs, narrow, targets[1])
    yield Case(street, "poisson_sample", (street.spacing,), points, None, targets[2])
    yield Case(street, "knn", (16,), pairs)
    yield Case(small, "knn", (16,), pairs)
    yield Case(small, "farthest_point_sample", (96,), points)
    yield Case(street, "farthest_point_sample", (max(4096 // scale, 1),), points)
    yield Case(street, "roi_pool", (cars_on(street), 512), ("indices", "counts", "points"))
    yield Case(street, "voxel_downsample", (0.1,), points)


def _time_cell(row: dict[str, Any]) -> str:
    if row["failure"]:
        return f"FAILED ({row['failure']})"
    return tables.duration(row["seconds"]) if row["seconds"] else _NOT_TIMED


def table(rows: list[dict[str, Any]]) -> str:
    def cells(row: dict[str, Any]) -> list[str]:
        seconds, target, share = (
            row["seconds"],
            row["target_seconds"],
            row["share_of_copy_bandwidth"],
        )
        verdict = (" (met)" if seconds <= target else " (missed)") if seconds and target else ""
        return [
            row["case"],
            row["result"],
            _time_cell(row),
            tables.duration(target) + verdict if target else "",
            f"{share:.1%}" if share else "",
            "; ".join(row["peers"]),
        ]

    header = ["case", "result", "raggedpc", "target on an H100", "of copy bandwidth", "peers"]
    return tables.table(header, map(cells, rows))


def page(record: dict[str, Any]) -> str:
    """The manual's section, from the record of `make gpu-check`."""
    versions = ", ".join(f"{name} {each}" for name, each in record["versions"].items() if each)
    where = (
        f"Run on {record['device']}, {record['date']}, at commit {record['commit'] or 'unknown'}"
    )
    stages = "\n".join(f"- {name}: {outcome}" for name, outcome in record["stages"].items())
    return f"{where}, with {versions}.\n\n{table(record['benchmarks'])}\n\n{stages}"


def run(scale: int, record: Path | None) -> list[dict[str, Any]]:
    """Print and record each figure as it comes, ours first, so that a time-out loses little."""
    rows: list[dict[str, Any]] = []

    def report(line: str) -> None:
        print(line, flush=True)
        if record:
            update_record(record, benchmarks=rows)

    bandwidth, all_cases = copy_bandwidth(scale), list(cases(scale))
    report(f"a copy: {_NOT_TIMED if math.isnan(bandwidth) else f'{bandwidth / 1e9:.0f} GB/s'}")
    for case in all_cases:
        rows.append(measure(case, bandwidth))
        report(f"{case.name}: {_time_cell(rows[-1])}")
    baselines = {"cupyx KDTree": kdtree_baseline, "PyTorch cdist": torch_baseline}
    for case, row in zip(all_cases, rows, strict=True):
        if case.method == "radius_search" and not row["failure"]:
            counts = case.call_on("cpu")().counts
            for name, peer in baselines.items():
                row["peers"].append(f"{name} {race(peer, case.workload, counts, row['seconds'])}")
                report(f"{case.name}: {row['peers'][-1]}")
    return rows


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--record", type=Path, help="a JSON file to keep the figures in")
    parser.add_argument("--scale", type=int, default=1, help="use one in this many points")
    parser.add_argument("--page", type=Path, help="only print a record of gpu-check as Markdown")
    options = parser.parse_args(arguments)
    if options.page:
        print(page(json.loads(options.page.read_text())))
        return
    if not 1 <= options.scale <= 4096:
        parser.error(f"--scale must be from 1 to 4096, not {options.scale}")
    try:
        import cupy

        device = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    except (ImportError, RuntimeError) as error:
        sys.exit(f"The GPU benchmark needs CuPy and a GPU ({error}). See `raggedpc doctor`.")
    print(f"{device}, CuPy {cupy.__version__}", flush=True)
    rows = run(options.scale, options.record)
    print(f"\n{table(rows)}")
    if failed := sum(bool(row["failure"]) for row in rows):
        sys.exit(f"{failed} cases failed.")


if __name__ == "__main__":
    main()
