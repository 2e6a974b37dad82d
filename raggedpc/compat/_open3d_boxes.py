"""Open3D's rotated IoU and NMS. Their angles turn as KITTI's do: from x away from z."""

from typing import Any

import numpy as np

from raggedpc import Boxes
from raggedpc._basics.devices import Array, ArrayLike, namespace
from raggedpc._ops.box_frames import require_sound_boxes
from raggedpc._types.ragged_array import RaggedArray
from raggedpc.compat._caller import Caller, calling

# Where each of Open3D's columns goes among x, y, z, h, w, l, ry.
_COLUMNS = {"bev": (0, 2, 5, 4, 6), "3d": (0, 1, 2, 5, 3, 4, 6)}


def nms(boxes: ArrayLike, scores: ArrayLike, nms_overlap_thresh: float) -> Any:
    """The int64 indices that `Boxes.nms` keeps, best first.

    Parameters
    ----------
    boxes : array, shape (N, 5)
        x0, y0, x1, y1 before turning, and the clockwise angle.
    scores : array, shape (N,)
    nms_overlap_thresh : float
        A box goes if its IoU with a kept box is above this.
    """
    with calling(boxes=boxes, scores=scores) as caller:
        table = _table(caller, boxes, "boxes", 5)
        low, high = table[:, :2], table[:, 2:4]
        table = namespace(table).concatenate([(low + high) / 2, high - low, table[:, 4:]], axis=1)
        scores = caller.array(scores, "scores", len(table))
        kept = _as_boxes(table, "boxes", "bev").nms(scores, nms_overlap_thresh)
        return caller.give(kept.source_indices)


def iou_bev_cpu(boxes_a: ArrayLike, boxes_b: ArrayLike) -> Any:
    """The (N, M) float32 IoU from above, as in `open3d.ml.contrib`, but on any device.

    A box is x, z, its sizes along x and z, and ry.
    """
    return _iou(boxes_a, boxes_b, "bev")


def iou_3d_cpu(boxes_a: ArrayLike, boxes_b: ArrayLike) -> Any:
    """The (N, M) float32 IoU of volumes, as in `open3d.ml.contrib`, but on any device.

    A box is x, the greatest y, z, its sizes along x, y and z, and ry.
    """
    return _iou(boxes_a, boxes_b, "3d")


def _iou(boxes_a: ArrayLike, boxes_b: ArrayLike, mode: str) -> Any:
    given = {"boxes_a": boxes_a, "boxes_b": boxes_b}
    with calling(**given) as caller:
        one, other = (
            _as_boxes(_table(caller, value, name, len(_COLUMNS[mode])), name, mode)
            for name, value in given.items()
        )
        ious = one.iou(other, mode=mode).values.astype(np.float32)
        return caller.give(ious.reshape(len(one.values), len(other.values)))


def _table(caller: Caller, value: ArrayLike, name: str, width: int) -> Array:
    table = caller.array(value, name, "N", width)
    if table.dtype.kind not in "iuf":
        raise TypeError(f"{name} must be real numbers, got {table.dtype}")
    return table.astype(np.float64, copy=False)


def _as_boxes(table: Array, name: str, mode: str) -> Boxes:
    values = namespace(table).zeros((len(table), 7), np.float64)
    for source, target in enumerate(_COLUMNS[mode]):
        values[:, target] = table[:, source]
    rows = RaggedArray.from_row_splits(values, [0, len(values)], validate=False)
    require_sound_boxes(rows, f"{name}, as x, y, z, h, w, l, ry,")
    return Boxes._trusted(values, rows.row_splits, "kitti_camera", {})
