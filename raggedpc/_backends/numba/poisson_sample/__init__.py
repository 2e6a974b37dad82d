"""Poisson-disk sampling, with the tiles of a large cloud run apart.

A point near a tile's face is *in doubt*, since a point beyond may strike it, and it passes that
doubt to its neighbours instead of striking them. Every other decision is final. No kept point is
near the few left in doubt, so they are then sampled alone, in tiles with other faces.
"""

import functools
from collections.abc import Callable

import numpy as np

from raggedpc._backends.numba.index import parts
from raggedpc._backends.numba.index.positions import positions_of
from raggedpc._backends.numba.index.tiles import STEPS_PER_POINT, Cuts, everywhere
from raggedpc._backends.numba.poisson_sample.greedy import IN_DOUBT, KEPT, Task, decide
from raggedpc._backends.numba.runtime.threads import for_each, threads_for
from raggedpc._basics.devices import Array
from raggedpc._basics.priorities import first_state

# Larger tiles miss the cache, and smaller ones leave more in doubt.
_LARGEST_TILE = 1 << 17
_SAMPLES_PER_TILE = 128


def kept_rows(
    points: Array,
    row_splits: Array,
    limits: Array,
    sizes: Array,
    priorities: Array | None,
    seed: int,
) -> Array:
    fates = np.zeros(len(points), np.uint8)
    given = np.empty(0, np.uint64) if priorities is None else priorities
    task = Task(points, row_splits, limits, sizes, given, first_state(seed), fates)
    rows: Array = None
    count = len(points)
    # For a single sweep, cutting costs as much as more threads would save.
    cut = count > _LARGEST_TILE or threads_for(count // 2) > 1
    while _run_round(task, rows, cut) and len(rows := positions_of(fates, IN_DOUBT)):
        count, cut = len(rows), 2 * len(rows) < count
    return positions_of(fates, KEPT)


def _run_round(task: Task, rows: Array | None, cut: bool) -> bool:
    """Decide these rows, or all. True if a cloud was cut, so that some may be left in doubt."""
    splits = task.row_splits if rows is None else rows.searchsorted(task.row_splits)
    total = int(splits[-1])
    threads = threads_for(STEPS_PER_POINT * total // 2)
    # Given priorities can pass doubt through a whole tile, so with them only threads earn a cut.
    size = parts.share_size(total, threads, total if len(task.priorities) else _LARGEST_TILE)

    def points_at(positions: Array) -> Array:
        return task.points.take(positions if rows is None else rows.take(positions), axis=0)

    def label(cuts: Cuts, start: int, stop: int, out: Array) -> None:
        own = task.points[start:stop] if rows is None else task.points.take(rows[start:stop], 0)
        cuts.find_leaves(own, out)

    def run(positions: Array, first: int, own_splits: Array, box: Array) -> None:
        own = positions if rows is None else rows.take(positions).astype(np.int32)
        if rows is not None:
            task.fates[own] = 0
        decide(task, own, first, own_splits, box)

    def run_clouds(first: int, stop: int) -> None:
        positions = np.arange(splits[first], splits[stop], dtype=np.int32)
        own_splits = splits[first : stop + 1] - splits[first]
        run(positions, first, own_splits, everywhere(task.points.dtype))

    def run_tile(cloud: int, tiles: parts.Parts, leaf: int, box: Array) -> None:
        positions = np.concatenate(tiles.pieces(leaf))
        run(positions, cloud, np.array([0, len(positions)], np.int64), box)

    jobs: list[Callable[[], None]] = []
    cut_clouds = []
    for first, stop, pieces in parts.cut_batch(splits, size, cut):
        if pieces == 1:
            jobs.append(functools.partial(run_clouds, first, stop))
            continue
        start, end = splits[first : stop + 1].tolist()
        sample = points_at(start + parts.sample_positions(end - start, pieces * _SAMPLES_PER_TILE))
        # A face in a crowd leaves much in doubt. The faces of earlier rounds are now crowds too.
        cuts = Cuts(sample, pieces, clearance=2 * float(task.sizes[first]))
        spans = parts.even_spans(start, end, pieces)
        tiles = parts.Parts(spans, len(cuts.boxes), functools.partial(label, cuts))
        cut_clouds.append(tiles)
        # Sparse tiles keep the most points, so they take longest and start first.
        for leaf in reversed(cuts.leaves):
            jobs.append(functools.partial(run_tile, first, tiles, leaf, cuts.boxes[leaf]))
    parts.deal(cut_clouds, threads)
    for_each(lambda job: job(), jobs, threads)
    return bool(cut_clouds)
