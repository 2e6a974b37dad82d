"""A survey between two stages: one cloud, as blocks of consecutive points in the scratch folder."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from raggedpc import RaggedPointCloud
from raggedpc._io.scan import Array, Scan, join
from raggedpc._io.storage import Location
from raggedpc.distributed._rows import as_rows, bounds_of, cast, form_of, one_point_like, union
from raggedpc.distributed._scratch import Piece, PieceWriter, read_each

Key = TypeVar("Key")
Value = TypeVar("Value")

INDEX = "survey_index"
"""Within a stage, the attribute with each point's position in the survey that the stage got."""
ROW = "survey_row"
"""Where points go back to their files, the attribute with their position before any stage."""

# One point in this many stands for the survey when tiles are balanced.
_SAMPLE_STEP = 1000


@dataclass(frozen=True)
class FileBlock:
    """Points as a file gave them, from index `start` on.

    If `form` has `ROW`, the attributes that it lacks wait here until the file is written again.
    """

    start: int
    form: Scan
    home: int  # its own number
    points: Piece
    attributes: Piece

    @property
    def count(self) -> int:
        return self.points.count

    def read(self, *, attributes: bool = True) -> Scan:
        points = cast(self.points.read(), self.form).points
        return Scan(points, self.read_attributes() if attributes else {})

    def read_attributes(self) -> Mapping[str, Array]:
        stored = cast(self.attributes.read(self.form.attributes), self.form).attributes
        return {
            name: indices_of(self) if name == ROW else stored[name] for name in self.form.attributes
        }

    def used_up(self, *, attributes: bool = True) -> list[Piece]:
        """What nothing needs once it has been read."""
        is_last_use = attributes and ROW not in self.form.attributes
        return [self.points, self.attributes] if is_last_use else [self.points]


@dataclass(frozen=True)
class MadeBlock:
    """Points that the tasks of a stage gave. Their `INDEX` puts those of several in order."""

    start: int
    form: Scan
    home: int | None  # the `FileBlock` that all of them stem from, if there is one
    pieces: Sequence[Piece]

    @property
    def count(self) -> int:
        return count_of(self.pieces)

    def read(self, *, attributes: bool = True) -> Scan:
        rows = join([cast(part, self.form) for part in read_each(self.pieces)])
        wanted = Scan(
            rows.points, {n: rows.attributes[n] for n in self.form.attributes if attributes}
        )
        if len(self.pieces) == 1:
            return wanted
        return wanted.take(np.argsort(rows.attributes[INDEX], kind="stable"))

    def used_up(self, *, attributes: bool = True) -> list[Piece]:
        return list(self.pieces) if attributes else []


Block = FileBlock | MadeBlock


@dataclass(frozen=True)
class Survey:
    blocks: Sequence[Block]  # none is empty
    form: Scan  # no rows, but the dtypes and the metadata
    bounds: Array | None
    sample: Array

    @property
    def num_points(self) -> int:
        return sum(block.count for block in self.blocks)

    @property
    def starts(self) -> Array:
        return np.array([block.start for block in self.blocks], np.int64)


@dataclass(frozen=True)
class Part:
    """What one task adds to the next survey."""

    pieces: dict[int, Piece]  # by the number of the block that they belong in
    form: Scan
    bounds: Array | None
    sample: Array


def store_part(rows: Scan, starts: Array, folder: Location) -> Part:
    """Store rows with an ascending `INDEX`, cut where the blocks start."""
    splits = np.append(np.searchsorted(rows.attributes[INDEX], starts), len(rows))
    with PieceWriter(folder) as scratch:
        pieces = {
            block: scratch.add(rows[splits[block] : splits[block + 1]])
            for block in np.flatnonzero(np.diff(splits)).tolist()
        }
    return Part(pieces, without(form_of(rows), INDEX), bounds_of(rows), sample_of(rows.points))


def gathered(parts: Sequence[Part], before: Survey, homes: Sequence[int | None]) -> Survey:
    """The survey that these make. `homes` has an entry for each number of a block."""
    if not parts:
        return replace(before, blocks=[])
    # A task that gave no points has no say in the attributes or the metadata.
    forms = [part.form for part in parts if part.pieces] or [parts[0].form]
    try:
        form = form_of(as_rows(RaggedPointCloud.concatenate(map(one_point_like, forms))))
    except (TypeError, ValueError) as error:
        raise ValueError(f"function must give all tiles like attributes, but: {error}") from None
    by_block = sorted(collect(part.pieces for part in parts).items())
    starts = itertools.accumulate((count_of(pieces) for _, pieces in by_block), initial=0)
    return Survey(
        [
            MadeBlock(start, form, homes[number], pieces)
            for (number, pieces), start in zip(by_block, starts, strict=False)
        ],
        replace(form, metadata=forms[0].metadata or before.form.metadata),
        union(part.bounds for part in parts),
        np.concatenate([part.sample for part in parts]),
    )


def sample_of(points: Array) -> Array:
    """At random, since a fixed step could keep time with the scanner's lines."""
    return points[np.random.default_rng(0).choice(len(points), -(-len(points) // _SAMPLE_STEP))]


def indices_of(block: Block) -> Array:
    return np.arange(block.start, block.start + block.count, dtype=np.int64)


def with_attribute(rows: Scan, name: str, values: Array) -> Scan:
    return replace(rows, attributes={**rows.attributes, name: values})


def without(rows: Scan, name: str) -> Scan:
    return replace(rows, attributes={n: a for n, a in rows.attributes.items() if n != name})


def count_of(pieces: Iterable[Piece]) -> int:
    return sum(piece.count for piece in pieces)


def collect(mappings: Iterable[Mapping[Key, Value]]) -> dict[Key, list[Value]]:
    collected = defaultdict(list)
    for mapping in mappings:
        for key, value in mapping.items():
            collected[key].append(value)
    return dict(collected)
