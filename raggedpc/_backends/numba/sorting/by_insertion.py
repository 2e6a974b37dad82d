"""The stable sort for short runs, and for keys that are nearly in place."""

import numpy as np

from raggedpc._backends.numba.runtime.compiling import helper
from raggedpc._basics.devices import Array

# Up to here, insertion is quicker than clearing and summing counters.
MAX_INSERTION = 24


@helper
def sort_by_insertion(keys: Array, values: Array) -> None:
    """Sort both in place. `values` may be `keys` itself."""
    for at in range(1, len(keys)):
        key, value, slot = keys[at], values[at], np.uint64(at)
        while slot and keys[slot - np.uint64(1)] > key:
            before = slot - np.uint64(1)
            keys[slot], values[slot] = keys[before], values[before]
            slot = before
        keys[slot], values[slot] = key, value
