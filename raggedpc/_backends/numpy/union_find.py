"""Disjoint sets, many at a step. A set's *root* is its lowest member, and its own parent."""

import numpy as np

from raggedpc._basics.devices import Array


def find(parents: Array, members: Array) -> Array:
    """The roots of `members`, which become their parents."""
    while True:
        above = parents[members]
        roots = parents[above]
        if np.array_equal(above, roots):
            return roots
        parents[members] = roots


def unite(parents: Array, first: Array, second: Array) -> None:
    while len(first):
        first, second = find(parents, first), find(parents, second)
        apart = first != second
        first, second = np.minimum(first, second)[apart], np.maximum(first, second)[apart]
        np.minimum.at(parents, second, first)  # a root that is offered several waits for the rest
