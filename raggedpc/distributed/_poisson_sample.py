"""The Poisson-disk sample of a survey that does not fit in memory.

No halo is wide enough for it: whether a point is kept may hang on a chain of points of any length.
So it goes in rounds. Each tile decides what it can, and passes to its neighbours the points near
them that it has kept or left undecided. The best undecided point of all waits for no other, so
every round makes progress. Once the rest would fit in a tile, one task finishes it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from raggedpc._basics.priorities import as_seed, default_priorities, sortable_bits
from raggedpc._basics.validation import as_number
from raggedpc._io import Dataset, sources_of
from raggedpc._io.dataset import as_dataset
from raggedpc._io.paths import Paths
from raggedpc._io.scan import Array, Scan
from raggedpc._io.storage import Location, PathLike, StorageOptions
from raggedpc.distributed._blocks import (
    INDEX,
    FileBlock,
    Part,
    Survey,
    collect,
    count_of,
    gathered,
    store_part,
)
from raggedpc.distributed._cluster import connect
from raggedpc.distributed._output import Output
from raggedpc.distributed._poisson_in_tile import covered, decide
from raggedpc.distributed._scratch import Piece, PieceWriter, discarding, scratch_folder
from raggedpc.distributed._shuffle import Share, Site, fill_tiles, occupied, read_all, to_tiles
from raggedpc.distributed._survey import load
from raggedpc.distributed._tiling import Tile, Tiling, check_tile_size, reach_of
from raggedpc.distributed._workers import Workers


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
        site = Site(Workers(connected), folder, tile_size)
        survey = load(sources_of(dataset), site.workers, folder)
        # The attributes wait in their blocks, and only those of the samples are picked.
        parts = PoissonStage("", radius, seed).samples(survey, site, attributes=False)
        kept = collect(part.pieces for part in parts)
        calls = (
            partial(_pick, block, kept[block.home])
            for block in survey.blocks
            if isinstance(block, FileBlock) and block.home in kept
        )
        return target.write(survey.form, site.workers.stream("pick", calls), survey.bounds)


@dataclass(frozen=True)
class PoissonStage:
    name: str
    radius: float
    seed: int = 0
    priority: str | None = None  # an attribute

    def run(self, survey: Survey, site: Site) -> Survey:
        parts = self.samples(survey, site, attributes=True)
        return gathered(parts, survey, [block.home for block in survey.blocks])

    def samples(self, survey: Survey, site: Site, *, attributes: bool) -> list[Part]:
        reach = reach_of(self.radius, survey.form.points.dtype)
        tiling = site.tiling(survey, reach, any_height=False)
        tiles = fill_tiles(survey, tiling, site, attributes=attributes)
        return list(_rounds(_Job(self, tiling, survey.starts, site.folder), tiles, site.workers))

    def priorities(self, rows: Scan) -> Array:
        """For rows in the survey's order: numbers that all differ, and rank them as it does."""
        if self.priority is None:
            return np.asarray(default_priorities(rows.attributes[INDEX], self.seed))
        values = rows.attributes[self.priority]
        if values.dtype.kind == "f" and np.isnan(values).any():
            raise ValueError(f"priority {self.priority!r} is NaN for some points; replace it")
        ranks = np.empty(len(rows), np.int64)
        ranks[np.argsort(~sortable_bits(values), kind="stable")] = np.arange(len(rows), 0, -1)
        return ranks


@dataclass(frozen=True)
class _Report:
    """What a tile says after a round."""

    kept: Part
    kept_nearby: dict[Tile, Piece]  # for the other tiles
    undecided: dict[Tile, Share]  # for itself and the other tiles


@dataclass(frozen=True)
class _Job:
    stage: PoissonStage
    tiling: Tiling
    starts: Array
    folder: Location

    def play(self, tile: Tile, undecided: Sequence[Piece], kept_nearby: Sequence[Piece]) -> _Report:
        rows, radius = _each_once(read_all(undecided)), self.stage.radius
        if kept_nearby:
            beaten = covered(rows.points, read_all(kept_nearby).points, radius)
            rows = rows.take(np.flatnonzero(~beaten))
        priorities = self.stage.priorities(rows)
        masks = decide(rows.points, priorities, tile.owns(rows.points), radius)
        kept, left = (rows.take(np.flatnonzero(mask)) for mask in masks)
        lasting = store_part(kept, self.starts, self.folder)
        with PieceWriter(self.folder) as scratch:
            nearby = {
                other: scratch.add(kept.take(members))
                for other, members in self.tiling.members(kept.points)
                if other != tile
            }
            return _Report(lasting, nearby, to_tiles(left, self.tiling, scratch))


def _rounds(job: _Job, undecided: dict[Tile, list[Piece]], workers: Workers) -> Iterator[Part]:
    """The kept points, as each tile finds them."""
    room = max(map(count_of, undecided.values()), default=0)
    nearby: dict[Tile, list[Piece]] = {}
    while undecided:
        turns = [(tile, pieces, nearby.get(tile, [])) for tile, pieces in undecided.items()]
        all_left = [piece for _, pieces, _ in turns for piece in pieces]
        all_nearby = [piece for _, _, pieces in turns for piece in pieces]
        if count_of(all_left) + count_of(all_nearby) <= room:
            turns = [(Tile(), all_left, all_nearby)]
        on_done = discarding([*left, *kept] for _, left, kept in turns)
        reports = workers.run("round", (partial(job.play, *turn) for turn in turns), on_done)
        yield from (report.kept for report in reports)
        undecided = occupied(report.undecided for report in reports)
        nearby = collect(report.kept_nearby for report in reports)


def _each_once(rows: Scan) -> Scan:
    """The rows by ascending index, without the copies that overlapping halos make."""
    indices = rows.attributes[INDEX]
    if (indices[1:] > indices[:-1]).all():
        return rows
    return rows.take(np.unique(indices, return_index=True)[1])


def _pick(block: FileBlock, kept: Sequence[Piece]) -> Scan:
    samples = _each_once(read_all(kept))
    rows = samples.attributes[INDEX] - block.start
    attributes = {name: data.take(rows, axis=0) for name, data in block.read_attributes().items()}
    return Scan(samples.points, attributes)
