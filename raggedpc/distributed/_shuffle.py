"""Moving points from the survey's blocks to its tiles, and back."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from raggedpc._io.scan import Array, Scan, join
from raggedpc._io.storage import Location
from raggedpc.distributed._cluster import Workers
from raggedpc.distributed._scratch import Piece, PieceWriter, discarding, read_each
from raggedpc.distributed._survey import INDEX, Block, Survey
from raggedpc.distributed._tiling import Tile, Tiling

Key = TypeVar("Key")
Value = TypeVar("Value")


class Share(NamedTuple):
    """One task's points for one tile, and whether any is the tile's own and not just its halo."""

    piece: Piece
    has_own: bool


def fill_tiles(
    survey: Survey, tiling: Tiling, workers: Workers, folder: Location, *, attributes: bool
) -> dict[Tile, list[Piece]]:
    """Each tile's points and halo in the survey's order, with their indices as an attribute."""
    split = partial(_split_block, tiling, folder, attributes)
    calls = (partial(split, block) for block in survey.blocks)
    inputs = ([b.points, b.attributes] if attributes else [b.points] for b in survey.blocks)
    return occupied(workers.run("split", calls, discarding(inputs)))


def to_tiles(rows: Scan, tiling: Tiling, scratch: PieceWriter) -> dict[Tile, Share]:
    shares = {}
    for tile, members in tiling.members(rows.points):
        part = rows.take(members)
        shares[tile] = Share(scratch.add(part), bool(tile.owns(part.points).any()))
    return shares


def occupied(shares: Iterable[Mapping[Tile, Share]]) -> dict[Tile, list[Piece]]:
    """The pieces of each tile that owns a point."""
    return {
        tile: [share.piece for share in parts]
        for tile, parts in sorted(collect(shares).items())
        if any(share.has_own for share in parts)
    }


def to_blocks(rows: Scan, starts: Array, scratch: PieceWriter) -> dict[int, Piece]:
    """Rows with ascending indices, by the number of the block that they belong in."""
    splits = np.append(np.searchsorted(rows.attributes[INDEX], starts), len(rows))
    blocks = np.flatnonzero(np.diff(splits)).tolist()
    return {block: scratch.add(rows[splits[block] : splits[block + 1]]) for block in blocks}


def collect(mappings: Iterable[Mapping[Key, Value]]) -> dict[Key, list[Value]]:
    collected = defaultdict(list)
    for mapping in mappings:
        for key, value in mapping.items():
            collected[key].append(value)
    return dict(collected)


def read_all(pieces: Sequence[Piece]) -> Scan:
    return join(read_each(pieces))


def _split_block(
    tiling: Tiling, folder: Location, attributes: bool, block: Block
) -> dict[Tile, Share]:
    indices = np.arange(block.start, block.start + block.points.count, dtype=np.int64)
    carried = block.read_attributes() if attributes else {}
    with PieceWriter(folder) as scratch:
        return to_tiles(Scan(block.read_points(), {**carried, INDEX: indices}), tiling, scratch)
