"""The corners of boxes, and moving boxes as a matrix moves their points."""

import math
from typing import NamedTuple

import numpy as np

from raggedpc._backends.protocol.boxes import CONVENTIONS
from raggedpc._basics.devices import Array, ArrayLike, namespace, on_own_device, to_device, to_host
from raggedpc._basics.validation import as_choice
from raggedpc._ops.box_frames import own_frames, require_sound_boxes
from raggedpc._ops.per_point import per_point
from raggedpc._ops.transform import apply_matrices, as_affine
from raggedpc._types.ragged_array import RaggedArray

# Along the heading, to its left and up.
_CORNERS = np.array([(a, b, up) for up in (-1, 1) for a, b in ((1, 1), (1, -1), (-1, -1), (-1, 1))])
# Products of float32 matrices, and calibrations of 7 digits, are this far from a turn.
_ROUNDING = 1e-5
# KITTI's cameras lean against its LiDAR by under one degree.
_CALIBRATION_TILT = math.radians(2)


class _Layout(NamedTuple):
    axes: Array
    """As rows, the two horizontal axes and up. Headings turn from the first to the second."""
    sizes: tuple[int, int, int]
    """The columns of the length, the width and the height."""
    drop: float
    """How many heights the position lies below the centre."""
    sense: int
    """The heading over the angle."""


_LAYOUTS = {
    "center": _Layout(np.eye(3), (3, 4, 5), 0.0, 1),
    "bottom": _Layout(np.eye(3), (3, 4, 5), 0.5, 1),
    "kitti_camera": _Layout(np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]]), (5, 4, 3), 0.5, -1),
}


@on_own_device
def corners(boxes: RaggedArray, convention: str) -> Array:
    frames, _, up_axis, _ = own_frames(boxes, convention)
    xp, frames = namespace(frames), frames[:, None]
    offsets = xp.asarray(_CORNERS) * frames[..., 3:6]
    along, left, cos, sin = offsets[..., 0], offsets[..., 1], frames[..., 6], frames[..., 7]
    result = xp.empty(offsets.shape, boxes.values.dtype)
    result[..., 0] = frames[..., 0] + (along * cos - left * sin)
    result[..., 3 - up_axis] = frames[..., 1] + (along * sin + left * cos)
    result[..., up_axis] = frames[..., 2] + offsets[..., 2] * (1 if up_axis == 2 else -1)
    return result


@on_own_device
def to_convention(boxes: RaggedArray, source: str, target: str) -> Array:
    old, new = _LAYOUTS[source], _LAYOUTS[as_choice(target, "name", CONVENTIONS)]
    if old.sense != new.sense:
        raise ValueError(
            f"boxes in {source!r} stand along another axis than boxes in {target!r}, so their "
            f"points must move too. Use boxes.transform(matrix, convention={target!r}) with the "
            "matrix that moves the points, such as a KITTI calibration or its inverse."
        )
    require_sound_boxes(boxes)
    if source == target:
        return boxes.values
    values = boxes.values.astype(np.float64)
    values[:, 2] += values[:, 5] * (old.drop - new.drop)
    return values.astype(boxes.values.dtype, copy=False)


@on_own_device
def transform(
    boxes: RaggedArray, velocity: Array | None, matrix: ArrayLike, source: str, target: str
) -> tuple[Array, Array | None]:
    """The moved boxes, and their velocities if they have any."""
    old, new = _LAYOUTS[source], _LAYOUTS[as_choice(target, "convention", CONVENTIONS)]
    require_sound_boxes(boxes)
    matrices, xp = as_affine(matrix, boxes), namespace(boxes.values)
    # On the host, so that every device gets the same bits of the angles.
    upright = new.axes @ to_host(matrices)[:, :3, :3] @ old.axes.T
    parts = _take_apart(upright, source, target)
    scale, turn, mirror = per_point(to_device(parts, boxes.device), boxes).T
    values = boxes.values.astype(np.float64)
    moved = xp.empty_like(values)
    with np.errstate(over="ignore", invalid="ignore"):
        _lift(values, old, old.drop)
        moved[:, :3] = apply_matrices(matrices[:, :3], values[:, :3], boxes, values.dtype)
        for old_column, new_column in zip(old.sizes, new.sizes, strict=True):
            moved[:, new_column] = values[:, old_column] * scale
        _lift(moved, new, -new.drop)
        angles = (values[:, 6] * (old.sense * mirror) + turn) * new.sense
        moved[:, 6] = angles - xp.rint(angles / math.tau) * math.tau
        moved = moved.astype(boxes.values.dtype, copy=False)
        require_sound_boxes(RaggedArray._trusted(moved, boxes.row_splits), "the moved boxes")
        if velocity is not None:
            velocity = _turn_velocity(velocity, boxes, matrices, upright)
    return moved, velocity


def _lift(values: Array, layout: _Layout, heights: float) -> None:
    axis = int(np.abs(layout.axes[2]).argmax())
    values[:, axis] += values[:, layout.sizes[2]] * (heights * layout.axes[2, axis])


def _take_apart(linear: Array, source: str, target: str) -> Array:
    """For each matrix between upright frames: its scale, its turn, and -1 if it mirrors, else 1."""
    with np.errstate(all="ignore"):
        products = linear.transpose(0, 2, 1) @ linear
        squares = np.trace(products, axis1=1, axis2=2) / 3
        distortions = np.abs(products / squares[:, None, None] - np.eye(3)).max(axis=(1, 2))
    tilts = np.arctan2(np.hypot(linear[:, 0, 2], linear[:, 1, 2]), np.abs(linear[:, 2, 2]))
    is_calibration = _LAYOUTS[source].sense != _LAYOUTS[target].sense
    is_similar = distortions <= _ROUNDING
    is_good = is_similar & (tilts <= (_CALIBRATION_TILT if is_calibration else _ROUNDING))
    if not is_good.all():
        at = int(is_good.argmin())
        name = "matrix" if len(linear) == 1 else f"matrix[{at}]"
        if not is_similar[at]:
            raise ValueError(
                f"{name} shears, flattens or scales the axes unequally, which a box cannot follow. "
                "Boxes take turns about the vertical, flips, uniform scales and shifts."
            )
        advice = (
            f"From {source!r} to {target!r}, a calibration may tilt it by up to 2 degrees. Do the "
            "boxes need the inverse matrix?"
            if is_calibration
            else "For a calibration between a LiDAR and a camera, name the result's convention=."
        )
        raise ValueError(
            f"{name} tilts the vertical by {math.degrees(tilts[at]):.3g} degrees, but boxes stay "
            f"upright. {advice}"
        )
    (aa, ab), (ba, bb) = linear[:, :2, :2].transpose(1, 2, 0)
    mirrors = np.where(aa * bb < ab * ba, -1.0, 1.0)
    turns = np.arctan2(ba - mirrors * ab, aa + mirrors * bb)
    return np.stack([np.sqrt(squares), turns, mirrors], axis=1)


def _turn_velocity(velocity: Array, boxes: RaggedArray, matrices: Array, upright: Array) -> Array:
    if velocity.dtype.kind != "f" or velocity.shape[1:] not in ((2,), (3,)):
        raise ValueError(
            'attributes["velocity"] must be floats of shape (M, 2) or (M, 3) to be turned, got '
            f"{velocity.dtype} of shape {velocity.shape}. Convert it, or give it another name."
        )
    if velocity.shape[1] == 3:
        return apply_matrices(matrices[:, :3, :3], velocity, boxes, velocity.dtype)
    level = namespace(velocity).zeros((len(velocity), 3), velocity.dtype)
    level[:, :2] = velocity
    turned = apply_matrices(to_device(upright, boxes.device), level, boxes, velocity.dtype)
    return turned[:, :2].copy()
