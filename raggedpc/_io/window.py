"""The box that `bounds` asks for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from raggedpc._basics.devices import to_host


@dataclass(frozen=True)
class Window:
    """Two corners of two or three numbers. A point on a face is inside, as for `crop`."""

    low: tuple[float, ...]
    high: tuple[float, ...]

    def rows_inside(self, points: NDArray[Any]) -> NDArray[np.intp]:
        with np.errstate(over="ignore"):
            corners = np.array([self.low, self.high]).astype(points.dtype)
        inside = np.ones(len(points), np.bool_)
        for values, (low, high) in zip(points.T, corners.T, strict=False):
            inside &= (values >= low) & (values <= high)
        return np.flatnonzero(inside)

    def touches(self, low: NDArray[Any], high: NDArray[Any], *, margin: NDArray[Any]) -> bool:
        """Whether a point that is within `margin` of this box may be inside."""
        axes = zip(self.low, self.high, low - abs(margin), high + abs(margin), strict=False)
        return not any(end < first or last < start for start, end, first, last in axes)


def as_window(bounds: ArrayLike | Window | None) -> Window | None:
    if bounds is None or isinstance(bounds, Window):
        return bounds
    wanted = "bounds must be (low, high), two corners of (x, y) or of (x, y, z)"
    try:
        corners = np.array([to_host(corner) for corner in bounds])  # type: ignore[union-attr]
    except (TypeError, ValueError):
        corners = np.empty(0)
    if corners.shape not in ((2, 2), (2, 3)) or corners.dtype.kind not in "iuf":
        raise ValueError(f"{wanted}, got {bounds!r:.200}")
    low, high = corners.astype(np.float64).tolist()
    if not (corners[0] <= corners[1]).all():
        raise ValueError(f"{wanted}, with no NaN and low not above high, got {low} and {high}")
    return Window(tuple(low), tuple(high))
