"""Finding the runs of a sequence without a wait for the GPU."""

import numpy as np

from raggedpc._basics.devices import Array, namespace


def run_starts(starts_run: Array) -> Array:
    """For each entry, the last one up to it where the bool `starts_run` is set, as int32."""
    xp = namespace(starts_run)
    runs = xp.cumsum(starts_run, dtype=np.int32)
    return xp.searchsorted(runs, runs).astype(np.int32)
