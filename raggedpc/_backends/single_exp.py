"""The exponential of float32 numbers up to 0, as arithmetic that a compiler can vectorise.

Numba compiles it for single numbers and the twin runs it on arrays, with equal bits. NumPy's own
would take half the time of a softmax, and differs between CPUs.
"""

import math
from typing import Any

import numpy as np

_LOWEST = np.float32(-88)  # Its power of two has the exponent field 0, so it gives 0.
_LOG2_E = np.float32(1 / math.log(2))
_ROUNDER = np.float32(1.5 * 2**23)  # Adding it leaves the nearest integer in the lowest bits.
_LN2_HIGH = np.float32(355 / 512)  # short, so that its multiples are exact
_LN2_LOW = np.float32(math.log(2) - 355 / 512)
_TAYLOR = tuple(np.float32(1 / math.factorial(power)) for power in range(7, -1, -1))


def single_exp(x: Any) -> Any:
    """Within two units in the last place, down to the least normal number. NaN stays NaN."""
    x = np.maximum(x, _LOWEST)
    rounded = x * _LOG2_E + _ROUNDER
    twos = rounded - _ROUNDER
    rest = (x - twos * _LN2_HIGH) - twos * _LN2_LOW
    series = _TAYLOR[0]
    for term in range(1, len(_TAYLOR)):
        series = series * rest + _TAYLOR[term]
    return series * np.int32((np.float32(rounded).view(np.int32) + 127) << 23).view(np.float32)
