"""The least box around each cloud, beside shapely's oriented envelope."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import Bench, Call, Peer, Workload, expect, hostile


def _shapely(workload: Workload) -> Peer:
    def prepare(shapely: Any) -> Call:
        # Lines are the geometry that shapely builds fastest. Near the origin its areas are exact.
        flat = (workload.points[:, :2] - workload.points[0, :2]).astype(np.float64)
        lines = partial(shapely.linestrings, flat, indices=workload.batch.cloud_ids)
        return lambda: shapely.oriented_envelope(lines())

    def check(ours: Any, theirs: Any) -> None:
        areas = [each.area for each in theirs]
        expect(np.allclose(ours.values[:, 3] * ours.values[:, 4], areas, 1e-5), "areas differ")

    return Peer("shapely", "shapely", prepare, check)


def run(bench: Bench) -> None:
    for workload in bench.workloads():
        bench.compare(workload.name, workload.batch.fit_boxes, [_shapely(workload)], floor=None)
        bench.memory(workload.name, workload.batch.fit_boxes, len(workload.points))
    bench.growth(lambda workload: workload.batch.fit_boxes, hostile.SPARSE, shrink=4)
