"""Which output each input gets, checked before any work."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from raggedpc._io.bulk.jobs import Job
from raggedpc._io.file_per_cloud import file_key
from raggedpc._io.formats import WRITE_SUFFIXES
from raggedpc._io.scan import Source
from raggedpc._io.storage import Location, Url, common_folder, name_below


def distinct(sources: Iterable[Source]) -> list[Source]:
    """Each file once, as two globs may overlap."""

    def key(path: Location) -> object:
        return path if isinstance(path, Url) else os.path.normpath(path)

    return list({key(source.path): source for source in sources}.values())


def jobs_in_folder(
    sources: Sequence[Source], folder: Location, suffix: str | None, relative_to: Location | None
) -> list[Job]:
    jobs: dict[str, Job] = {}
    for source in sources:
        name = _with_suffix(_name(source.path, relative_to), suffix or own_suffix(source.path))
        job = Job(source, folder / name)
        if (rival := jobs.setdefault(file_key(str(job.output)), job)) is not job:
            remedy = "rename one, or send them to different folders"
            shared = common_folder([each.path for each in sources])
            if (
                shared
                and not relative_to
                and str(rival.source.path.parent) != str(source.path.parent)
            ):
                remedy = f"pass relative_to={str(shared)!r} to keep their subfolders"
            raise ValueError(
                f"{rival.source.path} and {source.path} would both be written to {job.output}; "
                + remedy
            )
    refuse_inputs_as_outputs(sources, [job.output for job in jobs.values()])
    return list(jobs.values())


def own_suffix(path: Location) -> str:
    """That of the file's format, or Parquet's if it is only read."""
    return path.suffix if path.suffix.lower() in WRITE_SUFFIXES else ".parquet"


def refuse_inputs_as_outputs(sources: Iterable[Source], outputs: Iterable[Location]) -> None:
    """A file replaced by its own result would be processed twice by a second run."""
    inputs = {source.path.resolve() for source in sources}
    for output in outputs:
        if output.resolve() in inputs:
            raise ValueError(f"{output} is an input, and would be replaced; write somewhere else")


def _with_suffix(name: PurePosixPath, suffix: str) -> str:
    """What is made of a COPC file is plain LAZ, and is not named as if it had an index."""
    return re.sub(r"(?i)\.copc(?=\.laz$)", "", str(name.with_suffix(suffix)))


def _name(path: Location, relative_to: Location | None) -> PurePosixPath:
    if relative_to is None:
        return PurePosixPath(path.name)
    name = name_below(path, relative_to)
    if name is None:
        raise ValueError(
            f"relative_to must be a folder above every input, but {path} is not in "
            f"{relative_to.absolute()}"
        )
    return name
