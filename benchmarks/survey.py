"""`raggedpc process --survey` on 5 million points in 10 tiles, and on 50 million in 100.

It takes minutes and 10 GB under TMPDIR, so it runs only by name: python -m benchmarks survey.
"""

from __future__ import annotations

import contextlib
import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import raggedpc
from benchmarks.distributed import DENSITY, check, measure, simulated, write_landscape
from benchmarks.harness import Bench, expect
from raggedpc import RaggedPointCloud
from raggedpc._cli import main

TILE_POINTS = 500_000
SMALL_TILES, LARGE_TILES = 10, 100
STEPS = "--radius-outliers 1,4 --poisson 0.5 --ground --height --normals k=12,radius=2"


def write_tile(folder: Path, count: int, number: int) -> Path:
    """The first 10 tiles make a block of 2 by 5, and all 100 one of 10 by 10."""
    rng, side = np.random.default_rng(number), math.sqrt(count / DENSITY)
    column, row = divmod(number, 5)
    across = (column % 10 + rng.random(count)) * side
    along = (column // 10 * 5 + row + np.linspace(0, 1, count, endpoint=False)) * side
    return write_landscape(folder / f"tile_{number:02d}.las", across, along, number, rng)


def process(tiles: Sequence[Path], output: Path, client: Any) -> None:
    options = ["-o", str(output), "--survey", "--scheduler", client.scheduler.address]
    with contextlib.redirect_stdout(io.StringIO()):
        failed = main(
            ["process", *map(str, tiles), *options, *STEPS.split()], standalone_mode=False
        )
    expect(not failed, "a tile failed")


def in_memory(pc: RaggedPointCloud) -> RaggedPointCloud:
    pc = pc.merge().remove_radius_outliers(1, 4).poisson_sample(0.5)
    ground, old = pc.classify_ground(), pc.attributes["classification"]
    return pc.with_attributes(
        classification=np.where(ground, 2, np.where(old == 2, 1, old)),
        height=pc.height_above_ground(ground),
        normals=pc.estimate_normals(k=12, radius=2),
    )


def run(bench: Bench, tile_points: int = TILE_POINTS) -> None:
    for folder, tiles in simulated(bench, write_tile, LARGE_TILES, tile_points):
        named = bench.named("process --survey, five steps")
        measure(named, process, tiles, SMALL_TILES, tile_points, folder / "out")
        check(raggedpc.read(folder / "out"), in_memory(raggedpc.read(tiles[:SMALL_TILES])))
