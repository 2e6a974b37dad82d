"""Functions that look only so far, applied to each tile with its halo."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from raggedpc import RaggedPointCloud
from raggedpc._basics.strings import fixed_widths
from raggedpc._io.scan import Array, Scan
from raggedpc._io.storage import Location
from raggedpc.distributed._blocks import (
    INDEX,
    ROW,
    Part,
    Survey,
    gathered,
    store_part,
    with_attribute,
    without,
)
from raggedpc.distributed._cluster import Function
from raggedpc.distributed._rows import as_cloud
from raggedpc.distributed._scratch import Piece, discarding
from raggedpc.distributed._shuffle import Site, fill_tiles, read_all
from raggedpc.distributed._tiling import Tile, reach_of


@dataclass(frozen=True)
class HaloStage:
    """Functions in turn, each with its halo. Only the last may move points."""

    name: str
    steps: Sequence[tuple[Function, float]]

    def run(self, survey: Survey, site: Site) -> Survey:
        each = [reach_of(halo, survey.form.points.dtype) for _, halo in self.steps]
        steps = [(function, sum(each[at:])) for at, (function, _) in enumerate(self.steps)]
        tiling = site.tiling(survey, sum(each), any_height=True)
        # An empty survey is one empty tile, so that the output has the functions' attributes.
        tiles = fill_tiles(survey, tiling, site, attributes=True) or {Tile(): []}
        job = _Job(steps, survey.form, survey.starts, site.folder)
        calls = (partial(job.apply, tile, pieces) for tile, pieces in tiles.items())
        parts = site.workers.run("tile", calls, discarding(tiles.values()))
        return gathered(parts, survey, [block.home for block in survey.blocks])


@dataclass(frozen=True)
class _Job:
    steps: Sequence[tuple[Function, float]]  # each with the reach of itself and all after it
    form: Scan
    starts: Array
    folder: Location

    def apply(self, tile: Tile, pieces: Sequence[Piece]) -> Part:
        """Call the functions, and store what they make of the tile's own points."""
        stored = read_all(pieces) if pieces else with_attribute(self.form, INDEX, self.starts[:0])
        given = as_cloud(without(stored, ROW), self.form)
        # Before the call, since a function may write into its input.
        indices, owned = given.attributes[INDEX].copy(), tile.owns(given.points)
        try:
            result = _checked(self.steps[0][0](given))
            for function, reach in self.steps[1:]:
                result = _checked(function(result.select(tile.reaches(result.points, reach))))
            sources = self._sources(result, given, indices)
        except Exception as error:
            (west, south, _), (east, north, _) = tile
            error.add_note(f"In the tile with x from {west} to {east}, y from {south} to {north}.")
            raise
        kept = np.flatnonzero(owned[sources])
        kept = kept[np.argsort(sources[kept], kind="stable")]
        rows = without(Scan(result.points, fixed_widths(result.attributes)), INDEX).take(kept)
        if ROW in stored.attributes:
            rows = with_attribute(rows, ROW, stored.attributes[ROW][sources[kept]])
        rows = replace(rows, metadata=result.metadata[0])
        return store_part(
            with_attribute(rows, INDEX, indices[sources[kept]]), self.starts, self.folder
        )

    def _sources(self, result: RaggedPointCloud, given: RaggedPointCloud, indices: Array) -> Array:
        """For each point of the result, the row of the input that it stands for."""
        if result.num_points == 0:
            return np.arange(0)
        if given.num_points == 0:
            raise ValueError("function returned points for a survey that has none")
        if INDEX not in result.attributes:
            reach = self.steps[0][1]
            nearest = given.knn(1, queries=result.points, max_distance=reach or None)
            if len(nearest.indices) < result.num_points:
                raise ValueError(
                    f"function returned points without the attribute {INDEX!r}, and farther than "
                    "halo from any that it was given; keep the attribute, as with_points does"
                )
            return np.asarray(nearest.indices)
        claimed = result.attributes[INDEX]
        if claimed.ndim == 1 and claimed.dtype.kind in "iu":
            sources = np.searchsorted(indices, claimed).clip(max=len(indices) - 1)
            if (indices[sources] == claimed).all():
                return np.asarray(sources)
        raise ValueError(
            f"function must not change the values of the attribute {INDEX!r}: each point that it "
            "returns needs that of a point that it was given"
        )


def _checked(result: Any) -> RaggedPointCloud:
    if not isinstance(result, RaggedPointCloud):
        raise TypeError(
            f"function must return a RaggedPointCloud, got {type(result).__name__}; to store an "
            "array, return tile.with_attributes(name=array)"
        )
    if len(result) != 1:
        raise ValueError(f"function must return a batch of one cloud, got {len(result)} clouds")
    return result.to("cpu")
