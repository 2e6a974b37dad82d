"""Colours of any depth, on the host."""

import numpy as np
from numpy.typing import DTypeLike

from raggedpc._basics.devices import Array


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
