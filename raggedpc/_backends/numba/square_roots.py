"""Turning L2 scores into distances, on all threads."""

import numpy as np

from raggedpc._backends.numba.runtime.threads import for_spans
from raggedpc._basics.devices import Array


def take_square_roots(scores: Array) -> None:
    def take(start: int, stop: int) -> None:
        np.sqrt(scores[start:stop], out=scores[start:stop])

    for_spans(take, len(scores), len(scores) // 8)
