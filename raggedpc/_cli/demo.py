"""``raggedpc demo``: the three main methods on one batch, with counts and times."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import click
import numpy as np

import raggedpc
from raggedpc import RaggedArray, RaggedPointCloud
from raggedpc._basics.devices import namespace, to_host
from raggedpc._basics.validation import as_number
from raggedpc._cli import options
from raggedpc._io import expand_paths
from raggedpc._io.storage import Location, PathLike, StorageOptions
from raggedpc.datasets import simulated_lidar

_NUM_SAMPLES = 512
_BOXES_PER_CLOUD = 64
_CAR_SIZE = (4.5, 1.9, 1.6)
_REPEATS = 3


@click.command("demo")
@click.argument("files", nargs=-1, type=options.PathOrUrl(exists=True, dir_okay=False))
@click.option("--radius", default=0.1, help="Radius of the neighbour search.")
@click.option("--spacing", default=0.3, help="Least distance between Poisson samples.")
@click.option("--backend", type=click.Choice(["numba", "numpy", "cuda"]), default="numba")
@options.storage_options
def command(
    files: tuple[PathLike, ...],
    radius: float,
    spacing: float,
    backend: str,
    storage_options: StorageOptions,
) -> None:
    """Run radius search, Poisson sampling and RoI pooling on a batch.

    Each of FILES, such as a KITTI .bin sweep, is one cloud. Without files the batch is two
    simulated LiDAR sweeps.
    """
    as_number(radius, "--radius", sign="non-negative")
    as_number(spacing, "--spacing", sign="positive")
    names, clouds, boxes = (
        _from_files(expand_paths(files, storage_options)) if files else _simulated()
    )
    sizes = {"points": clouds.counts, "boxes": boxes.counts}
    on_cpu = _calls(clouds, boxes, radius, spacing)
    if backend == "cuda":
        try:
            clouds, boxes = clouds.to("cuda"), boxes.to("cuda")
        except RuntimeError as error:
            raise click.ClickException(str(error)) from error
    click.echo(f"Back end: {_describe(backend, clouds)}\n")
    with raggedpc.use_backend("numpy" if backend == "numpy" else "numba"):
        results = _time_each(_calls(clouds, boxes, radius, spacing), clouds)
        if backend == "cuda":
            _compare(results, on_cpu)
    neighbors, sample, pooled = results
    counts = {
        "points": sizes["points"],
        "neighbour pairs": _per_cloud(neighbors.counts, clouds.row_splits),
        "samples": to_host(sample.counts),
        "boxes": sizes["boxes"],
        "points in boxes": _per_cloud(pooled.counts, boxes.row_splits),
    }
    _show_counts(names, counts)


def _calls(
    clouds: RaggedPointCloud, boxes: RaggedArray, radius: float, spacing: float
) -> dict[str, Callable[[], Any]]:
    return {
        f"radius_search({radius:g})": lambda: clouds.radius_search(radius),
        f"poisson_sample({spacing:g})": lambda: clouds.poisson_sample(spacing),
        f"roi_pool(boxes, {_NUM_SAMPLES})": lambda: clouds.roi_pool(boxes, _NUM_SAMPLES),
    }


def _compare(results: list[Any], on_cpu: dict[str, Callable[[], Any]]) -> None:
    fields = ("indices", "source_indices", "indices")
    for result, field, (name, call) in zip(results, fields, on_cpu.items(), strict=True):
        expected = call()
        for part in (field, "counts"):
            if not np.array_equal(to_host(getattr(result, part)), getattr(expected, part)):
                raise click.ClickException(
                    f"{name} gives other {part} with CUDA than on the CPU. That is a fault in "
                    "raggedpc: please report it with the output of `raggedpc doctor`."
                )
    click.echo("\nAll indices are the CPU path's.")


def _simulated() -> tuple[list[str], RaggedPointCloud, RaggedArray]:
    scene = simulated_lidar()
    click.echo("Data: simulated LiDAR sweeps with a box for each car. Name files to use your own.")
    names = [f"simulated sweep {index}" for index in range(len(scene.clouds))]
    return names, scene.clouds, scene.boxes


def _from_files(files: Sequence[Location]) -> tuple[list[str], RaggedPointCloud, RaggedArray]:
    clouds = raggedpc.read(list(files), attributes=[])  # so that any formats mix
    click.echo("Data: your files. No labels are read: car-sized boxes are laid over the points.")
    names = [file.name for file in files]
    if len(names) != len(clouds):  # a file may hold a whole batch
        names = [f"cloud {index}" for index in range(len(clouds))]
    return names, clouds, _boxes_over(clouds)


def _boxes_over(clouds: RaggedPointCloud) -> RaggedArray:
    """Boxes around points that are evenly spread through each cloud's order."""
    counts = np.minimum(clouds.counts, _BOXES_PER_CLOUD)
    layout = RaggedArray.from_counts(np.arange(counts.sum()), counts)
    cloud = layout.row_ids
    position = layout.values - layout.row_splits[cloud]
    rows = clouds.row_splits[cloud] + position * clouds.counts[cloud] // counts[cloud]
    boxes = np.empty((len(rows), 7), clouds.points.dtype)
    boxes[:, :3], boxes[:, 3:6] = clouds.points[rows], _CAR_SIZE
    boxes[:, 6] = np.pi * position / _BOXES_PER_CLOUD
    return RaggedArray(boxes, layout.row_splits)


def _describe(backend: str, clouds: RaggedPointCloud) -> str:
    if backend == "cuda":
        runtime = namespace(clouds.points).cuda.runtime
        name = runtime.getDeviceProperties(clouds.points.device.id)["name"].decode()
        return f"CUDA on {clouds.device}, {name}"
    threads = raggedpc.get_num_threads()
    return "NumPy twins" if backend == "numpy" else f"Numba, {threads} thread{'s' * (threads > 1)}"


def _time_each(calls: dict[str, Callable[[], Any]], clouds: RaggedPointCloud) -> list[Any]:
    """Print each call's time, apart from what only its first call costs, and return the results."""
    width = max(map(len, calls))
    click.secho(f"{'':<{width}}  {'run':>11}  {'compile or load, once':>21}", bold=True)
    results = []
    for name, call in calls.items():
        click.echo(f"{name:<{width}}", nl=False)  # shows what a cold compile is busy with
        first, result = _timed(call, clouds)
        results.append(result)
        if math.isnan(first):
            click.echo(f"  {'not timed':>11}")
            continue
        run = min(_timed(call, clouds)[0] for _ in range(_REPEATS))
        click.echo(f"  {run * 1e3:8.1f} ms  {max(first - run, 0):19.2f} s")
    return results


def _timed(call: Callable[[], Any], clouds: RaggedPointCloud) -> tuple[float, Any]:
    """CUDA's time is the device's own, which is NaN where the host stands in for a GPU."""
    if clouds.device == "cpu":
        start, result = time.perf_counter(), call()
        return time.perf_counter() - start, result
    cuda = namespace(clouds.points).cuda
    before, after = cuda.Event(), cuda.Event()
    before.record()
    result = call()
    after.record()
    after.synchronize()
    return cuda.get_elapsed_time(before, after) / 1e3, result


def _per_cloud(counts: Any, row_splits: Any) -> Any:
    return np.diff(np.append(0, np.cumsum(to_host(counts)))[to_host(row_splits)])


def _show_counts(names: list[str], counts: dict[str, Any]) -> None:
    rows = [["", *counts]]
    for index, name in enumerate(names):
        rows.append([name, *(f"{column[index]:,}" for column in counts.values())])
    rows.append(["batch", *(f"{column.sum():,}" for column in counts.values())])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    click.echo()
    for row in rows:
        cells = [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]
        click.secho("  ".join(cells), bold=row is rows[0])
