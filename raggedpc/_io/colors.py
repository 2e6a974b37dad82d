"""Colours at the depth that a format's other readers expect."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from raggedpc._basics.color_depth import at_depth, full_scale, is_rgb
from raggedpc._io.scan import Scan, warn

EXACT = "raggedpc_colors"
"""The field that keeps `colors` as they were, beside their 8 bits for other programs."""


def with_8_bit_colors(scan: Scan, path: object, *, keep_exact: bool = True) -> Scan:
    """A scan whose `colors` are (N, 3) uint8, with any others beside them or a warning."""
    colors = scan.attributes.get("colors")
    if colors is None or not is_rgb(colors) or (colors.dtype, colors.shape[1]) == (np.uint8, 3):
        return scan
    shown = at_depth(colors[:, :3], np.uint8)
    attributes = {**scan.attributes, "colors": shown}
    if keep_exact:
        attributes[EXACT] = colors
        if not ((colors >= 0) & (colors <= full_scale(colors[:, :3])))[:, :3].all():
            warn(f"{path}: some colours are NaN or out of range; other programs see them clipped")
    elif not np.array_equal(shown, colors):
        warn(
            f"{path}: this format holds red, green and blue from 0 to 255, so the {colors.dtype} "
            "colours were converted; .ply and .parquet keep them as they are"
        )
    return replace(scan, attributes=attributes)
