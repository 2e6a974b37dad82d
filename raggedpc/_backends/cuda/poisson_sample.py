"""Poisson-disk sampling on a GPU: parallel rounds while they pay, then the rest in order.

See ``kernels/poisson_sample.cu`` for why this gives exactly the greedy loop's points.
"""

from typing import Any

import numpy as np

from raggedpc._backends.cells import bits_per_axis
from raggedpc._backends.cuda.grid import rank_and_sort_by_cell
from raggedpc._backends.cuda.launcher import REALS, Kernel
from raggedpc._basics.devices import Array, namespace, on_own_device
from raggedpc._basics.row_splits import rows_of

# Each check waits for the GPU. Random priorities decide most points in this many rounds.
_ROUNDS_PER_CHECK = 6
# Rounds go on while those between two checks leave at most this share of the undecided points.
_PAYING_SHARE = 0.75
# One block finishes this many points in about the time that it takes to launch more rounds.
_FEW_POINTS = 2048
# As in poisson_sample.cu and grid.cuh.
_NONE = 2**31 - 1
_NUM_RUNS = 9

_link_cells = Kernel("poisson_sample.cu", "link_cells")
_elect_heads = Kernel("poisson_sample.cu", "elect_heads", REALS)
_strike_points = Kernel("poisson_sample.cu", "strike_points", REALS)
_finish_in_order = Kernel("poisson_sample.cu", "finish_in_order", REALS)


@on_own_device
def keep_mask(
    points: Array, row_splits: Array, limits: Array, sizes: Array, priorities: Array
) -> Array:
    sampler = _Sampler(points, row_splits, limits, sizes, priorities)
    before = len(points)
    while True:
        for _ in range(_ROUNDS_PER_CHECK):
            sampler.run_round()
        left = int(sampler.undecided.sum())
        if left <= _FEW_POINTS or left > _PAYING_SHARE * before:
            break
        before = left
    if left:
        sampler.finish_in_order()
    return sampler.keep


class _Sampler:
    """The state between rounds. `keep` is in input order, all else by sorted position or cell."""

    def __init__(
        self, points: Array, row_splits: Array, limits: Array, sizes: Array, priorities: Array
    ) -> None:
        xp = namespace(points)
        (keys, packed), ranks = rank_and_sort_by_cell(points, row_splits, sizes, ~priorities)
        self.ranks = ranks.astype(np.int32)
        self.row_splits, self.limits = row_splits, limits

        is_edge = xp.ones(len(points) + 1, np.bool_)
        is_edge[1:-1] = keys[1:] != keys[:-1]
        self.cell_splits = xp.flatnonzero(is_edge).astype(np.int32)
        self.cell_ids = xp.cumsum(is_edge[:-1], dtype=np.int32) - np.int32(1)
        self.heads = self.cell_splits[:-1].copy()
        num_cells = len(self.heads)

        bits = bits_per_axis(len(sizes))
        cell_keys = keys[self.heads]
        self.cell_limits = limits[cell_keys >> 3 * bits]
        table = xp.empty((3 * _NUM_RUNS, num_cells), np.int32)
        _link_cells(
            cell_keys, np.int32(num_cells), np.int32(bits), table, threads=_NUM_RUNS * num_cells
        )
        self.cells: tuple[Any, ...] = (packed, table, np.int32(num_cells))

        self.next_heads = xp.empty(num_cells, np.int32)
        self.winners = xp.empty(num_cells, np.int32)
        self.undecided = xp.ones(len(points), np.bool_)
        self.keep = xp.zeros(len(points), np.bool_)

    def run_round(self) -> None:
        _elect_heads[self.limits.dtype](
            *self.cells,
            self.cell_limits,
            self.cell_splits,
            self.ranks,
            self.undecided,
            self.heads,
            self.next_heads,
            self.winners,
            self.keep,
            threads=len(self.heads),
        )
        _strike_points[self.limits.dtype](
            *self.cells,
            self.cell_limits,
            self.cell_ids,
            np.int32(len(self.keep)),
            self.winners,
            self.undecided,
            self.next_heads,
            threads=len(self.keep),
        )
        self.heads, self.next_heads = self.next_heads, self.heads

    def finish_in_order(self) -> None:
        xp = namespace(self.keep)
        positions = xp.flatnonzero(self.undecided)
        cloud_and_rank = (
            rows_of(self.row_splits, positions) * len(self.keep) + self.ranks[positions]
        )
        _finish_in_order[self.limits.dtype](
            *self.cells,
            self.limits,
            self.cell_ids,
            positions[xp.argsort(cloud_and_rank, kind="stable")],
            xp.searchsorted(positions, self.row_splits),
            xp.full(len(self.heads), _NONE, np.int32),
            xp.empty(len(self.keep), np.int32),
            self.keep,
            blocks=len(self.limits),
        )
