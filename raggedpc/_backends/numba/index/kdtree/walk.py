"""The two orders in which a query can walk the tree. Each makes a walk from a collector's helpers.

The helpers are inlined, so a walk is as fast as one that is written out. They are bound here, and
are no arguments, since Numba cannot cache a kernel that passes a function around.
"""

from typing import Any, NamedTuple

import numpy as np

from raggedpc._backends.numba import simd
from raggedpc._backends.numba.index.kdtree.tree import (
    LEAF_SIZE,
    Query,
    Tree,
    children_of,
    root,
)
from raggedpc._backends.numba.runtime.compiling import helper
from raggedpc._backends.numba.runtime.interrupts import allow_interrupt
from raggedpc._backends.numba.simd import LANES, STORE_ROOM, append_to_row
from raggedpc._basics.devices import Array

MAX_LEVELS = 10  # enough for 2**31 positions


class Path(NamedTuple):
    """For each level of a walk, the children that it has yet to visit."""

    pending: Array
    """Their `bits`."""
    nearest: Array
    """(levels, LANES): their `nearest_scores`, if the collector keeps them."""


def new_path(dtype: np.dtype[Any]) -> Path:
    return Path(np.empty(MAX_LEVELS, np.int64), np.empty((MAX_LEVELS, LANES), dtype))


def depth_first(admit: Any, choose: Any, offer: Any) -> Any:
    """A walk for a collector whose bound tightens, or that may stop early.

    - `admit(tree, query, collector, path, level, parent)` sets `path.pending[level]`.
    - `choose(tree, collector, path, level, parent)` takes a lane from there, or gives -1.
    - `offer(tree, query, collector, leaf)` takes a leaf's points.

    `admit` and `offer` return how many points they have counted. The walk returns their sum, and
    stops at `enough`.
    """

    @helper
    def walk(tree: Tree, query: Query, collector: Any, enough: int, path: Path) -> int:
        top, parent = root(query)
        level, count, descended = top, 0, True
        while level <= top and count < enough:
            if descended:
                count += admit(tree, query, collector, path, level, parent)
            lane = choose(tree, collector, path, level, parent)
            descended = lane >= 0 and level > 0
            if lane < 0:
                level, parent = level + 1, parent // LANES
            elif descended:
                level, parent = level - 1, parent * LANES + lane
            else:
                count += offer(tree, query, collector, parent * LANES + lane)
                allow_interrupt(LEAF_SIZE)
        return min(count, enough)

    return walk


def new_queue(size: int) -> tuple[Array, Array]:
    """The `nodes` and `level_ends` for a breadth-first walk that lists up to `size` nodes."""
    return np.empty((1, size + STORE_ROOM), np.int32), np.empty(MAX_LEVELS + 1, np.int64)


def breadth_first(wants: Any) -> Any:
    """A walk for a collector whose bound is fixed. No branch waits for the node before.

    `wants(tree, query, collector, group)` gives a mask of the group's nodes. The walk lists those
    of each level as `nodes[0, level_ends[level + 1] : level_ends[level]]`, or returns False if they
    may not fit.
    """

    @helper
    def walk(tree: Tree, query: Query, collector: Any, nodes: Array, level_ends: Array) -> bool:
        top, nodes[0, 0] = root(query)
        first, end = 0, 1
        for level in range(top, -1, -1):
            last = level_ends[level + 1] = end
            groups = tree.level_starts[level]
            for at in range(np.uint64(first), np.uint64(last)):
                if end + STORE_ROOM > nodes.shape[1]:
                    return False
                parent = nodes[0, at]
                children, is_own = children_of(query, level, parent)
                is_wanted = is_own & wants(tree, query, collector, groups + parent)
                end = append_to_row(nodes, (0, end), children, simd.bits(is_wanted))
            first = last
        level_ends[0] = end
        return True

    return walk
