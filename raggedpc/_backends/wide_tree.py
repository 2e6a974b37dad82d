"""A k-d tree over points of any width, in array code that never waits for a GPU.

As in the back ends' own trees, a node is an aligned run of positions and clouds keep their ranges.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from raggedpc._basics.devices import Array, namespace
from raggedpc._basics.row_splits import spread

# Every two columns double the size of cloud from which a walk beats a scan.
SCANNED_BASE = 1024
_RANK_BITS = 32


class Level(NamedTuple):
    boxes: Array
    """(2 D, nodes): the low corner, then the high one."""
    lowest_indices: Array
    """(1, nodes)."""


def most_scanned(width: int) -> int:
    """The largest cloud that is better searched without a tree."""
    return SCANNED_BASE << min(width // 2, 32)


def in_tree_order(points: Array, row_splits: Array, leaf_size: int) -> tuple[Array, Array]:
    """The (D, N) coordinates and int32 indices, after halving each node across its longest side."""
    xp, total = namespace(points), len(points)
    columns, positions = xp.ascontiguousarray(points.T), xp.arange(total)
    by_rank = xp.stack([xp.argsort(column) for column in columns])
    ranks = xp.empty_like(by_rank)
    for axis in range(len(columns)):
        ranks[axis][by_rank[axis]] = positions
    cloud_starts, order = spread(row_splits[:-1], row_splits, total), positions
    for level in range(((total - 1) // leaf_size).bit_length(), 0, -1):
        span = leaf_size << level
        nodes = columns.take(in_runs(order[None], span)[0], axis=1)
        with np.errstate(over="ignore"):
            axes = (nodes.max(axis=2) - nodes.min(axis=2)).argmax(axis=0)
        offsets = axes.take(positions // span) * total
        keys = xp.maximum(positions & -span, cloud_starts) << _RANK_BITS
        keys |= ranks.take(offsets + order)
        order = by_rank.take(offsets + (xp.sort(keys) & (1 << _RANK_BITS) - 1))
    return columns.take(order, axis=1), order.astype(np.int32)


def levels(columns: Array, indices: Array, leaf_size: int, fanout: int) -> Iterator[Level]:
    """From the leaves up, without end."""
    lows, highs, lowest, span = columns, columns, indices[None], leaf_size
    while True:
        lows, highs = in_runs(lows, span).min(axis=2), in_runs(highs, span).max(axis=2)
        lowest, span = in_runs(lowest, span).min(axis=2), fanout
        yield Level(namespace(lows).concatenate([lows, highs]), lowest)


def in_runs(rows: Array, span: int) -> Array:
    """(R, n) as (R, runs, span), with the last run filled by repeating its last entry."""
    xp, size = namespace(rows), rows.shape[1]
    return rows.take(xp.minimum(xp.arange(size + -size % span), size - 1).reshape(-1, span), axis=1)
