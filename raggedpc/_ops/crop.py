"""Which points lie in an axis-aligned box."""

import numpy as np

from raggedpc._basics.devices import (
    Array,
    ArrayLike,
    as_array,
    is_array,
    namespace,
    to_host,
)
from raggedpc._basics.masks import any_true
from raggedpc._basics.validation import as_triples
from raggedpc._ops.per_point import per_point
from raggedpc._types.ragged_array import RaggedArray
from raggedpc._types.sound_points import on_sound_points

_LARGEST = float(np.finfo(np.float64).max)


@on_sound_points
def crop_mask(points: RaggedArray, low: ArrayLike, high: ArrayLike) -> Array:
    xp = namespace(points.values)
    low, high = _as_corners(low, "low", points), _as_corners(high, "high", points)
    crossed = (low > high).reshape(-1)
    if any_true(crossed):
        cloud = int(xp.argmax(crossed)) // 3
        raise ValueError(
            f"low must not be above high on any axis, got {to_host(low[cloud]).tolist()} and "
            f"{to_host(high[cloud]).tolist()} for cloud {cloud}"
        )
    with np.errstate(over="ignore"):
        low, high = low.astype(points.values.dtype), high.astype(points.values.dtype)
    inside = xp.ones(len(points.values), np.bool_)
    for axis in range(3):
        values = points.values[:, axis]
        inside &= values >= per_point(low[:, axis], points)
        inside &= values <= per_point(high[:, axis], points)
    return inside


def _as_corners(value: ArrayLike, name: str, points: RaggedArray) -> Array:
    """As `as_triples`, but an infinity is allowed, and leaves its side open."""
    corners = as_array(value, name, points.device if is_array(value) else None)
    if corners.dtype.kind == "f":
        corners = namespace(corners).clip(corners.astype(np.float64), -_LARGEST, _LARGEST)
        value = corners if is_array(value) else corners.tolist()
    return as_triples(value, name, len(points), points.device)
