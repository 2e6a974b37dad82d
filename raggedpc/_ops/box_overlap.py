"""IoU, overlaps and NMS of the rows of a `Boxes`."""

from typing import Any

import numpy as np

from raggedpc._backends import implementation
from raggedpc._backends.protocol.box_overlap import BoxOverlap, Suppression
from raggedpc._backends.protocol.boxes import Boxes
from raggedpc._backends.protocol.pairs import Pairs
from raggedpc._backends.protocol.sort_rows import SortRows
from raggedpc._basics.devices import (
    Array,
    ArrayLike,
    as_array,
    namespace,
    on_own_device,
    require_device,
    to_host,
)
from raggedpc._basics.memory import require_memory
from raggedpc._basics.row_splits import counts_from_splits, splits_from_counts, spread
from raggedpc._basics.validation import as_choice, as_integer, as_number
from raggedpc._basics.waits import read_sizes
from raggedpc._ops.box_frames import own_frames
from raggedpc._types.jagged import flattened
from raggedpc._types.neighbors import Neighbors
from raggedpc._types.ragged_array import RaggedArray


@on_own_device
def iou(boxes: RaggedArray, other: RaggedArray, convention: str, mode: str) -> RaggedArray:
    in_3d, (own, theirs) = _is_3d(mode), _framed_pair(boxes, other, convention)
    counts = spread(counts_from_splits(theirs.row_splits), own.row_splits, len(own.frames))
    row_splits = splits_from_counts(counts)
    (total,) = read_sizes(row_splits[-1])
    ways_out = "Use overlaps, which lists only the pairs that meet."
    require_memory(counts, total * 8, f"the IoU of {total:,} pairs of boxes", ways_out)
    ious = namespace(counts).empty(total, np.float64)
    if total:
        _backend(own).fill_ious(own, theirs, in_3d, row_splits, ious)
    return RaggedArray._trusted(ious, row_splits)


@on_own_device
def overlaps(
    boxes: RaggedArray, other: RaggedArray, convention: str, mode: str, min_iou: float
) -> Neighbors:
    in_3d, min_iou = _is_3d(mode), _as_share(min_iou, "min_iou")
    own, theirs = _framed_pair(boxes, other, convention)
    xp = namespace(own.frames)
    if len(own.frames) and len(theirs.frames):
        sorter: SortRows = implementation("sort_rows", own.frames)
        pairs = sorter.sort_rows(_backend(own).overlapping(own, theirs, in_3d, min_iou), False)
    else:
        row_splits = xp.zeros(len(own.frames) + 1, np.int64)
        pairs = Pairs(xp.empty(0, np.int64), row_splits, xp.empty(0, np.float64))
    return Neighbors(
        indices=pairs.indices,
        row_splits=pairs.row_splits,
        distances=pairs.scores,
        _cloud_row_splits=own.row_splits,
        _point_row_splits=theirs.row_splits,
        _num_points=len(theirs.frames),
    )


@on_own_device
def nms(
    boxes: RaggedArray,
    convention: str,
    scores: ArrayLike,
    threshold: float,
    mode: str,
    labels: ArrayLike | None,
    max_keep: int | None,
) -> tuple[Array, Array]:
    """The kept boxes, best first, and their splits."""
    in_3d, threshold, total = _is_3d(mode), _as_share(threshold, "threshold"), len(boxes.values)
    max_keep = total if max_keep is None else min(as_integer(max_keep, "max_keep"), total)
    scores = _per_box(scores, "scores", boxes, "iuf", "real numbers")
    scores = scores if scores.dtype == np.float32 else scores.astype(np.float64, copy=False)
    if labels is not None:
        labels = _per_box(labels, "labels", boxes, "biuSUT", "integers or text")
        if labels.dtype.kind in "SUT":
            labels = np.unique(labels, return_inverse=True)[1]
        labels = labels.astype(np.int64, copy=False)
    own = own_frames(boxes, convention)
    if not total:
        return namespace(scores).empty(0, np.int64), own.row_splits
    kept = _backend(own).suppress(own, in_3d, Suppression(scores, labels, threshold, max_keep))
    if kept is None:
        raise ValueError(
            f"scores must not be NaN, but scores[{np.isnan(to_host(scores)).argmax()}] is. Drop "
            "such boxes first, as with boxes.select(scores == scores)."
        )
    return kept


def _backend(boxes: Boxes) -> BoxOverlap:
    return implementation("box_overlap", boxes.frames)


def _is_3d(mode: str) -> bool:
    return as_choice(mode, "mode", ("3d", "bev")) == "3d"


def _as_share(value: Any, name: str) -> float:
    share = as_number(value, name)
    if not 0 <= share <= 1:
        raise ValueError(f"{name} must be an IoU, from 0 to 1, got {value}")
    return share


def _framed_pair(boxes: RaggedArray, other: RaggedArray, convention: str) -> tuple[Boxes, Boxes]:
    require_device(other.device, boxes.device, "other")
    if len(other) != len(boxes):
        raise ValueError(
            f"other must have a row of boxes for each of the {len(boxes)} clouds, got {len(other)}"
        )
    own = own_frames(boxes, convention)
    return own, own if other is boxes else own_frames(other, convention)


def _per_box(value: ArrayLike, name: str, boxes: RaggedArray, kinds: str, wanted: str) -> Array:
    array, total = as_array(flattened(value, name, boxes), name, boxes.device), len(boxes.values)
    if array.shape != (total,):
        raise ValueError(
            f"{name} must have one entry per box, shape ({total},), got shape {array.shape}"
        )
    if total and array.dtype.kind not in kinds:
        raise TypeError(f"{name} must be {wanted}, got {array.dtype}")
    return array
