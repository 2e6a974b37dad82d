"""RoI pooling beside Open3D: a whole scan with 4 feature channels, and 512 boxes of 512 samples."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.harness import Bench, Call, Peer, Workload, expect, hostile
from raggedpc import RaggedArray, RaggedPointCloud
from tests.ops.box_cases import boxes_near, in_frames, to_camera

TARGET = 20.0
BOXES = 512
SAMPLES = 512
CHANNELS = 4
# Height, width and length: a car, a chair, and a hut in feet. Open3D cuts boxes above 20 short.
_SIZES = {"street": (1.5, 1.6, 3.9), "room": (0.9, 0.6, 0.6), "aerial": (12.0, 9.0, 9.0)}
_UNIT_CLOUD_SIZE = (0.5, 0.5, 0.5)
_ROUNDING_ULPS = 4  # of a coordinate: the peer has only float32, and a sine of its own
_POINTS_PER_HOSTILE_BOX = 100
_HOSTILE_SAMPLES = 16
_HOSTILE_SIZE = 3.0
_LISTED_BOXES = 8  # each may list the whole cloud


def _scene(workload: Workload) -> tuple[RaggedPointCloud, NDArray[Any]]:
    """The batch in KITTI's camera frame, and (B, M, 7) boxes whose centres are on its points."""
    rng, size = np.random.default_rng(0), _SIZES.get(workload.name, _UNIT_CLOUD_SIZE)
    features = rng.random((len(workload.points), CHANNELS), np.float32)
    batch = RaggedPointCloud(
        to_camera(workload.points), workload.row_splits, attributes={"features": features}
    )
    clouds = np.split(batch.points, workload.row_splits[1:-1])
    boxes = np.stack([boxes_near(cloud, BOXES // len(clouds), rng, size) for cloud in clouds])
    boxes[..., 1] += boxes[..., 3] / 2
    return batch, boxes


def _pool(workload: Workload) -> Call:
    batch, boxes = _scene(workload)
    return partial(batch.roi_pool, boxes, SAMPLES, convention="kitti_camera")


def _open3d(workload: Workload) -> Peer:
    batch, boxes = _scene(workload)
    # Map coordinates would lose their detail in float32.
    origin = batch.points[0] if batch.points.dtype == np.float64 else 0
    clouds = (batch.points - origin).astype(np.float32).reshape(len(batch), -1, 3)
    boxes[..., :3] -= origin
    boxes = boxes.astype(np.float32)

    def prepare(ops: Any) -> Call:
        import torch

        features = batch.attributes["features"].reshape(len(batch), -1, CHANNELS)
        return partial(ops.roi_pool, *map(torch.from_numpy, (clouds, boxes, features)), SAMPLES)

    def check(ours: Any, theirs: Any) -> None:
        """A box may differ only if it has a point on a face, to within rounding."""
        rows = np.dstack([(ours.points - origin).astype(np.float32), ours.attributes["features"]])
        agree = (rows == theirs[0].numpy().reshape(rows.shape)).all(axis=(1, 2))
        expect(agree.mean() > 0.95, "many boxes hold other points")
        for cloud, box in np.argwhere(~agree.reshape(boxes.shape[:2])):
            local, half = in_frames(clouds[cloud], boxes[cloud, box, None], "kitti_camera")
            nearest = np.abs((np.abs(local) - half).max(axis=2)).min()
            tolerance = _ROUNDING_ULPS * np.spacing(np.abs(boxes[cloud, box]).max())
            expect(nearest <= tolerance, f"box {box} of cloud {cloud} holds other points")

    return Peer("Open3D", "open3d.ml.torch.ops", prepare, check)


def _hostile_boxes(workload: Workload, count: int | None) -> RaggedArray:
    """So many boxes, or one at every hundredth point, which makes testing every pair quadratic."""
    step = -(-len(workload.points) // count) if count else _POINTS_PER_HOSTILE_BOX
    centres = workload.points[::step]
    boxes = boxes_near(centres, len(centres), np.random.default_rng(0), _HOSTILE_SIZE)
    boxes[:, :3] = centres
    return RaggedArray(boxes, -(-workload.row_splits // step))


def _hostile_pool(workload: Workload, count: int | None = None) -> Call:
    return partial(workload.batch.roi_pool, _hostile_boxes(workload, count), _HOSTILE_SAMPLES)


def _hostile_members(workload: Workload, count: int | None = None) -> Call:
    return partial(workload.batch.points_in_boxes, _hostile_boxes(workload, count))


def run(bench: Bench) -> None:
    for workload in bench.workloads():
        call = _pool(workload)
        bench.compare(workload.name, call, [_open3d(workload)], target=TARGET)
        bench.memory(workload.name, call, len(workload.points))
        if workload.name == "street":
            bench.scaling(workload.name, call)
            bench.outlier(workload, _pool)
    members = bench.named("points_in_boxes")
    bench.growth(_hostile_pool, hostile.SPARSE)
    members.growth(_hostile_members, hostile.SPARSE)
    # Here each box's contents grow with the points, so the number of boxes stays fixed.
    bench.growth(partial(_hostile_pool, count=BOXES), hostile.CROWDED)
    members.growth(partial(_hostile_members, count=_LISTED_BOXES), hostile.CROWDED, shrink=4)
