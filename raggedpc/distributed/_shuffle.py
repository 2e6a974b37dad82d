"""Moving points from the survey's blocks to its tiles."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from raggedpc._io.scan import Scan, join
from raggedpc._io.storage import Location
from raggedpc.distributed._blocks import INDEX, Block, Survey, collect, indices_of, with_attribute
from raggedpc.distributed._scratch import Piece, PieceWriter, discarding, read_each
from raggedpc.distributed._tiling import Balanced, Squares, Tile, Tiling
from raggedpc.distributed._workers import Workers

# A tile of this many points takes a few hundred megabytes, and dwarfs the cost of its task.
_MOST_TILE_POINTS = 1_000_000
# To occupy all workers, tiles shrink down to this.
_LEAST_TILE_POINTS = 100_000


@dataclass(frozen=True)
class Site:
    """Where the stages of a run work: who runs tasks, the scratch folder, and the user's tiles."""

    workers: Workers
    folder: Location
    tile_size: float | None = None

    def num_tiles(self, survey: Survey) -> int:
        busy = min(2 * self.workers.count, survey.num_points // _LEAST_TILE_POINTS)
        return max(math.ceil(survey.num_points / _MOST_TILE_POINTS), busy)

    def tiling(self, survey: Survey, reach: float, *, any_height: bool) -> Tiling:
        if self.tile_size is not None:
            return Squares(self.tile_size, reach)
        if not any_height:
            return Balanced(survey.sample, self.num_tiles(survey), reach)
        crowd = 1.5 * _MOST_TILE_POINTS * len(survey.sample) / max(survey.num_points, 1)
        return Balanced(survey.sample * [1, 1, 0], self.num_tiles(survey), reach, crowd)


class Share(NamedTuple):
    """One task's points for one tile, and whether any is the tile's own and not just its halo."""

    piece: Piece
    has_own: bool


def fill_tiles(
    survey: Survey, tiling: Tiling, site: Site, *, attributes: bool
) -> dict[Tile, list[Piece]]:
    """Each tile's points and halo in the survey's order, with their indices as an attribute."""
    split = partial(_split_block, tiling, site.folder, attributes)
    calls = (partial(split, block) for block in survey.blocks)
    inputs = (block.used_up(attributes=attributes) for block in survey.blocks)
    return occupied(site.workers.run("split", calls, discarding(inputs)))


def to_tiles(rows: Scan, tiling: Tiling, scratch: PieceWriter) -> dict[Tile, Share]:
    shares = {}
    for tile, members in tiling.members(rows.points):
        part = rows if len(members) == len(rows) else rows.take(members)
        shares[tile] = Share(scratch.add(part), bool(tile.owns(part.points).any()))
    return shares


def occupied(shares: Iterable[Mapping[Tile, Share]]) -> dict[Tile, list[Piece]]:
    """The pieces of each tile that owns a point."""
    return {
        tile: [share.piece for share in parts]
        for tile, parts in sorted(collect(shares).items())
        if any(share.has_own for share in parts)
    }


def read_all(pieces: Sequence[Piece]) -> Scan:
    return join(read_each(pieces))


def _split_block(
    tiling: Tiling, folder: Location, attributes: bool, block: Block
) -> dict[Tile, Share]:
    rows = with_attribute(block.read(attributes=attributes), INDEX, indices_of(block))
    with PieceWriter(folder) as scratch:
        return to_tiles(rows, tiling, scratch)
