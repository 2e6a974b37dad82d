"""Poisson-disk sampling on a GPU: parallel rounds while they pay, then the rest in order.

See ``kernels/poisson_sample.cu`` for why this gives exactly the greedy loop's points.
"""

from typing import Any

import numpy as np

from raggedpc._backends.cells import bits_per_axis, window_in_cells
from raggedpc._backends.cuda.launcher import REALS, Kernel
from raggedpc._backends.cuda.marks import Marks
from raggedpc._backends.cuda.per_cloud import per_cloud
from raggedpc._basics.devices import Array, namespace
from raggedpc._basics.row_splits import rows_of
from raggedpc._basics.waits import read_sizes, spare_words

# Each check waits for the GPU. With random priorities, this many rounds leave a short queue.
_ROUNDS_PER_CHECK = 6
# Up to this many points the launches are what takes the time, and half the rounds will do.
_SMALL_BATCH = 2**16
# Rounds go on while those between two checks leave at most this share of the undecided points.
_PAYING_SHARE = 0.75
# One block sorts and finishes this many points in about the time that more rounds would take.
MAX_QUEUE = 2048
_NUM_RUNS = 9  # as in grid.cuh

_draw_turns = Kernel("poisson_cells.cu", "draw_turns")
_cells_of_ranks = Kernel("poisson_cells.cu", "cells_of_ranks", REALS)
_place_points = Kernel("poisson_cells.cu", "place_points", REALS)
_link_cells = Kernel("poisson_cells.cu", "link_cells", REALS)
_elect_heads = Kernel("poisson_sample.cu", "elect_heads", REALS)
_strike_points = Kernel("poisson_sample.cu", "strike_points", REALS)
_finish_in_order = Kernel("poisson_sample.cu", "finish_in_order", REALS)


def kept_rows(
    points: Array,
    row_splits: Array,
    limits: Array,
    sizes: Array,
    priorities: Array | None,
    seed: int,
) -> Array:
    words = spare_words(points)
    num_cells, num_kept, backlog = words[:1], words[1:2], words[2:4].view(np.uint64)
    sampler = _Sampler(points, row_splits)
    sampler.link_cells(*sampler.sort(points, sizes, priorities, seed, num_cells), words, limits)
    before = len(points)
    rounds = _ROUNDS_PER_CHECK if before > _SMALL_BATCH else _ROUNDS_PER_CHECK // 2
    while True:
        sampler.run_rounds(rounds, backlog)
        kept = Marks(sampler.keep, num_kept)
        _, count, left, is_unfinished, *_ = read_sizes(words)
        if not is_unfinished:
            return kept.positions(count)
        words.fill(0)
        if left > _PAYING_SHARE * before:
            break
        sampler.queue_sizes.fill(0)
        before, rounds = left, _ROUNDS_PER_CHECK
    sampler.finish_long_queues(Marks(sampler.undecided, num_cells).positions(left))
    kept = Marks(sampler.keep, num_kept)
    return kept.positions(*read_sizes(num_kept))


class _Sampler:
    """The state between rounds. `keep` is in input order, all else by position, cell or cloud."""

    def __init__(self, points: Array, row_splits: Array) -> None:
        self.xp, self.dtype, self.total = namespace(points), points.dtype, len(points)
        self.row_splits, self.num_clouds = row_splits, len(row_splits) - 1
        self.bits = np.int32(bits_per_axis(self.num_clouds))
        self.packed = self.xp.empty((self.total, 4), self.dtype)
        self.ranks, self.previous = self._new(self.total, np.int32, 2)
        self.undecided, self.keep = self._new(self.total, np.bool_, 2)
        self.cell_ids = self.xp.empty(self.total + 1, np.int32)
        self.queue_sizes = self.xp.empty(self.num_clouds, np.int32)

    def sort(
        self, points: Array, sizes: Array, priorities: Array | None, seed: int, count: Array
    ) -> tuple[Array, Marks]:
        """Place the points. Returns their keys, and marks where cells start and the last ends."""
        xp, total = self.xp, self.total
        batch = (self.row_splits, self.num_clouds, total)
        if priorities is None:
            turns = xp.empty(total, np.uint64)
            _draw_turns(*batch, np.uint64(seed), turns, threads=total)
        else:
            turns = ~priorities
        by_rank = xp.argsort(turns, kind="stable")
        keys, sorted_keys = turns.view(np.int64), xp.empty(total, np.int64)
        window = np.float64(window_in_cells(int(self.bits)))
        _cells_of_ranks[self.dtype](
            *(points, *batch, by_rank, *per_cloud(sizes, points), self.bits, window, keys),
            threads=total,
        )
        starts_cell = xp.empty(total + 1, np.bool_)
        _place_points[self.dtype](
            *(points, total, by_rank, keys, xp.argsort(keys, kind="stable"), self.packed),
            *(sorted_keys, self.ranks, starts_cell, self.undecided, self.keep),
            threads=total + 1,
        )
        return sorted_keys, Marks(starts_cell, count)

    def link_cells(self, keys: Array, edges: Marks, words: Array, limits: Array) -> None:
        """This waits for the number of `edges`, which is the first of `words`."""
        self.cell_splits = edges.positions(read_sizes(words)[0], self.cell_ids)
        count = len(self.cell_splits) - 1
        table = self.xp.empty((3 * _NUM_RUNS, count), np.int32)
        cell_limits = self.xp.empty(count, self.dtype)
        self.heads, self.next_heads, self.winners, self.last_of_cell = self._new(count, np.int32, 4)
        _link_cells[self.dtype](
            *(keys, np.int32(self.total), self.cell_ids, self.cell_splits, np.int32(count)),
            *(self.bits, self.num_clouds, *per_cloud(limits, keys), table, cell_limits),
            *(self.heads, self.last_of_cell, self.queue_sizes),
            threads=max(_NUM_RUNS * count, self.num_clouds),
        )
        self.cells: tuple[Any, ...] = (self.packed, table, np.int32(count), cell_limits)

    def run_rounds(self, rounds: int, backlog: Array) -> None:
        """Then finish, unless a queue is too long. See `strike_points` for `backlog`."""
        queues = self.xp.empty(self.total, np.int64)
        for left in reversed(range(rounds)):
            _elect_heads[self.dtype](
                *(*self.cells, self.cell_splits, self.ranks, self.undecided),
                *(self.heads, self.next_heads, self.winners, self.keep),
                threads=len(self.heads),
            )
            _strike_points[self.dtype](
                *(*self.cells, self.cell_ids, np.int32(self.total), self.winners, self.undecided),
                *(self.next_heads, self.ranks, self.row_splits, self.num_clouds, MAX_QUEUE),
                *(self.queue_sizes, backlog, None if left else queues),
                threads=self.total,
            )
            self.heads, self.next_heads = self.next_heads, self.heads
        self._finish(backlog, queues, self.row_splits)

    def finish_long_queues(self, positions: Array) -> None:
        """`positions` are the undecided ones, ascending."""
        cloud_and_rank = rows_of(self.row_splits, positions) * self.total + self.ranks[positions]
        queues = positions[self.xp.argsort(cloud_and_rank, kind="stable")]
        self._finish(None, queues, self.xp.searchsorted(positions, self.row_splits))

    def _finish(self, backlog: Array | None, queues: Array, queue_starts: Array) -> None:
        _finish_in_order[self.dtype](
            *(*self.cells, self.cell_ids, backlog, queues, queue_starts, self.queue_sizes),
            *(self.last_of_cell, self.previous, self.keep),
            blocks=self.num_clouds,
        )

    def _new(self, size: int, dtype: type, count: int) -> list[Array]:
        return [self.xp.empty(size, dtype) for _ in range(count)]
