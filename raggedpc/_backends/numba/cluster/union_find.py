"""Disjoint sets. A set's *root* is its lowest member, and its own parent."""

import numpy as np

from raggedpc._backends.numba.runtime.compiling import helper
from raggedpc._basics.devices import Array


@helper
def find(parents: Array, member: int) -> int:
    """The root of `member`. On the way, every second member skips its parent."""
    at = np.uint32(member)
    while np.uint32(parents[at]) != at:
        parents[at] = parents[np.uint32(parents[at])]
        at = np.uint32(parents[at])
    return int(np.int64(at))


@helper
def unite(parents: Array, root: int, member: int) -> int:
    """Join the sets of `root` and `member`, and return their root."""
    other = find(parents, member)
    parents[max(root, other)] = min(root, other)
    return min(root, other)
