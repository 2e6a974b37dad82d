"""A sine and cosine that have the same bits on every machine and device.

Libraries' sines differ in the last bit, which would move points across a box's face. This one
uses only operations whose result IEEE 754 fixes, each in an array call of its own, so that nothing
is fused. ``kernels/box_frames.cu`` and the Numba back end's `framing` repeat them.
"""

import math

import numpy as np

from raggedpc._basics.devices import Array, namespace

# Pi / 2 as a sum. The first two parts have 30 bits, so their products with a whole number of
# quarter turns below 2**23 are exact.
QUARTER_TURN = (1.5707963276654482, -8.705515692000731e-10, -3.50343439808993e-19)
# Larger angles are wrapped first, at an error below half the spacing of floats of their size.
MANY_TURNS = 2**20 * math.tau
# Of Taylor's series after its first term. On [-pi / 4, pi / 4] the next one is below 2**-58.
_TERMS = 8
SERIES = tuple(
    ((-1) ** k / math.factorial(2 * k), (-1) ** k / math.factorial(2 * k + 1))
    for k in range(_TERMS, 0, -1)
)


def cos_and_sin(angles: Array) -> tuple[Array, Array]:
    """For finite float64 angles in radians, on the current device. Exact at zero."""
    xp = namespace(angles)
    rest = xp.fmod(angles, MANY_TURNS)
    quarters = xp.rint(rest * (2 / math.pi))
    for part in QUARTER_TURN:
        rest -= quarters * part
    square = rest * rest
    cos, sin = 1.0 + _series(square, 0), rest + rest * _series(square, 1)

    quadrants = quarters.astype(np.int64)
    odd = (quadrants & 1) == 1
    signs = 1 - (quadrants & 2)
    return xp.where(odd, -sin, cos) * signs, xp.where(odd, cos, sin) * signs


def _series(square: Array, shift: int) -> Array:
    """The sum of (-square)**k / (2k + shift)! from k = 1, by Horner's rule."""
    total: Array = 0.0
    for terms in SERIES:
        total = (total + terms[shift]) * square
    return total
