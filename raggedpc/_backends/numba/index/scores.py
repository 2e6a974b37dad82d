"""The left-hand side of the distance test, for scalars and vectors alike."""

from typing import Any

from raggedpc._backends.numba.runtime.compiling import helper
from raggedpc._backends.numba.simd import maximum

# Positions in `protocol.pairs.METRICS`.
L2, L1, LINF = range(3)


@helper
def score(metric: int, dx: Any, dy: Any, dz: Any) -> Any:
    """Never falls as an offset grows, even as rounded: a box's corners bound its points exactly."""
    if metric == L2:
        return (dx * dx + dy * dy) + dz * dz
    if metric == L1:
        return (abs(dx) + abs(dy)) + abs(dz)
    return maximum(maximum(abs(dx), abs(dy)), abs(dz))
