"""NumPy calls that would leave all other threads idle for long, cut into spans."""

import numpy as np

from raggedpc._backends.numba.runtime.threads import for_spans
from raggedpc._basics.devices import Array


def take_square_roots(scores: Array) -> None:
    def take(start: int, stop: int) -> None:
        np.sqrt(scores[start:stop], out=scores[start:stop])

    for_spans(take, len(scores), len(scores) // 8)


def take_rows(array: Array, positions: Array) -> Array:
    out = np.empty((len(positions), *array.shape[1:]), array.dtype)

    def take(start: int, stop: int) -> None:
        out[start:stop] = array.take(positions[start:stop], axis=0)

    for_spans(take, len(positions), 2 * len(positions))
    return out
