"""One L2 radius around every point of a batch."""

from typing import NamedTuple

import numpy as np


class Ball(NamedTuple):
    radius: float
    limit: np.floating
    """The highest accepted score, as `pairs` defines it, in the points' dtype. May be infinite."""
