"""The Poisson-disk sample of a survey that does not fit in memory.

No halo is wide enough for it: whether a point is kept may hang on a chain of points of any length.
So it goes in rounds. Each tile decides what it can, and passes to its neighbours the points near
them that it has kept or left undecided. The best undecided point of all waits for no other, so
every round makes progress. Once the rest would fit in a tile, one task finishes it.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from raggedpc._basics.priorities import as_seed, default_priorities
from raggedpc._basics.validation import as_number
from raggedpc._io import Dataset
from raggedpc._io.paths import Paths
from raggedpc._io.scan import Array, Scan
from raggedpc._io.storage import Location, PathLike, StorageOptions
from raggedpc.distributed._cluster import Workers, connect
from raggedpc.distributed._output import Output
from raggedpc.distributed._poisson_in_tile import covered, decide
from raggedpc.distributed._scratch import Piece, PieceWriter, discarding, scratch_folder
from raggedpc.distributed._shuffle import (
    Share,
    collect,
    fill_tiles,
    occupied,
    read_all,
    to_blocks,
    to_tiles,
)
from raggedpc.distributed._survey import INDEX, Block, Survey, as_dataset, load
from raggedpc.distributed._tiling import Balanced, Squares, Tile, Tiling, check_tile_size, reach_of

# A tile of this many points takes a few hundred megabytes, and dwarfs the cost of its task.
_MOST_TILE_POINTS = 1_000_000
# To occupy all workers, tiles shrink down to this.
_LEAST_TILE_POINTS = 100_000


def poisson_sample(
    paths: Paths | Dataset,
    output: PathLike,
    radius: float,
    *,
    seed: int = 0,
    tile_size: float | None = None,
    client: Any = None,
    overwrite: bool = False,
    scratch: PathLike | None = None,
    storage_options: StorageOptions = None,
) -> Location:
    """Thin a survey so that no two points are closer than `radius`, and write it as one cloud.

    The survey is the points of all the files, end to end, and a point's priority follows from its
    index there. The output is exactly what `RaggedPointCloud.poisson_sample` gives for that one
    cloud, in the same order and with all attributes, whatever the tiles and the workers.

    Parameters
    ----------
    paths : path, URL, glob, folder, a list of these, or Dataset
        Use `open_dataset` to name columns or to pick attributes.
    output : path or URL
        One file, which appears whole or not at all. .parquet, .las and .laz are written as a
        stream; any other format must fit in the caller's memory.
    radius : float
        Finite and above 0.
    seed : int
        From 0 to 2**64 - 1.
    tile_size : float, optional
        The side of square tiles in x and y. By default tiles follow the density, and hold up to
        about a million points each.
    client, overwrite, scratch, storage_options
        As for `map_tiles`.

    Returns
    -------
    Path
        The output. For a URL, an object that prints as it and that `read` takes.

    Raises
    ------
    FileExistsError
        If `output` exists and `overwrite` is False, before any work.
    ValueError
        If a file is damaged, or the files differ in their attributes or CRS.

    Examples
    --------
    In a notebook, or under the main guard of a script::

        raggedpc.distributed.poisson_sample("survey/*.laz", "thin.laz", 0.5)
    """
    radius, seed = as_number(radius, "radius", sign="positive"), as_seed(seed)
    if tile_size is not None:
        tile_size = as_number(tile_size, "tile_size", sign="positive")
        check_tile_size(tile_size, radius, "radius")
    dataset = as_dataset(paths, storage_options)
    target = Output(output, overwrite, scratch, storage_options)
    with scratch_folder(target.scratch) as folder, connect(client) as connected:
        workers = Workers(connected)
        survey = load(dataset, workers, folder)
        tiling = _tiling(survey, radius, tile_size, workers.count)
        tiles = fill_tiles(survey, tiling, workers, folder, attributes=False)
        job = _Job(radius, seed, tiling, survey.starts, folder)
        kept = sorted(collect(_rounds(job, tiles, workers)).items())
        calls = (partial(_pick, survey.blocks[block], pieces) for block, pieces in kept)
        return target.write(survey.form, workers.stream("pick", calls), survey.bounds)


def _tiling(survey: Survey, radius: float, tile_size: float | None, workers: int) -> Tiling:
    reach = reach_of(radius, survey.form.points.dtype)
    if tile_size is not None:
        return Squares(tile_size, reach)
    fewest = math.ceil(survey.num_points / _MOST_TILE_POINTS)
    busy = min(2 * workers, survey.num_points // _LEAST_TILE_POINTS)
    return Balanced(survey.sample, max(fewest, busy), reach)


@dataclass(frozen=True)
class _Report:
    """What a tile says after a round."""

    kept: dict[int, Piece]  # by block, for the output
    kept_nearby: dict[Tile, Piece]  # for the other tiles
    undecided: dict[Tile, Share]  # for itself and the other tiles


@dataclass(frozen=True)
class _Job:
    radius: float
    seed: int
    tiling: Tiling
    starts: Array
    folder: Location

    def play(self, tile: Tile, undecided: Sequence[Piece], kept_nearby: Sequence[Piece]) -> _Report:
        rows = _each_once(read_all(undecided))
        if kept_nearby:
            beaten = covered(rows.points, read_all(kept_nearby).points, self.radius)
            rows = rows.take(np.flatnonzero(~beaten))
        priorities = default_priorities(rows.attributes[INDEX], self.seed)
        masks = decide(rows.points, priorities, tile.owns(rows.points), self.radius)
        kept, left = (rows.take(np.flatnonzero(mask)) for mask in masks)
        with PieceWriter(self.folder) as lasting:
            by_block = to_blocks(kept, self.starts, lasting)
        with PieceWriter(self.folder) as scratch:
            nearby = {
                other: scratch.add(kept.take(members))
                for other, members in self.tiling.members(kept.points)
                if other != tile
            }
            return _Report(by_block, nearby, to_tiles(left, self.tiling, scratch))


def _rounds(
    job: _Job, undecided: dict[Tile, list[Piece]], workers: Workers
) -> Iterator[dict[int, Piece]]:
    """The kept points by block, as each tile finds them."""
    room = max(map(_count, undecided.values()), default=0)
    nearby: dict[Tile, list[Piece]] = {}
    while undecided:
        turns = [(tile, pieces, nearby.get(tile, [])) for tile, pieces in undecided.items()]
        all_left = [piece for _, pieces, _ in turns for piece in pieces]
        all_nearby = [piece for _, _, pieces in turns for piece in pieces]
        if _count(all_left) + _count(all_nearby) <= room:
            turns = [(Tile(), all_left, all_nearby)]
        on_done = discarding([*left, *kept] for _, left, kept in turns)
        reports = workers.run("round", (partial(job.play, *turn) for turn in turns), on_done)
        yield from (report.kept for report in reports)
        undecided = occupied(report.undecided for report in reports)
        nearby = collect(report.kept_nearby for report in reports)


def _count(pieces: Sequence[Piece]) -> int:
    return sum(piece.count for piece in pieces)


def _each_once(rows: Scan) -> Scan:
    """The rows by ascending index, without the copies that overlapping halos make."""
    indices = rows.attributes[INDEX]
    if (indices[1:] > indices[:-1]).all():
        return rows
    return rows.take(np.unique(indices, return_index=True)[1])


def _pick(block: Block, kept: Sequence[Piece]) -> Scan:
    samples = _each_once(read_all(kept))
    rows = samples.attributes[INDEX] - block.start
    attributes = {name: data.take(rows, axis=0) for name, data in block.read_attributes().items()}
    return Scan(samples.points, attributes)
