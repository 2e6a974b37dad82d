"""Points in oriented boxes, and pooling a fixed number of them."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from raggedpc._backends import implementation
from raggedpc._backends.boxes import take_slots, turn
from raggedpc._backends.protocol.boxes import Boxes, BoxSearch, FusedBoxSearch
from raggedpc._basics.devices import Array, ArrayLike, is_cuda, namespace, on_own_device
from raggedpc._basics.frozen import FrozenDict
from raggedpc._basics.memory import require_memory
from raggedpc._basics.validation import as_choice, as_integer, require_searchable
from raggedpc._ops.box_frames import as_scene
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
    checked, point_splits = as_scene(points, boxes, convention, margin)
    coordinates, xp = _coordinates(points, checked), namespace(points.values)
    if len(coordinates) and len(checked.frames):
        search: BoxSearch = implementation("boxes", coordinates)
        indices, row_splits, _ = search.points_in_boxes(coordinates, point_splits, checked)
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
    checked, point_splits = as_scene(points, boxes, convention, margin)
    coordinates, xp = _coordinates(points, checked), namespace(points.values)
    shape = (len(checked.frames), num_samples)
    extra = _TURNING_NUMBERS * coordinates.itemsize if in_box_frame else 0
    arrays = [points.values, *attributes.values()]
    _require_room(shape, arrays, extra)

    if len(coordinates) and len(checked.frames):
        search: BoxSearch = implementation("boxes", coordinates)
        slots, counts = search.first_points(coordinates, point_splits, checked, num_samples)
    else:
        slots, counts = xp.full(shape, -1, np.int64), xp.zeros(shape[0], np.int64)
    pooled, *others = _gather(arrays, slots, counts)
    if in_box_frame:
        _move_into_frames(pooled, checked, counts)
    return RoiPool(
        points=pooled,
        attributes=FrozenDict(dict(zip(attributes, others, strict=True))),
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


def _gather(arrays: list[Array], slots: Array, counts: Array) -> list[Array]:
    """Each `array[slots]`, of any dtype. Empty boxes get zeros."""
    # Strings of any length are references, which bits cannot copy.
    plain = {
        number: _as_words(array)
        for number, array in enumerate(arrays)
        if array.size and slots.size and array.itemsize and not array.dtype.hasobject
    }
    search: BoxSearch = implementation("boxes", slots)
    words = search.gather_slots(list(plain.values()), slots, counts) if plain else []
    moved = dict(zip(plain, words, strict=True))

    def result(number: int, array: Array) -> Array:
        shape = (*slots.shape, *array.shape[1:])
        if number in moved:
            return moved[number].view(array.dtype).reshape(shape)
        if array.size and array.dtype.hasobject:
            return take_slots(array, slots, counts)
        return namespace(array).zeros(shape, array.dtype)

    return [result(number, array) for number, array in enumerate(arrays)]


def _as_words(array: Array) -> Array:
    return array.reshape(len(array), -1).view(f"u{math.gcd(array.dtype.alignment, 4)}")


def _move_into_frames(pooled: Array, boxes: Boxes, counts: Array) -> None:
    """Overwrite the pooled points with the three values of the inside test."""
    if is_cuda(pooled):
        fused: FusedBoxSearch = implementation("boxes", pooled)
        fused.move_into_frames(pooled, boxes, counts)
        return
    frames = np.where(counts[:, None] > 0, boxes.frames, 0)[:, :, None]  # zeros stay zeros
    a, b = pooled[..., 0] - frames[:, 0], pooled[..., 3 - boxes.up_axis] - frames[:, 1]
    if boxes.up_axis == 1:  # the camera's y points down
        pooled[..., 2] = frames[:, 2] - pooled[..., 1]
    else:
        pooled[..., 2] = pooled[..., 2] - frames[:, 2]
    pooled[..., 0], pooled[..., 1] = turn(a, b, frames[:, 6], frames[:, 7])
