"""The ground filter beside PDAL's `filters.smrf`, with the same parameters."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import raggedpc
from benchmarks._pdal import pdal_peer
from benchmarks.harness import Bench, Call, Workload, expect, hostile, workloads
from tests import scans

TARGET = 5.0
FOOT = 0.3048
_GROUND = 2  # the class in LAS
# The two fill holes in different ways, and PDAL opens with a diamond.
_LEAST_AGREEMENT = 0.9


def aerial_in_metres() -> Workload:
    tile = workloads.aerial()
    return replace(tile, points=tile.points * FOOT)


def isprs(sample: int) -> Workload:
    def load() -> Any:
        return raggedpc.read(scans.path(f"more/isprs_{sample}.pcd")).points

    return workloads._scan(f"ISPRS sample {sample}", load, radius=3.0, spacing=3.0)


def _ours(workload: Workload) -> Call:
    return workload.batch.classify_ground


def _heights(workload: Workload) -> Call:
    return partial(workload.batch.height_above_ground, workload.batch.classify_ground())


def _check(ours: Any, theirs: list[Any]) -> None:
    (table,) = theirs
    agreement = np.mean(ours[table["Row"]] == (table["Classification"] == _GROUND))
    expect(agreement >= _LEAST_AGREEMENT, f"only {agreement:.0%} of the labels agree")


def run(bench: Bench) -> None:
    ground, heights = bench.named("classify_ground"), bench.named("height_above_ground")
    town, village = partial(isprs, 12), partial(isprs, 54)
    for workload in bench.workloads(aerial_in_metres, town, village, workloads.street):
        peer = pdal_peer(workload, {"type": "filters.smrf"}, _check)
        ground.compare(workload.name, _ours(workload), [peer], target=TARGET)
        if workload.name == "aerial":
            ground.memory(workload.name, _ours(workload), len(workload.points))
            ground.outlier(workload, _ours)
            heights.compare(workload.name, _heights(workload), [])
            heights.memory(workload.name, _heights(workload), len(workload.points))
    ground.growth(_ours, [hostile.FAR_OUTLIER, hostile.EQUAL_POINTS])
