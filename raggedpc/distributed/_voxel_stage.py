"""One point per voxel of a survey, in the order that one call on all of it gives.

Later stages depend on that order, as Poisson priorities follow from a point's position. So the
survey is cut into runs of whole columns of voxels, which need no halo and follow one another.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from raggedpc._io.scan import Array, Scan
from raggedpc._io.storage import Location
from raggedpc.distributed._blocks import (
    INDEX,
    ROW,
    Block,
    Part,
    Survey,
    collect,
    gathered,
    store_part,
    with_attribute,
)
from raggedpc.distributed._cluster import Function
from raggedpc.distributed._rows import as_cloud, as_rows
from raggedpc.distributed._scratch import Piece, PieceWriter, discarding
from raggedpc.distributed._shuffle import Site, read_all


@dataclass(frozen=True)
class VoxelStage:
    """`function` is `voxel_downsample` with this size and origin, each a number or a triple."""

    name: str
    function: Function
    voxel_size: float | Sequence[float]
    origin: float | Sequence[float]

    def run(self, survey: Survey, site: Site) -> Survey:
        columns, count = np.sort(self._columns(survey.sample)), site.num_tiles(survey)
        cuts = columns[np.arange(1, count) * len(columns) // max(count, 1)]
        calls = (partial(self._split, block, cuts, site.folder) for block in survey.blocks)
        inputs = discarding(block.used_up() for block in survey.blocks)
        runs = dict(sorted(collect(site.workers.run("split", calls, inputs)).items()))
        reductions = (partial(self._reduce, *run, survey.form, site.folder) for run in runs.items())
        parts = site.workers.run("tile", reductions, discarding(runs.values()))
        return gathered(parts, survey, [None] * count)

    def _columns(self, points: Array) -> Array:
        """Each point's voxel in x and y as a complex number, which NumPy orders by x first."""
        origin, size = (np.full(3, each, np.float64)[:2] for each in (self.origin, self.voxel_size))
        with np.errstate(over="ignore"):
            coords = np.floor((points[:, :2] - origin) / size)
        return np.ascontiguousarray(coords).view(np.complex128)[:, 0]

    def _split(self, block: Block, cuts: Array, folder: Location) -> dict[int, Piece]:
        rows = block.read()
        runs = np.searchsorted(cuts, self._columns(rows.points), side="right")
        members = np.split(np.argsort(runs, kind="stable"), np.cumsum(np.bincount(runs)))
        with PieceWriter(folder) as scratch:
            return {run: scratch.add(rows.take(own)) for run, own in enumerate(members) if len(own)}

    def _reduce(self, run: int, pieces: Sequence[Piece], form: Scan, folder: Location) -> Part:
        given = read_all(pieces)
        result = self.function(as_cloud(given, form)).to("cpu")
        rows = with_attribute(as_rows(result), INDEX, np.arange(result.num_points))
        # A point that is picked keeps its row. Any other has that of its voxel's first point.
        if ROW in given.attributes and result.source_indices is not None:
            rows = with_attribute(rows, ROW, given.attributes[ROW][result.source_indices])
        part = store_part(rows, np.arange(1), folder)
        return replace(part, pieces={run: part.pieces[0]})
