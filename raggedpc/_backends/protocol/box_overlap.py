"""The IoU of upright boxes, and the two searches that rest on it. Frames are float64.

The twin's `box_iou.py` defines the IoU operation for operation. Of two boxes, the one whose frame
is less, column by column, gives the axes, so the order of a pair does not matter. The other's
outline is clamped into it and integrated. That needs no list of crossings and no test of which
side a corner lies on, so edges that nearly coincide are no special case.

Back ends propose pairs by a tree of axis-aligned bounds, which `PADDING` makes safe.
"""

from typing import NamedTuple, Protocol

from raggedpc._backends.protocol.boxes import Boxes
from raggedpc._backends.protocol.pairs import Pairs
from raggedpc._basics.devices import Array

# A relative sine or cosine this small is the rounding of parallel sides.
ALIGNED = 2.0**-50
# Boxes only touch if, on one of their axes, their centres are this share of their reach apart.
TOUCHING = 1 - 2.0**-40
# Of a box's half length plus half width: far more than rounding can bring two boxes nearer.
PADDING = 2.0**-30


class Suppression(NamedTuple):
    scores: Array
    """(M,) float32 or float64. -0.0 ties with 0.0."""
    labels: Array | None
    """(M,) int64."""
    threshold: float
    """From 0 to 1."""
    max_keep: int
    """For each cloud, from 0 to M."""


class BoxOverlap(Protocol):
    """Every set has at least one box. Without `in_3d`, each box has `up` 0 and half height 1."""

    def fill_ious(
        self, boxes: Boxes, others: Boxes, in_3d: bool, row_splits: Array, ious: Array
    ) -> None:
        """Row i of `ious` gets the IoU of box i with each of the `others` of its cloud."""

    def overlapping(self, boxes: Boxes, others: Boxes, in_3d: bool, min_iou: float) -> Pairs:
        """For each box, the int64 `others` above `min_iou` >= 0 with their IoU, in any order."""

    def suppress(self, boxes: Boxes, in_3d: bool, rule: Suppression) -> tuple[Array, Array] | None:
        """The boxes that greedy NMS keeps, best first, and their splits. None if a score is NaN."""
