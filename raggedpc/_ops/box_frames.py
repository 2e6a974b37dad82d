"""From users' boxes, in any layout and convention, to the frames that the back ends test."""

from typing import Any

import numpy as np

from raggedpc._backends import implementation
from raggedpc._backends.boxes import frames_of
from raggedpc._backends.protocol.boxes import Boxes, BoxSearch
from raggedpc._backends.sound_splits import sound_splits
from raggedpc._basics.coordinates import real_dtype, require_points_layout
from raggedpc._basics.devices import (
    CPU,
    Array,
    ArrayLike,
    as_array,
    device_of,
    is_array,
    on_own_device,
    to_device,
    to_host,
)
from raggedpc._basics.masks import all_true
from raggedpc._basics.row_splits import Splits
from raggedpc._basics.validation import as_numbers, require_searchable
from raggedpc._types.box_rows import BoxRows, unwrap_boxes
from raggedpc._types.jagged import is_jagged, unwrap_rows
from raggedpc._types.joining import join_rows
from raggedpc._types.ragged_array import RaggedArray

LARGEST = 1e100
"""Of the numbers of a `raggedpc.Boxes`, so that no volume overflows."""
_COLUMNS = 7


def as_boxes(boxes: Any, points: RaggedArray, convention: str, margin: ArrayLike) -> Boxes:
    """The checked boxes of each cloud, in float32 only if they and the points both are."""
    return as_scene(points, boxes, convention, margin)[0]


@on_own_device
def as_scene(
    points: RaggedArray, boxes: Any, convention: str, margin: ArrayLike
) -> tuple[Boxes, Array]:
    """`as_boxes`, and a sound copy of the points' splits."""
    boxes, convention = unwrap_boxes(boxes, convention)
    source = points.device if is_array(margin) else CPU
    margin = to_host(as_numbers(margin, "margin", source, sign="non-negative"))
    if margin.shape not in ((), (3,)):
        raise ValueError(
            f"margin must be a number or a triple (length, width, height), got shape {margin.shape}"
        )
    values, row_splits = as_rows(boxes, "boxes", len(points), points.device)
    require_searchable(len(values), "the set of boxes")
    if len(row_splits) - 1 != len(points):
        raise ValueError(
            f"boxes must have one set of boxes per cloud, {len(points)}, got "
            f"{len(row_splits) - 1}. Pass Boxes or a RaggedArray, a list of (M, 7) arrays or "
            "(B, M, 7)."
        )
    dtype = real_dtype(points.values.dtype, values.dtype) if len(values) else points.values.dtype
    require_points_layout(points.values, "the batch")
    point_splits, row_splits = sound_splits(
        Splits(points.row_splits, len(points.values), "the batch"),
        Splits(row_splits, len(values), "boxes"),
    )
    return _framed(values, row_splits, point_splits, convention, margin, dtype), point_splits


@on_own_device
def own_frames(boxes: RaggedArray, convention: str) -> Boxes:
    """The float64 frames of the rows of a `raggedpc.Boxes`, whatever users have done to them."""
    values = as_box_table(boxes.values, "boxes.values", None)
    require_searchable(len(values), "the set of boxes")
    (splits,) = sound_splits(Splits(boxes.row_splits, len(values), "boxes"))
    return _framed(values, splits, splits, convention, np.zeros(3), np.dtype(np.float64))


@on_own_device
def require_sound_boxes(boxes: RaggedArray, name: str = "boxes") -> None:
    """What a `raggedpc.Boxes` holds: no negative size, and nothing beyond `LARGEST`."""
    values, row_splits = as_box_table(boxes.values, name, None), boxes._checked_splits()
    is_good = abs(values) <= min(LARGEST, float(np.finfo(np.result_type(values.dtype, "f")).max))
    is_good[:, 3:6] &= values[:, 3:6] >= 0
    if not all_true(is_good):
        row = int(to_host(is_good).all(axis=1).argmin())
        raise _unsound(name, to_host(values), to_host(row_splits), row, f"lie within {LARGEST:g}")


def _framed(
    values: Array,
    row_splits: Array,
    point_splits: Array,
    convention: str,
    margin: Array,
    dtype: np.dtype[Any],
) -> Boxes:
    search: BoxSearch = implementation("boxes", values)
    values = values if values.dtype in (np.float32, np.float64) else values.astype(np.float64)
    margins = np.broadcast_to(margin, 3)
    found = search.frame_boxes(values, row_splits, point_splits, convention, margins, dtype)
    if found is None:
        values, row_splits = to_host(values), to_host(row_splits)
        _, is_sound = frames_of(values, convention, margins, dtype)
        rule = f"fit {dtype} with their margin"
        raise _unsound("boxes", values, row_splits, int(is_sound.argmin()), rule)
    return Boxes(found[0], row_splits, 1 if convention == "kitti_camera" else 2, found[1])


def as_rows(boxes: Any, name: str, num_clouds: int, device: str | None) -> tuple[Array, Array]:
    """(M, 7) real numbers and their row splits. Without `device` they stay where they are."""
    if is_jagged(boxes):
        values, row_splits = unwrap_rows(boxes, name, device)
        # Awkward's lists of numbers are one cloud's boxes, and empty lists clouds without any.
        if isinstance(boxes, RaggedArray) or boxes.ndim > 2 or (len(boxes) and not len(values)):
            return as_box_table(values, f"{name}.values", device), row_splits
    if isinstance(boxes, list | tuple):
        if any(isinstance(each, BoxRows) for each in boxes):
            raise TypeError(f"{name} is a list of Boxes. Join them with Boxes.concatenate.")
        if _is_list_of_tables(boxes, num_clouds):
            return join_rows(boxes, name, device, as_box_table)
        if any(map(is_array, boxes)):  # single boxes, perhaps on a GPU
            values, _ = join_rows([box[None] if is_array(box) else [box] for box in boxes], name)
            boxes = values
    array = as_array(boxes, name, device)
    sets, each = array.shape[:2] if array.ndim == 3 else (1, len(array) if array.ndim else 0)
    flat = array.reshape(sets * each, array.shape[2]) if array.ndim == 3 else array
    values = as_box_table(flat, name, device)
    return values, to_device(np.arange(sets + 1, dtype=np.int64) * each, device_of(values))


def _is_list_of_tables(items: list[Any] | tuple[Any, ...], num_clouds: int) -> bool:
    """Tell a list with an entry per cloud from one cloud's list of boxes."""
    if not items:
        return num_clouds == 0
    first = items[0]
    if is_array(first):
        return len(first.shape) > 1 or tuple(first.shape) == (0,)
    return isinstance(first, list | tuple) and (not first or np.ndim(first[0]) > 0)


def as_box_table(value: ArrayLike, name: str, device: str | None) -> Array:
    table = as_array(value, name, device)
    if table.dtype.kind not in "iuf" or table.dtype.itemsize > 8:
        raise TypeError(f"{name} must be float32, float64 or integers, got {table.dtype}")
    if table.shape == (0,):
        return table.reshape(0, _COLUMNS)
    if table.ndim != 2 or table.shape[1] != _COLUMNS:
        raise ValueError(
            f"{name} must have shape (M, 7): a position, three sizes and an angle for each box. "
            f"Got shape {table.shape}; leave out any scores, labels or velocities."
        )
    return table


def _unsound(name: str, boxes: Array, row_splits: Array, row: int, rule: str) -> ValueError:
    """`rule` is what the box breaks if it is finite and has no negative size."""
    box, cloud = boxes[row], int(np.searchsorted(row_splits, row, side="right")) - 1
    if not np.isfinite(box).all():
        rule = "be finite"
    elif (box[3:6] < 0).any():
        rule = "have sizes >= 0 in columns 3 to 5"
    return ValueError(
        f"{name} must {rule}, but cloud {cloud}, box {row - row_splits[cloud]} is {box.tolist()}"
    )
