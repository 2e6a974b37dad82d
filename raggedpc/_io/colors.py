"""Colours of any depth, and the depth that a format's other readers expect."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike

from raggedpc._io.scan import Array, Scan, warn

EXACT = "raggedpc_colors"
"""The field that keeps `colors` as they were, beside their 8 bits for other programs."""


def is_rgb(colors: Array | None) -> bool:
    return colors is not None and colors.dtype.kind in "biuf" and colors.shape[1:] in ((3,), (4,))


def full_scale(colors: Array) -> int:
    """The value of white. The values decide, as many files keep 8 bits in a wider field."""
    highest = np.max(colors, initial=0, where=np.isfinite(colors))
    # Interpolation overshoots a little.
    if colors.dtype.kind in "bf" and highest < 2:
        return 1
    return 255 if highest < 256 else 65535


def at_depth(colors: Array, dtype: DTypeLike) -> Array:
    """Colours that span uint8 or uint16. What is out of range is clipped, and NaN is black."""
    white = full_scale(colors)
    fractions = np.nan_to_num(colors.astype(np.float64)).clip(0, white) / white
    return np.rint(fractions * (256 ** np.dtype(dtype).itemsize - 1)).astype(dtype)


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
