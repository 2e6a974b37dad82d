"""Each row of the manual's tables for OpenPCDet and mmcv, against upstream's rule."""

import re
from pathlib import Path

import numpy as np
import pytest

from raggedpc import RaggedPointCloud
from tests.backends import rows
from tests.ops.box_cases import brute_force, in_frames, jittered_proposals

shapely = pytest.importorskip("shapely")

PAGE = (Path(__file__).resolve().parents[2] / "docs" / "migrating-detectors.md").read_text()
ROWS = re.findall(r"^\| `((\w+)\(.*?)`.* \| `(.*)` \|$", PAGE, re.M)
RNG = np.random.default_rng(0)
A, B = np.split(jittered_proposals(60, 3, RNG, extent=4), 2)
POINTS, FEATURES = RNG.uniform(-1, 5, (500, 3)) * [1, 1, 0.3], RNG.normal(size=(500, 2))
SCORES, LABELS, THRESHOLD, SHAPE = RNG.random(30), RNG.integers(2, size=30), 0.3, (3, 2, 2)


def corners(boxes):
    signs = np.array([[1, 1, -1], [1, -1, -1], [-1, -1, -1], [-1, 1, -1]])
    local = np.r_[signs, signs * [1, 1, -1]] * boxes[:, None, 3:6] / 2
    level = (local[..., 0] + 1j * local[..., 1]) * np.exp(1j * boxes[:, 6:])
    return boxes[:, None, :3] + np.stack([level.real, level.imag, local[..., 2]], axis=2)


def iou(one, other, in_3d=False):
    one, other = corners(one)[:, None], corners(other)
    outlines = [shapely.polygons(each[..., :4, :2]) for each in (one, other)]
    shared, sizes = shapely.area(shapely.intersection(*outlines)), list(map(shapely.area, outlines))
    if in_3d:
        low, high = np.maximum(one, other)[..., 0, 2], np.minimum(one, other)[..., 4, 2]
        shared = shared * (high - low).clip(0)
        sizes = [s * np.ptp(e[..., 2], axis=-1) for s, e in zip(sizes, (one, other), strict=True)]
    return shared / (sizes[0] + sizes[1] - shared)


def nms(boxes, labels=LABELS * 0):
    beats, kept = (iou(boxes, boxes) > THRESHOLD) & (labels == labels[:, None]), []
    for box in np.argsort(-SCORES):
        kept += [] if beats[box, kept].any() else [box]
    return kept


def pooled(convention, reduce):
    local, half = in_frames(POINTS, A, convention)
    cells, grids = (local + half[:, None]) // (2 * half[:, None] / SHAPE), np.zeros((30, *SHAPE, 2))
    for box, *cell in np.ndindex(grids.shape[:4]):
        if (inside := (cells[box] == cell).all(axis=1)).any():
            grids[box, *cell] = reduce(FEATURES[inside], axis=0)
    return grids


UPSTREAM = {
    "boxes_iou_bev": lambda _: iou(A, B),
    "box_iou_rotated": lambda _: iou(A, B),
    "boxes_iou3d_gpu": lambda _: iou(A, B, in_3d=True),
    "boxes_iou3d": lambda _: iou(A, B, in_3d=True),
    "boxes_aligned_iou3d_gpu": lambda _: iou(A, B, in_3d=True).diagonal(),
    "nms_gpu": lambda _: nms(A),
    "nms3d": lambda _: nms(A),
    "nms_normal_gpu": lambda _: nms(np.c_[A[:, :6], np.zeros(30)]),
    "nms_rotated": lambda _: nms(A, LABELS),
    "boxes_to_corners_3d": lambda _: corners(A),
    "points_in_boxes_cpu": lambda _: brute_force([POINTS], [A]),
    "points_in_boxes_all": lambda _: brute_force([POINTS], [A], "bottom"),
    "RoIAwarePool3d": lambda call: (
        pooled("bottom", np.max) if "mode=" in call else pooled("center", np.mean)
    ),
}


def test_every_row_is_found():
    assert {name for _, name, _ in ROWS} == UPSTREAM.keys()


@pytest.mark.parametrize(("call", "name", "ours"), ROWS, ids=[row[1] for row in ROWS])
def test_row(call, name, ours):
    names = {"a": A, "b": B, "r": A[:, [0, 1, 3, 4, 6]], "s": B[:, [0, 1, 3, 4, 6]], "t": THRESHOLD}
    names |= {"scores": SCORES, "labels": LABELS, "shape": SHAPE, "features": FEATURES}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.S)[1], names)
    found, expected = eval(ours, names | {"pc": RaggedPointCloud(POINTS)}), UPSTREAM[name](call)
    if hasattr(found, "indices"):
        assert rows(found) == expected
        assert len(found.indices)
    else:
        assert np.any(expected)
        np.testing.assert_allclose(found, expected, atol=1e-9)
