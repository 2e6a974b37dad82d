"""Steps over the 3 x 3 neighbourhoods of a raster that exists only in patches.

A raster is (P, SIDE, SIDE) float64, by patch, y and x. NaN marks a cell without a value. `links`
is (P, 9) int64: the patches around each, itself included, by y and then x. Where there is none,
it names the last patch, which is all NaN and stays so.
"""

from collections.abc import Sequence
from typing import Protocol

from raggedpc._basics.devices import Array

# kernels/raster.cu repeats it. It decides which gaps count as terrain, so it fixes results.
SIDE = 16


class Raster(Protocol):
    def dilate(self, raster: Array, links: Array, diagonals: Sequence[bool]) -> Array:
        """Take one step for each of at least one `diagonals`.

        In a step, every cell that has a value takes the highest among itself, its four neighbours
        and, if the entry is true, the four diagonal ones.
        """

    def relax(self, raster: Array, links: Array, free: Array, rounds: int) -> Array:
        """In each of `rounds` >= 1, the `free` cells take the mean of their eight neighbours.

        `free` is a raster of bools. Neighbours without a value do not count, and with none the
        mean is NaN. They are added to zero by y and then x.
        """
