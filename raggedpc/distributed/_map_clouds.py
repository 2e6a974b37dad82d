"""One function over many files, each of which fits in a worker's memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from raggedpc._basics.progress import progress
from raggedpc._io import Dataset, Outcome, process_files
from raggedpc._io.dataset import as_dataset
from raggedpc._io.paths import Paths
from raggedpc._io.scan import warn
from raggedpc._io.storage import Location, PathLike, StorageOptions, as_location
from raggedpc.distributed._cluster import Function, check_function, connect
from raggedpc.distributed._executor import FileExecutor

# The error's message lists this many files.
_FAILURES_NAMED = 10


class FailedFilesError(RuntimeError):
    """Some files of `map_clouds` or `map_tiles` failed, and all the others are finished.

    Attributes
    ----------
    failures : dict
        From the path of each input that failed to the reason.
    outputs : list of Path
        The outputs of the other inputs, in their order.
    """

    __module__ = "raggedpc.distributed"

    def __init__(self, failures: Mapping[Location, str], outputs: Sequence[Location]) -> None:
        super().__init__(failures, outputs)
        self.failures, self.outputs = dict(failures), list(outputs)

    def __str__(self) -> str:
        count = len(self.failures)
        lines = [_naming(path, reason) for path, reason in self.failures.items()]
        if count > _FAILURES_NAMED:
            lines[_FAILURES_NAMED:] = [f"and {count - _FAILURES_NAMED} more, listed in .failures"]
        heading = f"{count} of {count + len(self.outputs)} files failed, and the rest are finished:"
        return "\n  ".join([heading, *lines])


def map_clouds(
    function: Function,
    dataset: Dataset | Paths,
    output: PathLike,
    *,
    client: Any = None,
    overwrite: bool = False,
    suffix: str = ".parquet",
    relative_to: PathLike | None = None,
    recipe: str | None = None,
    storage_options: StorageOptions = None,
) -> list[Location]:
    """Apply a function to each file of a dataset, and write a file for each into a folder.

    Parameters
    ----------
    function : callable
        From a batch, which holds one file's clouds, to a batch. It may be called more than once
        for a file.
    dataset : Dataset, or a path, URL, glob, folder or list of these
    output : path or URL
        A folder, which is made if need be. Each file in it appears whole or not at all.
    client : dask.distributed.Client or str, optional
        A client or a scheduler's address. By default a local cluster is started and stopped.
    overwrite : bool
        Whether to replace outputs that exist.
    suffix : str
        The outputs' format. Each has its input's name with this extension.
    relative_to : path, optional
        Keep each input's subfolders below this folder. By default only its name counts.
    recipe : str, optional
        Your name for what `function` does, such as "thin v2". A later call with the same recipe
        skips the outputs that are finished, unless their inputs have changed.
    storage_options : dict, optional
        As for `read`, and used for every URL. A Dataset keeps its own.

    Returns
    -------
    list of Path
        The outputs, in the order of the inputs. For URLs, objects that print as them and that
        `read` takes.

    Raises
    ------
    FileExistsError
        Before any work, if an output exists that may neither be skipped nor replaced.
    FailedFilesError
        At the end, if some files could not be read, processed or written.

    Examples
    --------
    In a notebook, or under the main guard of a script::

        raggedpc.distributed.map_clouds(
            lambda pc: pc.voxel_downsample(0.1), "sweeps/*.bin", "thinned"
        )
    """
    check_function(function)
    dataset = as_dataset(dataset, storage_options)
    folder = as_location(output, storage_options, name="output")
    if relative_to is not None:
        relative_to = as_location(relative_to, name="relative_to")
    check_recipe(recipe)
    with (
        connect(client) as connected,
        FileExecutor(connected) as executor,
        progress(len({*dataset.paths})) as bar,
    ):
        outcomes = process_files(
            function,
            dataset,
            folder,
            suffix=suffix,
            recipe=recipe,
            relative_to=relative_to,
            overwrite=overwrite,
            executor=executor,
            on_outcome=lambda outcome: bar.update(),
        )
    return outputs_of(outcomes)


def check_recipe(recipe: Any) -> None:
    if not isinstance(recipe, str | None):
        raise TypeError(f"recipe must be a string that names what function does, got {recipe!r}")


def outputs_of(outcomes: Sequence[Outcome]) -> list[Location]:
    """Repeat the files' warnings, and raise for those that failed."""
    for outcome in outcomes:
        for message in outcome.warnings:
            warn(message)
    outputs = [outcome.output for outcome in outcomes if outcome.status != "failed"]
    failed = [outcome for outcome in outcomes if outcome.status == "failed"]
    if failed:
        error = FailedFilesError({item.source: str(item.error) for item in failed}, outputs)
        error.add_note(f"\nThe first of them:\n{failed[0].traceback}")
        raise error
    return outputs


def _naming(path: Location, reason: str) -> str:
    return reason if str(path) in reason else f"{path}: {reason}"
