"""A simulated aerial survey of 5 and of 50 million points, through two workers.

It takes minutes and 10 GB under TMPDIR, so it runs only by name: python -m benchmarks distributed.
"""

from __future__ import annotations

import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import raggedpc
from benchmarks.harness import Bench, expect
from benchmarks.harness.bench import GROWTH_LIMIT
from benchmarks.harness.records import Record
from raggedpc import RaggedPointCloud
from raggedpc.distributed import map_tiles, poisson_sample
from raggedpc.distributed._cluster import connect

WORKERS = 2
MEMORY_LIMIT = 2.0  # GiB for each process
STRIP_POINTS = 2_500_000
SMALL_STRIPS, LARGE_STRIPS = 2, 20
_DISK_BYTES_PER_POINT = 200  # the inputs, the scratch files and the output

# In metres. Strips overlap, and do not line up with the tiles.
DENSITY = 10.0
_STRIP_WIDTH, _STRIP_STEP = 230.0, 200.0
_ORIGIN = (500_000.0, 4_100_000.0, 0.0)
_RADIUS, _MIN_NEIGHBORS, _TILE_SIZE = 1.0, 4, 250.0

Tiled = Callable[..., Any]
Untiled = Callable[[RaggedPointCloud], RaggedPointCloud]


def _thinned(pc: RaggedPointCloud) -> RaggedPointCloud:
    return pc.poisson_sample(_RADIUS)


def _cleaned(pc: RaggedPointCloud) -> RaggedPointCloud:
    return pc.remove_radius_outliers(_RADIUS, _MIN_NEIGHBORS)


OPERATIONS: dict[str, tuple[Tiled, Untiled]] = {
    "distributed.poisson_sample": (partial(poisson_sample, radius=_RADIUS), _thinned),
    "distributed.map_tiles, radius outliers": (
        partial(map_tiles, _cleaned, tile_size=_TILE_SIZE, halo=_RADIUS),
        _cleaned,
    ),
}


def write_strip(folder: Path, count: int, number: int) -> Path:
    """One flight line, in the order flown."""
    rng = np.random.default_rng(number)
    along = np.linspace(0, count / DENSITY / _STRIP_WIDTH, count)
    across = number * _STRIP_STEP + rng.uniform(0, _STRIP_WIDTH, count)
    return write_landscape(folder / f"strip_{number:02d}.las", across, along, number, rng)


def write_landscape(
    path: Path, across: np.ndarray, along: np.ndarray, number: int, rng: np.random.Generator
) -> Path:
    """Hills, patches of trees and stray returns at these x and y."""
    count = len(along)
    height = 200 + 20 * np.sin(across / 170) * np.cos(along / 230) + rng.normal(0, 0.03, count)
    in_tree = (np.sin(across / 9) * np.sin(along / 7) > 0.5) & (rng.random(count) < 0.6)
    height += in_tree * rng.uniform(2, 12, count) + 60 * (rng.random(count) < 1e-3)
    strip = RaggedPointCloud(
        np.round(np.column_stack([across, along, height]), 3) + _ORIGIN,
        attributes={
            "intensity": rng.integers(0, 4096, count, dtype=np.uint16),
            "classification": np.where(in_tree, 5, 2).astype(np.uint8),
            "point_source_id": np.full(count, number, np.uint16),
            "gps_time": 100.0 * number + along / 60,
        },
        metadata=[{"las_scale": 0.001, "las_offset": _ORIGIN}],
    )
    raggedpc.write(path, strip)
    return path


def simulated(
    bench: Bench, write: Callable[[Path, int, int], Path], count: int, file_points: int
) -> Iterator[tuple[Path, list[Path]]]:
    """Yield a temporary folder and the files in it, unless they are not wanted or have no room."""
    if "survey" not in bench.sections:
        return
    needed = _DISK_BYTES_PER_POINT * file_points * count
    if shutil.disk_usage(tempfile.gettempdir()).free < needed:
        bench.missing("the survey", f"it needs {needed / 1e9:.0f} GB free under TMPDIR")
        return
    with tempfile.TemporaryDirectory() as name:
        with connect(workers=WORKERS) as client:
            files = client.gather(client.map(partial(write, Path(name), file_points), range(count)))
        yield Path(name), files


def run(bench: Bench, strip_points: int = STRIP_POINTS) -> None:
    for folder, strips in simulated(bench, write_strip, LARGE_STRIPS, strip_points):
        # All runs come before the checks, which would raise this process's peak memory.
        outputs = [folder / f"output_{number}.las" for number in range(len(OPERATIONS))]
        for (operation, (tiled, _)), output in zip(OPERATIONS.items(), outputs, strict=True):
            measure(bench.named(operation), tiled, strips, SMALL_STRIPS, strip_points, output)
        batch = raggedpc.read(strips[:SMALL_STRIPS])
        whole = RaggedPointCloud(batch.points, attributes=batch.attributes)
        for (_, untiled), output in zip(OPERATIONS.values(), outputs, strict=True):
            check(raggedpc.read(output), untiled(whole))


def measure(
    bench: Bench, tiled: Tiled, files: Sequence[Path], few: int, file_points: int, output: Path
) -> None:
    """Report the figures for the first `few` files and for all, and leave the output of the few."""
    with connect(workers=WORKERS) as client:

        def timed(count: int, path: Path) -> float:
            _remove(path)
            start = time.perf_counter()
            tiled(files[:count], path, client=client)
            return time.perf_counter() - start

        processes = client.run(os.getpid)
        small = min(timed(few, output) for _ in range(3))  # The first also compiles.
        early = _peaks(client)
        large = timed(len(files), output.with_stem("large"))
        late = _peaks(client)
        expect(client.run(os.getpid) == processes, "a worker was restarted")
    _remove(output.with_stem("large"))
    sizes = [count * file_points for count in (few, len(files))]
    report = partial(Record, "survey", bench.operation)
    details = {"sizes": sizes, "seconds": [small, large]}
    bench.report(report("wall time", large / small, GROWTH_LIMIT, details))
    for who, peak in late.items():
        details = {"sizes": sizes, "peaks": [early[who], peak]}
        bench.report(report(f"peak memory of {who}", peak / 2**30, MEMORY_LIMIT, details))


def _remove(output: Path) -> None:
    if output.is_dir():
        shutil.rmtree(output)
    output.unlink(missing_ok=True)


def _peaks(client: Any) -> dict[str, int]:
    return {"a worker": max(client.run(_peak_bytes).values()), "the caller": _peak_bytes()}


def _peak_bytes() -> int:
    """The most that this process has ever had resident, imports and compilation included."""
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024


def check(found: RaggedPointCloud, expected: RaggedPointCloud) -> None:
    expect(np.array_equal(found.points, expected.points), "the points differ from one machine's")
    for name, values in expected.attributes.items():
        is_equal = np.array_equal(found.attributes[name], values, equal_nan=True)
        expect(is_equal, f"the attribute {name} differs")
