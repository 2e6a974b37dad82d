"""How large a grid cell must be so that rounding never loses a neighbour.

A grid works on *folded* coordinates: in float64, each axis is reflected back and forth into
[-window, window]. Folding is exact and never moves two points apart, so neighbours stay in
adjacent cells, while cell numbers stay small whatever the cloud's extent. Distant points may come
to share a cell, which only adds candidates for the distance test to reject.
"""

from typing import Any

import numpy as np

from raggedpc._basics.devices import Array, namespace

# Covers the rounding of the distance test (a few parts in 2**24), and that of dividing a folded
# coordinate of up to 2**30 cells by the cell size. It is no short binary fraction, so that round
# coordinates do not all fold onto one cell.
_SLACK = 1.00001


def cell_sizes(radii: Array, dtype: np.dtype[Any]) -> Array:
    """For each radius, a float64 that no accepted pair's offset on any axis can reach.

    Squares that underflow count as zero, which sets the least size. Where the radius's square
    overflows, every pair passes the test, and the size is infinite: one cell holds everything.
    """
    xp = namespace(radii)
    limits = np.finfo(dtype)
    radii = radii.astype(np.float64)
    largest = float(np.sqrt(limits.max)) / _SLACK
    smallest = 2 * float(np.sqrt(limits.tiny))
    return xp.where(radii < largest, xp.clip(radii, smallest, largest) * _SLACK, np.inf)


def bits_per_axis(num_clouds: int) -> int:
    """The width of x, y and z in a packed, non-negative int64 key (cloud, x, y, z)."""
    return (63 - max(num_clouds - 1, 0).bit_length()) // 3


def window_in_cells(bits: int) -> int:
    """The folding window that leaves a spare cell at both ends of a `bits`-wide field."""
    return 2 ** (bits - 1) - 3
