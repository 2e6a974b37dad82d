"""Grouping by voxel beside `numpy.unique`, and the other steps that have no compiled peer."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import Bench, Call, Peer, Workload, expect, hostile

_TURN = np.array([[0.6, -0.8, 0, 1], [0.8, 0.6, 0, 2], [0, 0, 1, 3], [0, 0, 0, 1]])
_SHAPES = (hostile.FAR_OUTLIER, hostile.TINY_CLOUDS, hostile.EQUAL_POINTS, hostile.DENSE_CORE)


def _voxelize(workload: Workload) -> Call:
    return lambda: workload.batch.voxelize(workload.spacing)


def _crop(workload: Workload) -> Call:
    low, high = np.quantile(workload.points, [0.1, 0.9], axis=0)
    return partial(workload.batch.crop, low, high)


_SORTING: dict[str, Callable[[Workload], Call]] = {
    "morton_sort": lambda workload: partial(workload.batch.morton_sort, workload.spacing),
    "random_sample": lambda w: partial(w.batch.random_sample, w.batch.counts // 4),
}
_POINTWISE: dict[str, Callable[[Workload], Call]] = {
    "bounds": lambda workload: workload.batch.bounds,
    "crop": _crop,
    "transform": lambda workload: partial(workload.batch.transform, _TURN),
}


def _unique(workload: Workload) -> Peer:
    """On one packed key, which is far quicker than on rows, and fits these workloads."""
    cloud_ids = workload.batch.cloud_ids

    def call() -> Any:
        cells = np.floor(workload.points.astype(np.float64) / workload.spacing).astype(np.int64)
        columns = [cloud_ids, *(axis - axis.min() for axis in cells.T)]
        keys = np.ravel_multi_index(columns, [int(column.max()) + 1 for column in columns])
        return np.unique(keys, return_inverse=True)[1]

    def check(ours: Any, inverse: Any) -> None:
        expect(np.array_equal(ours.inverse, inverse), "points are in other voxels")

    return Peer("numpy.unique", "numpy", lambda _: call, check)


def run(bench: Bench) -> None:
    for workload in bench.workloads():
        call = _voxelize(workload)
        bench.compare(workload.name, call, [_unique(workload)])
        bench.memory(workload.name, call, len(workload.points))
        if workload.name == "street":
            for name, prepare in (_SORTING | _POINTWISE).items():
                bench.named(name).compare(workload.name, prepare(workload), [])
                bench.named(name).memory(workload.name, prepare(workload), len(workload.points))
    for name, prepare in _SORTING.items():
        bench.named(name).growth(prepare, _SHAPES)
