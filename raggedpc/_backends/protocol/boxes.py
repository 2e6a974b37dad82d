"""Which points lie in which oriented boxes.

With `(a, b, up)` a point's offset from a box's centre, the point is inside when `|a*c + b*s|`,
`|b*c - a*s|` and `|up|` are each at most their half size, in the points' dtype and with no fused
multiply-add.

Every back end searches a tree of axis-aligned bounds. Rounding never reverses an order, so over a
node each of the three *computed* values is least and greatest at corners of its bounds. The same
arithmetic on those corners therefore shows that all of a node's points fail, or that all pass,
and no tolerance is needed. A corner that overflows to NaN shows neither.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np

from raggedpc._backends.protocol.pairs import Pairs
from raggedpc._basics.devices import Array

CONVENTIONS = ("center", "bottom", "kitti_camera")


class Boxes(NamedTuple):
    frames: Array
    """(M, 8), finite, in the points' dtype: the centre (a, b, up), three half sizes, c and s."""
    row_splits: Array
    """(B + 1,): the boxes of cloud b see only the points of cloud b."""
    up_axis: int
    """The points' column for `up`, 1 or 2. Column 0 is `a`, and the remaining one is `b`."""
    largest_cloud: int = 0
    """On a GPU, the size of the largest cloud that has a box."""


class BoxSearch(Protocol):
    def frame_boxes(
        self,
        values: Array,
        box_splits: Array,
        row_splits: Array,
        convention: str,
        margin: Array,
        dtype: np.dtype[Any],
    ) -> tuple[Array, int] | None:
        """`Boxes.frames` and `Boxes.largest_cloud` of (M, 7) floats, or None if a box is unsound.

        `margin` is three float64 on the host. On a GPU, the only wait of a pooling of few boxes.
        """

    def points_in_boxes(self, points: Array, row_splits: Array, boxes: Boxes) -> Pairs:
        """For N, M >= 1, each box's points as ascending int64, from `allocate_members`."""

    def first_points(
        self, points: Array, row_splits: Array, boxes: Boxes, num_samples: int
    ) -> tuple[Array, Array]:
        """For N, M, S >= 1, the int64 slots (M, S) and the true counts (M,).

        With n points in a box, slot k holds its (k mod n)-th lowest index, or -1 if n is 0. Memory
        does not follow the counts.
        """

    def gather_slots(self, tables: list[Array], slots: Array, counts: Array) -> list[Array]:
        """Each `table[slots]` as (M, S, W), with zeros for empty boxes.

        A table is (N, W >= 1) unsigned words. The slots and counts are those of `first_points`.
        """


class FusedBoxSearch(BoxSearch, Protocol):
    def move_into_frames(self, pooled: Array, boxes: Boxes, counts: Array) -> None:
        """Overwrite the (M, S, 3) points of boxes that hold any with the test's three values."""
