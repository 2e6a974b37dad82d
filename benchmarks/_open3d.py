"""Open3D's two interfaces as peers, for an operation that works on one cloud at a time."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import Call, Peer, Workload, over_clouds


def legacy_cloud(open3d: Any, points: Any) -> Any:
    return open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points.astype(np.float64)))


def tensor_cloud(open3d: Any, points: Any) -> Any:
    return open3d.t.geometry.PointCloud(open3d.core.Tensor(points))


def open3d_peers(
    workload: Workload,
    threads: int,
    convert: Callable[[Any, Any], Any],
    operation: Callable[[Any, Any], Any],
    check: Callable[[Any, list[Any]], None],
) -> list[Peer]:
    """`operation(open3d, cloud)`, with the threads inside clouds and across them."""

    def prepare(open3d: Any, across: int) -> Call:
        clouds = [convert(open3d, cloud) for cloud in workload.clouds]
        return partial(over_clouds, partial(operation, open3d), clouds, across)

    return [
        Peer("Open3D", "open3d", partial(prepare, across=across), check)
        for across in sorted({1, min(threads, len(workload.clouds))})
    ]
