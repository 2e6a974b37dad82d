"""What operations need to know of a `Boxes`: its rows and its convention."""

from typing import Any

from raggedpc._backends.protocol.boxes import CONVENTIONS
from raggedpc._basics.validation import as_choice
from raggedpc._types.moving import Movable
from raggedpc._types.ragged_array import RaggedArray


class _Unstated(str):
    __slots__ = ()


UNSTATED: str = _Unstated("center")
"""The default of `convention`. A `Boxes` overrules it, but not a "center" that the caller wrote."""


class BoxRows(Movable):
    _ragged: RaggedArray
    _convention: str


def unwrap_boxes(boxes: Any, convention: str) -> tuple[Any, str]:
    """Boxes in a plain layout, and the convention to read them by."""
    as_choice(convention, "convention", CONVENTIONS)
    if not isinstance(boxes, BoxRows):
        return boxes, str(convention)
    if not isinstance(convention, _Unstated) and convention != boxes._convention:
        raise ValueError(
            f"convention is {convention!r}, but the boxes are in {boxes._convention!r}. Leave "
            "convention out: a Boxes knows its own."
        )
    return boxes._ragged, boxes._convention
