"""Any function of a neighbourhood, over a survey that does not fit in memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from raggedpc import RaggedPointCloud
from raggedpc._basics.strings import fixed_widths
from raggedpc._basics.validation import as_number
from raggedpc._io import Dataset
from raggedpc._io.paths import Paths
from raggedpc._io.scan import Array, Scan, join
from raggedpc._io.storage import Location, PathLike, StorageOptions
from raggedpc.distributed._cluster import Function, Workers, check_function, connect
from raggedpc.distributed._output import Output
from raggedpc.distributed._rows import (
    as_cloud,
    as_rows,
    bounds_of,
    cast,
    form_of,
    one_point_like,
    union,
)
from raggedpc.distributed._scratch import Piece, PieceWriter, discarding, read_each, scratch_folder
from raggedpc.distributed._shuffle import collect, fill_tiles, read_all, to_blocks
from raggedpc.distributed._survey import INDEX, Survey, as_dataset, load
from raggedpc.distributed._tiling import Squares, Tile, check_tile_size, reach_of


def map_tiles(
    function: Function,
    paths: Paths | Dataset,
    output: PathLike,
    *,
    tile_size: float,
    halo: float,
    client: Any = None,
    overwrite: bool = False,
    scratch: PathLike | None = None,
    storage_options: StorageOptions = None,
) -> Location:
    """Apply a function to a survey tile by tile, and write the results as one cloud.

    The survey is the points of all the files, end to end. If what `function` does with a point
    depends only on the points within `halo` of it, the output is what one call on the whole
    survey would give, in the same order, whatever the tile size.

    Parameters
    ----------
    function : callable
        From a batch of one cloud, a tile with its halo in the survey's order, to a batch of one
        cloud. The input has one more attribute, `survey_index`, by which results for the halo are
        told apart and left out. It may be called more than once for a tile.
    paths : path, URL, glob, folder, a list of these, or Dataset
        Use `open_dataset` to name columns or to pick attributes.
    output : path or URL
        One file, which appears whole or not at all. .parquet, .las and .laz are written as a
        stream; any other format must fit in the caller's memory.
    tile_size : float
        The side of a tile in x and y. A worker holds one tile with its halo at a time.
    halo : float
        How far beyond its tile `function` sees, at least 0.
    client : dask.distributed.Client or str, optional
        A client or a scheduler's address. By default a local cluster is started and stopped.
    overwrite : bool
        Whether to replace an output that exists.
    scratch : path or URL, optional
        A folder for temporary files that all workers can reach. By default the output's.
    storage_options : dict, optional
        As for `read`, and used for every URL. A Dataset keeps its own.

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

        raggedpc.distributed.map_tiles(
            lambda tile: tile.remove_radius_outliers(1.0, 4),
            "survey/*.laz", "clean.laz", tile_size=250, halo=1.0,
        )
    """
    check_function(function)
    tile_size = as_number(tile_size, "tile_size", sign="positive")
    halo = as_number(halo, "halo", sign="non-negative")
    check_tile_size(tile_size, halo, "halo")
    dataset = as_dataset(paths, storage_options)
    target = Output(output, overwrite, scratch, storage_options)
    with scratch_folder(target.scratch) as folder, connect(client) as connected:
        workers = Workers(connected)
        survey = load(dataset, workers, folder)
        if INDEX in survey.form.attributes:
            raise ValueError(
                f"the files have an attribute {INDEX!r}, a name that map_tiles needs; rename it, "
                "or leave it out with raggedpc.open_dataset(paths, attributes=...)"
            )
        tiling = Squares(tile_size, reach_of(halo, survey.form.points.dtype))
        tiles = fill_tiles(survey, tiling, workers, folder, attributes=True)
        job = _Job(function, survey.form, survey.starts, tiling.reach, folder)
        # An empty survey is one empty tile, so that the output has the function's attributes.
        tiles = tiles or {Tile(): []}
        calls = (partial(job.apply, tile, pieces) for tile, pieces in tiles.items())
        results = workers.run("tile", calls, discarding(tiles.values()))
        form = _output_form(results, survey)
        blocks = [pieces for _, pieces in sorted(collect(r.pieces for r in results).items())]
        merges = (partial(_merge, form, pieces) for pieces in blocks)
        merged = workers.stream("merge", merges, discarding(blocks))
        return target.write(form, merged, union(result.bounds for result in results))


@dataclass(frozen=True)
class _Result:
    pieces: dict[int, Piece]
    form: Scan
    bounds: Array | None


@dataclass(frozen=True)
class _Job:
    function: Function
    form: Scan
    starts: Array
    reach: float
    folder: Location

    def apply(self, tile: Tile, pieces: Sequence[Piece]) -> _Result:
        """Call the function, and store what it makes of the tile's own points."""
        no_rows = replace(self.form, attributes={**self.form.attributes, INDEX: self.starts[:0]})
        given = as_cloud(read_all(pieces) if pieces else no_rows, self.form)
        # Before the call, since a function may write into its input.
        indices, owned = given.attributes[INDEX].copy(), tile.owns(given.points)
        try:
            result = _checked(self.function(given))
            sources = self._sources(result, given, indices)
        except Exception as error:
            (west, south, _), (east, north, _) = tile
            error.add_note(f"In the tile with x from {west} to {east}, y from {south} to {north}.")
            raise
        kept = np.flatnonzero(owned[sources])
        kept = kept[np.argsort(sources[kept], kind="stable")]
        attributes = fixed_widths(result.attributes)
        rows = Scan(result.points, {**attributes, INDEX: indices[sources]}).take(kept)
        with PieceWriter(self.folder) as scratch:
            stored = to_blocks(rows, self.starts, scratch)
        form = replace(_without_index(form_of(rows)), metadata=result.metadata[0])
        return _Result(stored, form, bounds_of(rows))

    def _sources(self, result: RaggedPointCloud, given: RaggedPointCloud, indices: Array) -> Array:
        """For each point of the result, the row of the input that it stands for."""
        if result.num_points == 0:
            return np.arange(0)
        if given.num_points == 0:
            raise ValueError("function returned points for a survey that has none")
        if INDEX not in result.attributes:
            nearest = given.knn(1, queries=result.points, max_distance=self.reach or None)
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


def _output_form(results: Sequence[_Result], survey: Survey) -> Scan:
    """A tile that gave no points has no say in the attributes or the metadata."""
    forms = [result.form for result in results if result.pieces] or [results[0].form]
    try:
        joined = RaggedPointCloud.concatenate(map(one_point_like, forms))
    except (TypeError, ValueError) as error:
        raise ValueError(f"function must give all tiles like attributes, but: {error}") from None
    return replace(form_of(as_rows(joined)), metadata=forms[0].metadata or survey.form.metadata)


def _merge(form: Scan, pieces: Sequence[Piece]) -> Scan:
    rows = join([cast(part, form) for part in read_each(pieces)])
    order = np.argsort(rows.attributes[INDEX], kind="stable")
    return Scan(rows.points, {name: rows.attributes[name] for name in form.attributes}).take(order)


def _without_index(rows: Scan) -> Scan:
    return Scan(rows.points, {name: a for name, a in rows.attributes.items() if name != INDEX})
