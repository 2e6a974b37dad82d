"""Cutting a batch into tiles: jobs for threads, each small enough to stay in a cache."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from raggedpc._backends.numba.index.point_lists import gather_near, new_lists
from raggedpc._backends.numba.index.scores import LINF
from raggedpc._backends.numba.runtime import threads
from raggedpc._backends.numba.runtime.compiling import readonly
from raggedpc._basics.devices import Array
from raggedpc._basics.row_splits import counts_from_splits

# A point costs an operation on tiles about this many of `threads_for`'s simple steps.
STEPS_PER_POINT = 8
# More tiles even out unequal costs, but each tile of a large cloud scans that whole cloud.
_TILES_PER_THREAD = 2
_MIN_TILES = 8
_SAMPLES_PER_TILE = 32
_GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples fall in step with no scanner's rows
_EVERYWHERE = np.array([[-np.inf] * 3, [np.inf] * 3])


class Tile(NamedTuple):
    """A run of whole clouds, or the points of one cloud within a box. Tiles share no point."""

    first_cloud: int
    stop_cloud: int
    box: Array
    """(2, 3), low and high, in the points' dtype. Faces are inside, and may be infinite."""
    is_part: bool
    share: int
    """About how many points it has."""


def plan_tiles(points: Array, row_splits: Array, workers: int, cut: bool = True) -> list[Tile]:
    """Tiles of about equal size, the densest first. Without `cut`, all clouds stay whole."""
    everywhere = _EVERYWHERE.astype(points.dtype)
    smallest = -(-threads.MIN_WORK_PER_THREAD // STEPS_PER_POINT)
    size = max(len(points) // max(_MIN_TILES, _TILES_PER_THREAD * workers), smallest)
    clouds = len(row_splits) - 1
    if len(points) < 2 * size:
        return [Tile(0, clouds, everywhere, False, len(points))]
    counts = counts_from_splits(row_splits)
    large = np.flatnonzero(counts >= 2 * size).tolist() if cut else []
    shares = np.searchsorted(row_splits, np.arange(size, len(points), size)).tolist()
    cuts = sorted({0, clouds, *shares, *large, *(cloud + 1 for cloud in large)})
    tiles = []
    for first, stop in itertools.pairwise(cuts):
        own = points[row_splits[first] : row_splits[stop]]
        if first in large:
            boxes = _cut_cloud(own, everywhere, len(own) // size)
            tiles += [Tile(first, stop, box, True, len(own) // len(boxes)) for box in boxes]
        else:
            tiles.append(Tile(first, stop, everywhere, False, len(own)))
    return tiles


def largest_list(
    tile: Tile, points: Array, row_splits: Array, metric: int = LINF, limit: float = 0.0
) -> int:
    """The most points that one cloud has in the tile, or within `limit` of it."""
    splits = row_splits[tile.first_cloud : tile.stop_cloud + 1]
    if not tile.is_part:
        return int(splits[1] - splits[0] if len(splits) == 2 else counts_from_splits(splits).max())
    no_room = new_lists(0, points.dtype)
    return int(gather_near(readonly(points), *splits, tile.box, metric, limit, no_room))


def rows_in(part: Tile, points: Array, row_splits: Array) -> Array:
    """The rows of the points in a tile that `is_part`."""
    lists = new_lists(largest_list(part, points, row_splits), points.dtype)
    start, stop = row_splits[part.first_cloud : part.stop_cloud + 1]
    return lists.rows[: gather_near(readonly(points), start, stop, part.box, LINF, 0.0, lists)]


def _cut_cloud(cloud: Array, box: Array, pieces: int) -> list[Array]:
    """Boxes that hold about equal shares of a sample."""
    picks = np.arange(pieces * _SAMPLES_PER_TILE) * _GOLDEN_RATIO % 1 * len(cloud)
    sample = cloud.take(picks.astype(np.int64), axis=0).T.copy()
    with np.errstate(over="ignore", under="ignore"):
        measured = _cut_box(sample, box, pieces)
    return [box for _, box in sorted(measured, key=lambda entry: entry[0])]


def _cut_box(sample: Array, box: Array, pieces: int) -> list[tuple[Any, Array]]:
    """Each box with the longest side of its part of the (3, n) sample."""
    sides = sample.max(axis=1) - sample.min(axis=1)
    axis = sides.argmax()
    if pieces == 1 or sides[axis] == 0:
        return [(sides[axis], box)]
    sample = sample.take(sample[axis].argsort(), axis=1)
    values, lower = sample[axis], pieces // 2
    # Equal values stay together, and each side gets at least one.
    cut = values.searchsorted(values[len(values) * lower // pieces])
    cut = cut or values.searchsorted(values[0], side="right")
    left, right = box.copy(), box.copy()
    left[1, axis], right[0, axis] = np.nextafter(values[cut], values[0]), values[cut]
    return _cut_box(sample[:, :cut], left, lower) + _cut_box(sample[:, cut:], right, pieces - lower)
