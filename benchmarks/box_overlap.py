"""Rotated IoU and NMS of a detector's proposals, beside Open3D and powerboxes."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.harness import Bench, Call, Peer, expect, hostile
from raggedpc import Boxes
from tests.ops.box_cases import jittered_proposals, survey_boxes

IOU_TARGET, NMS_TARGET = 10.0, 5.0
IOU_BOXES, PROPOSALS, CARS = 500, 4096, 40
SURVEY_BOXES, EQUAL_BOXES = 200_000, 20_000
# A detector's last stage, and its first.
_THRESHOLDS = (0.1, 0.7)
_TO_CAMERA = [[0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1]]
_SINGLE_ROUNDING = 1e-3  # Open3D works in float32


def _proposals(count: int) -> NDArray[np.float32]:
    return jittered_proposals(count, CARS, np.random.default_rng(0)).astype(np.float32)


def _compare_iou(bench: Bench, mode: str) -> None:
    boxes = Boxes(_proposals(2 * IOU_BOXES)).transform(_TO_CAMERA, convention="kitti_camera")
    halves = np.split(boxes.values, 2)
    one, other = (Boxes(half, convention="kitti_camera") for half in halves)
    columns = [0, 2, 5, 4, 6] if mode == "bev" else [0, 1, 2, 5, 3, 4, 6]

    def prepare(contrib: Any) -> Call:
        tables = (np.ascontiguousarray(half[:, columns]) for half in halves)
        return partial(getattr(contrib, f"iou_{mode}_cpu"), *tables)

    def check(ours: Any, theirs: Any) -> None:
        expect(np.abs(ours.values - theirs.ravel()).max() < _SINGLE_ROUNDING, "IoUs differ")

    case, peer = f"500 x 500, {mode}", Peer("Open3D", "open3d.ml.contrib", prepare, check)
    call = partial(one.iou, other, mode=mode)
    bench.compare(case, call, [peer], target=IOU_TARGET, floor=IOU_TARGET)


def _compare_nms(bench: Bench, threshold: float) -> None:
    values = _proposals(PROPOSALS)
    scores = np.random.default_rng(1).permutation(PROPOSALS).astype(np.float32) / PROPOSALS
    centres, sizes, yaws = values[:, :2], values[:, 3:5], values[:, 6]

    def open3d(ops: Any) -> Call:
        import torch

        table = np.c_[centres - sizes / 2, centres + sizes / 2, -yaws]
        return partial(ops.nms, torch.from_numpy(table), torch.from_numpy(scores), threshold)

    def powerboxes(name: str, module: Any) -> Call:
        table = np.c_[centres, sizes, np.degrees(yaws)].astype(np.float64)
        return partial(getattr(module, name), table, scores.astype(np.float64), threshold, 0.0)

    def check(ours: Any, theirs: Any) -> None:
        """One pair within rounding of the threshold changes a few later decisions."""
        differing = np.setxor1d(ours.source_indices, np.asarray(theirs, np.int64))
        expect(len(differing) <= 0.01 * len(ours.values), "other boxes are kept")

    peers = [
        Peer("powerboxes", "powerboxes", partial(powerboxes, "rotated_nms"), check),
        Peer("powerboxes", "powerboxes", partial(powerboxes, "rtree_rotated_nms"), check),
    ]
    if threshold == _THRESHOLDS[-1]:  # It tests all pairs, for seconds, whatever the threshold.
        peers.append(Peer("Open3D", "open3d.ml.torch.ops", open3d, check))
    call = partial(Boxes(values).nms, scores, threshold)
    bench.compare(f"4,096 proposals, {threshold}", call, peers, target=NMS_TARGET, floor=NMS_TARGET)


def _no_points(_: np.random.Generator, count: int) -> NDArray[Any]:
    """A shape's size is all that the boxes need."""
    return np.zeros((count, 3))


def _survey(count: int) -> Boxes:
    return Boxes(survey_boxes(count, np.random.default_rng(0)))


def _equal(count: int) -> Boxes:
    return Boxes(np.repeat(_proposals(1), count, axis=0))


def _nms(boxes: Boxes) -> Call:
    return partial(boxes.nms, np.random.default_rng(1).random(len(boxes.values)), 0.1)


def run(bench: Bench) -> None:
    iou, nms, overlaps = map(bench.named, ("box_iou", "nms", "box_overlaps"))
    for mode in ("bev", "3d"):
        _compare_iou(iou, mode)
    for threshold in _THRESHOLDS:
        _compare_nms(nms, threshold)
    survey = _survey(SURVEY_BOXES)
    for each, call in ((nms, _nms(survey)), (overlaps, survey.overlaps)):
        each.compare("survey of 200,000 boxes", call, [], floor=None)
        each.memory("survey of 200,000 boxes", call, SURVEY_BOXES)
    spread = hostile.Shape("boxes over a survey", _no_points, full_size=SURVEY_BOXES)
    pile = hostile.Shape("equal boxes", _no_points, full_size=EQUAL_BOXES)
    overlaps.growth(lambda workload: _survey(len(workload.points)).overlaps, [spread])
    nms.growth(lambda workload: _nms(_survey(len(workload.points))), [spread])
    nms.growth(lambda workload: _nms(_equal(len(workload.points))), [pile], twin_shrink=1)
