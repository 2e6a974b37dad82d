"""Points in oriented boxes, and pooling a fixed number of them."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from raggedpc._backends import implementation
from raggedpc._backends.boxes import turn
from raggedpc._backends.protocol.boxes import Boxes, BoxSearch
from raggedpc._basics.devices import Array, ArrayLike, namespace, on_own_device
from raggedpc._basics.frozen import FrozenDict
from raggedpc._basics.memory import require_memory
from raggedpc._basics.validation import as_choice, as_integer, require_searchable
from raggedpc._ops.box_frames import as_boxes
from raggedpc._types.box_points import BoxPoints
from raggedpc._types.joining import as_list
from raggedpc._types.ragged_array import RaggedArray
from raggedpc._types.roi_pool import RoiPool

# Turning the slots into the boxes' frames holds about this many numbers a slot on the way.
_TURNING_NUMBERS = 6


@on_own_device
def points_in_boxes(
    points: RaggedArray, boxes: Any, convention: str, margin: ArrayLike
) -> BoxPoints:
    checked = as_boxes(boxes, points, convention, margin)
    coordinates, xp = _coordinates(points, checked), namespace(points.values)
    if len(coordinates) and len(checked.frames):
        search: BoxSearch = implementation("boxes", coordinates)
        indices, row_splits, _ = search.points_in_boxes(coordinates, points.row_splits, checked)
    else:
        indices, row_splits = xp.empty(0, np.int64), xp.zeros(len(checked.frames) + 1, np.int64)
    return BoxPoints(
        indices=indices,
        row_splits=row_splits,
        _cloud_row_splits=checked.row_splits,
        _point_row_splits=points.row_splits,
        _num_points=len(coordinates),
    )


@on_own_device
def roi_pool(
    points: RaggedArray,
    attributes: Mapping[str, Array],
    boxes: Any,
    num_samples: int,
    convention: str,
    margin: ArrayLike,
    frame: str,
) -> RoiPool:
    num_samples = as_integer(num_samples, "num_samples", minimum=1)
    in_box_frame = as_choice(frame, "frame", ("world", "box")) == "box"
    checked = as_boxes(boxes, points, convention, margin)
    coordinates, xp = _coordinates(points, checked), namespace(points.values)
    shape = (len(checked.frames), num_samples)
    extra = _TURNING_NUMBERS * coordinates.itemsize if in_box_frame else 0
    _require_room(shape, [points.values, *attributes.values()], extra)

    if len(coordinates) and len(checked.frames):
        search: BoxSearch = implementation("boxes", coordinates)
        slots, counts = search.first_points(coordinates, points.row_splits, checked, num_samples)
    else:
        slots, counts = xp.full(shape, -1, np.int64), xp.zeros(shape[0], np.int64)
    pooled = _gather(points.values, slots, counts)
    if in_box_frame:
        _move_into_frames(pooled, checked, counts)
    return RoiPool(
        points=pooled,
        attributes=FrozenDict({name: _gather(v, slots, counts) for name, v in attributes.items()}),
        indices=slots,
        counts=counts,
        box_row_splits=checked.row_splits,
    )


def pick_attributes(
    attributes: Mapping[str, Array], names: Iterable[str] | None
) -> Mapping[str, Array]:
    if names is None:
        return attributes
    names = as_list(names, "attributes")
    for name in names:
        if not isinstance(name, str) or name not in attributes:
            raise ValueError(
                f"attributes must be names among {list(attributes)}, or None for all, got {name!r}"
            )
    return {name: attributes[name] for name in names}


def _coordinates(points: RaggedArray, boxes: Boxes) -> Array:
    require_searchable(len(points.values))
    return points.values.astype(boxes.frames.dtype, copy=False)


def _require_room(shape: tuple[int, int], arrays: list[Array], extra: int) -> None:
    slot_size = np.dtype(np.int64).itemsize + sum(map(_row_size, arrays)) + extra
    require_memory(
        arrays[0],
        math.prod(shape) * slot_size,
        f"{shape[0]:,} boxes of {shape[1]:,} samples",
        "Lower num_samples, or pool fewer attributes or fewer boxes at a time.",
    )


def _row_size(array: Array) -> int:
    return math.prod(array.shape[1:]) * array.itemsize


def _gather(values: Array, slots: Array, counts: Array) -> Array:
    """`values[slots]` for any dtype, moved as plain words. Empty boxes get zeros."""
    shape, row_size = (*slots.shape, *values.shape[1:]), _row_size(values)
    if not (values.size and slots.size and row_size):
        return namespace(values).zeros(shape, values.dtype)
    if values.dtype.hasobject:  # strings of any length are references, which bits cannot copy
        gathered = values.take(slots, axis=0)
        gathered[counts == 0] = np.zeros((), values.dtype)
        return gathered
    word = np.dtype(f"u{math.gcd(values.dtype.alignment, 4)}")
    words = values.reshape(len(values), -1).view(word)
    search: BoxSearch = implementation("boxes", values)
    return search.gather_slots(words, slots, counts).view(values.dtype).reshape(shape)


def _move_into_frames(pooled: Array, boxes: Boxes, counts: Array) -> None:
    """Overwrite the pooled points with the three values of the inside test."""
    xp = namespace(pooled)
    frames = xp.where(counts[:, None] > 0, boxes.frames, 0)[:, :, None]  # zeros stay zeros
    a, b = pooled[..., 0] - frames[:, 0], pooled[..., 3 - boxes.up_axis] - frames[:, 1]
    if boxes.up_axis == 1:  # the camera's y points down
        pooled[..., 2] = frames[:, 2] - pooled[..., 1]
    else:
        pooled[..., 2] = pooled[..., 2] - frames[:, 2]
    pooled[..., 0], pooled[..., 1] = turn(a, b, frames[:, 6], frames[:, 7])
