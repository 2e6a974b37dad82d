"""Any function of a neighbourhood, over a survey that does not fit in memory."""

from __future__ import annotations

import os
from functools import partial
from typing import Any

from raggedpc._basics.validation import as_flag, as_number
from raggedpc._io import WRITE_SUFFIXES, Dataset, sources_of
from raggedpc._io.bulk.into_folder import plan_folder
from raggedpc._io.dataset import as_dataset
from raggedpc._io.paths import Paths
from raggedpc._io.storage import PathLike, StorageOptions, as_location
from raggedpc.distributed._chain import Chain
from raggedpc.distributed._cluster import Function, check_function, connect
from raggedpc.distributed._halo_stage import HaloStage
from raggedpc.distributed._map_clouds import check_recipe, outputs_of
from raggedpc.distributed._output import Output, as_scratch
from raggedpc.distributed._tiling import check_tile_size


def map_tiles(
    function: Function,
    paths: Paths | Dataset,
    output: PathLike,
    *,
    tile_size: float | None = None,
    halo: float,
    client: Any = None,
    overwrite: bool = False,
    scratch: PathLike | None = None,
    suffix: str | None = None,
    relative_to: PathLike | None = None,
    recipe: str | None = None,
    storage_options: StorageOptions = None,
) -> Any:
    """Apply a function to a survey tile by tile, and write one file, or one for each input.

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
        One file, or a folder: one that exists, ends in "/" or comes with `suffix`. In a folder each
        point goes to a file with the name, header and other attributes of its input. A file appears
        whole or not at all. .parquet, .las and .laz are written as a stream; any other format must
        fit in memory.
    tile_size : float, optional
        The side of square tiles in x and y. By default tiles follow the density, and hold up to
        about a million points each. A worker holds one tile with its halo at a time.
    halo : float
        How far beyond its tile `function` sees, at least 0.
    client : dask.distributed.Client or str, optional
        A client or a scheduler's address. By default a local cluster is started and stopped.
    overwrite : bool
        Whether to replace an output that exists.
    scratch : path or URL, optional
        A folder for temporary files that all workers can reach. By default the output's.
    suffix : str, optional
        The format of the files in a folder. By default each input's own.
    relative_to : path, optional
        In a folder, keep each input's subfolders below this one. By default only its name counts.
    recipe : str, optional
        Your name for what `function` does, such as "clean v2". With the same recipe and inputs, a
        later call goes on where a killed one stopped, and skips a folder's finished files.
    storage_options : dict, optional
        As for `read`, and used for every URL. A Dataset keeps its own.

    Returns
    -------
    Path, or list of Path
        The output, or a folder's in the order of the inputs. For a URL, an object that prints
        as it and that `read` takes.

    Raises
    ------
    FileExistsError
        Before any work, if an output exists that may neither be skipped nor replaced.
    ValueError
        If a file is damaged, or the files differ in their CRS or, for one output, in their
        attributes.
    FailedFilesError
        At the end, if some files of a folder could not be written.

    Examples
    --------
    In a notebook, or under the main guard of a script::

        raggedpc.distributed.map_tiles(
            lambda tile: tile.remove_radius_outliers(1.0, 4),
            "survey/*.laz", "clean/", halo=1.0, recipe="outliers 1, 4",
        )
    """
    check_function(function)
    check_recipe(recipe)
    halo = as_number(halo, "halo", sign="non-negative")
    if tile_size is not None:
        tile_size = as_number(tile_size, "tile_size", sign="positive")
        check_tile_size(tile_size, halo, "halo")
    dataset = as_dataset(paths, storage_options)
    # With too small a halo, the result depends on the tiles.
    steps = None if recipe is None else [recipe, halo, tile_size]
    chain = Chain([HaloStage("", [(function, halo)])], tile_size, steps)
    target, cluster = as_location(output, storage_options, name="output"), partial(connect, client)
    has_slash = isinstance(output, str) and output.endswith(("/", os.sep))
    if target.suffix.lower() in WRITE_SUFFIXES and not has_slash:
        if suffix is not None or relative_to is not None:
            raise ValueError(
                f"suffix and relative_to are for a folder, but output is the file {target}; leave "
                "them out, or end it in /"
            )
        file = Output(target, overwrite, scratch, storage_options)
        return chain.into_file(sources_of(dataset), file, cluster).output
    if not (has_slash or suffix is not None or target.is_dir()):
        raise ValueError(
            f"output must be a file that ends in one of {', '.join(WRITE_SUFFIXES)}, or a folder "
            f"that ends in /, got {str(target)!r}"
        )
    base = None if relative_to is None else as_location(relative_to, name="relative_to")
    folder, jobs = plan_folder(dataset, target, suffix, base)
    place = None if scratch is None else as_scratch(scratch, storage_options)
    overwrite = as_flag(overwrite, "overwrite")
    return outputs_of(chain.into_folder(jobs, folder, place, overwrite, cluster))
