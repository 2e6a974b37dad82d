"""Which way is up, and what each still view looks at."""

from typing import NamedTuple

import numpy as np

from raggedpc._basics.devices import Array
from raggedpc._basics.validation import as_choice


class Direction(NamedTuple):
    axis: int
    sign: int

    @property
    def name(self) -> str:
        return "xyz"[self.axis]

    @property
    def vector(self) -> Array:
        return self.sign * np.eye(3)[self.axis]

    def reversed(self) -> "Direction":
        return Direction(self.axis, -self.sign)


class Frame(NamedTuple):
    """Right-handed, so that no picture is a mirror image."""

    right: Direction
    ahead: Direction
    up: Direction

    def seen_from(self, view: str) -> tuple[Direction, Direction, Direction]:
        """The directions to the picture's right, to its top, and towards the viewer."""
        views = {
            "top": (self.right, self.ahead, self.up),
            "side": (self.right, self.up, self.ahead.reversed()),
            "front": (self.ahead, self.up, self.right),
        }
        return views[as_choice(view, "view", tuple(views))]


_X, _Y, _Z = (Direction(axis, 1) for axis in range(3))
FRAMES = {
    "x": Frame(_Y, _Z, _X),
    "y": Frame(_X, _Z.reversed(), _Y),
    "z": Frame(_X, _Y, _Z),
    "-x": Frame(_Z, _Y, _X.reversed()),
    "-y": Frame(_X, _Z, _Y.reversed()),
    "-z": Frame(_X, _Y.reversed(), _Z.reversed()),
}


def as_frame(up: str | None, convention: str) -> Frame:
    if up is None:
        up = "-y" if convention == "kitti_camera" else "z"
    return FRAMES[as_choice(up, "up", tuple(FRAMES))]
