"""Whether clouds share a frame, and where each stands in a 3D view, which draws in float32."""

import math
from typing import NamedTuple

import numpy as np

from raggedpc._basics.devices import Array
from raggedpc._basics.validation import as_choice
from raggedpc._types.summaries import extremes
from raggedpc._viz.scene import Panel, Scene

LAYOUTS = ("auto", "together", "apart")
# Clouds share a frame if their footprints add up to between these parts of their joint one.
_TILED_COVER = (0.01, 1.25)
_SPACING = 1.1
# Coordinates this many times a scene's size are moved, before float32 visibly rounds them.
_FAR = 10


class Placement(NamedTuple):
    origins: Array  # (panels, 3): what to subtract from each panel's coordinates
    content: Array  # (n, 3): all that is drawn, after that; never empty
    note: str


def share_a_frame(scene: Scene, layout: str) -> bool:
    if as_choice(layout, "layout", LAYOUTS) != "auto":
        return layout == "together"
    boxes = [extremes(content) for content in map(Panel.everything, scene.panels) if len(content)]
    return len(boxes) > 1 and _tiled(np.array(boxes), scene)


def place(scene: Scene, layout: str) -> Placement:
    is_shared = share_a_frame(scene, layout)
    origins = np.zeros((len(scene.panels), 3))
    contents = {at: panel.everything() for at, panel in enumerate(scene.panels)}
    filled = [at for at, content in contents.items() if len(content)]
    if not filled:
        return Placement(origins, np.zeros((1, 3)), "")
    boxes = np.array([extremes(contents[at]) for at in filled])
    if len(filled) > 1 and not is_shared:
        middles = np.array([np.median(contents[at], axis=0) for at in filled])
        origins[filled] = _side_by_side(boxes, middles, scene)
        note = "The clouds are moved to stand side by side."
    else:
        origins[:] = origin = _round_origin(_joint(boxes))
        shown = ", ".join(f"{value:.15g}" for value in origin)
        note = f"Coordinates are relative to ({shown})." if origin.any() else ""
    return Placement(origins, np.concatenate([contents[at] - origins[at] for at in filled]), note)


def _joint(boxes: Array) -> Array:
    return np.stack([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)])


def _tiled(boxes: Array, scene: Scene) -> bool:
    ground = boxes[..., [scene.frame.right.axis, scene.frame.ahead.axis]]
    covered, joint = (
        np.ptp(ground, axis=1).prod(axis=1).sum(),
        np.ptp(_joint(ground), axis=0).prod(),
    )
    return bool(_TILED_COVER[0] * joint < covered <= _TILED_COVER[1] * joint)


def _side_by_side(boxes: Array, middles: Array, scene: Scene) -> Array:
    right, ahead, up = (direction.vector for direction in scene.frame)
    sizes = np.ptp(boxes, axis=1).max(axis=0)
    cell = _SPACING * np.maximum(sizes, sizes.max() / 4 or 1)
    rows, columns = np.divmod(np.arange(len(boxes)), math.ceil(math.sqrt(len(boxes))))
    places = (columns[:, None] * right - rows[:, None] * ahead) * cell
    # A scan's median height is near its ground, while its lowest point is often a reflection.
    return np.where(up, middles, boxes.mean(axis=1)) - places


def _round_origin(bounds: Array) -> Array:
    center, size = bounds.mean(axis=0), np.ptp(bounds, axis=0).max() or 1.0
    if np.abs(center).max() <= _FAR * size:
        return np.zeros(3)
    return np.round(center, -math.floor(math.log10(size))) + 0.0  # adding zero turns -0 into 0
