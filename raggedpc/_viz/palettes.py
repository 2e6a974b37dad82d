"""Colours for categories."""

from typing import Any

import numpy as np

from raggedpc._basics.devices import Array
from raggedpc._basics.errors import require

LAS_CLASSES = {
    0: ("never classified", "#c9cdd3"),
    1: ("unclassified", "#9aa0a8"),
    2: ("ground", "#a8682a"),
    3: ("low vegetation", "#9ccc5a"),
    4: ("medium vegetation", "#4fa83d"),
    5: ("high vegetation", "#1b6b2d"),
    6: ("building", "#e2452b"),
    7: ("low noise", "#e619c8"),
    8: ("model key point", "#6b3e12"),
    9: ("water", "#2374e0"),
    10: ("rail", "#7a4fa3"),
    11: ("road surface", "#3f434a"),
    12: ("overlap", "#d8cf6a"),
    13: ("wire guard", "#f2a30f"),
    14: ("wire conductor", "#e6c400"),
    15: ("transmission tower", "#a31545"),
    16: ("wire connector", "#f27d52"),
    17: ("bridge deck", "#2aa7a1"),
    18: ("high noise", "#9419e6"),
    19: ("overhead structure", "#5a6fa8"),
    20: ("ignored ground", "#cfa579"),
    21: ("snow", "#9fd8ef"),
    22: ("temporal exclusion", "#e8a0b4"),
}
"""The classes of LAS 1.4, with 8 and 12 of its earlier versions."""

# tab20 with its strong colours first, and without its greys, since grey means "none".
_FIRST = (0, 2, 8, 4, 12, 10, 18, 16, 6, 1, 3, 9, 5, 7, 11, 13, 17, 19)
# Irrational steps in hue, saturation and value keep near numbers far apart in colour.
_STEPS = np.sqrt([5, 2, 3]) / [2, 1, 1] - [0.5, 1, 1]
_LOWEST, _HIGHEST = np.array([0, 0.45, 0.5]), np.array([1, 1, 0.95])


def distinct_colors(count: int) -> Array:
    """(count, 3) uint8, none grey. A longer palette starts with the shorter one."""
    matplotlib: Any = require("matplotlib", "viz")
    first = matplotlib.colormaps["tab20"](np.array(_FIRST), bytes=True)[:, :3]
    fractions = np.arange(2 * count)[:, None] * _STEPS % 1
    more = matplotlib.colors.hsv_to_rgb(_LOWEST + fractions * (_HIGHEST - _LOWEST))
    colors = np.concatenate([first, np.rint(more * 255).astype(np.uint8)])
    _, firsts = np.unique(colors @ np.array([1 << 16, 1 << 8, 1]), return_index=True)
    return np.resize(colors[np.sort(firsts)], (count, 3))
