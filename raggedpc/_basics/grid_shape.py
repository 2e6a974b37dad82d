"""The check of a dense grid's shape."""

from typing import Any

import numpy as np

from raggedpc._basics.validation import as_integer


def as_grid_shape(shape: Any) -> tuple[int, int, int]:
    if not (len(shape) == 3 if isinstance(shape, list | tuple) else np.shape(shape) == (3,)):
        raise ValueError(f"shape must be the three numbers of voxels (X, Y, Z), got {shape!r}")
    x, y, z = (as_integer(size, "each entry of shape", minimum=1) for size in shape)
    return x, y, z
