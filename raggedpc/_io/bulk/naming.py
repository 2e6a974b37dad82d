"""Which output each input gets, checked before any work."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

from raggedpc._io.bulk.jobs import Job
from raggedpc._io.scan import Source


def distinct(sources: Iterable[Source]) -> list[Source]:
    """Each file once, as two globs may overlap."""
    return list({os.path.normpath(source.path): source for source in sources}.values())


def jobs_in_folder(
    sources: Sequence[Source], folder: Path, suffix: str, relative_to: Path | None
) -> list[Job]:
    jobs: dict[str, Job] = {}
    for source in sources:
        job = Job(source, folder / _name(source.path, relative_to).with_suffix(suffix))
        # On macOS and Windows, names that differ only in these ways are one file.
        key = unicodedata.normalize("NFC", str(job.output)).casefold()
        if (rival := jobs.setdefault(key, job)) is not job:
            remedy = "rename one, or send them to different folders"
            if relative_to is None and rival.source.path.parent != source.path.parent:
                shared = os.path.commonpath([each.path.parent for each in sources])
                remedy = f"pass relative_to={shared!r} to keep their subfolders"
            raise ValueError(
                f"{rival.source.path} and {source.path} would both be written to {job.output}; "
                + remedy
            )
    refuse_inputs_as_outputs(sources, [job.output for job in jobs.values()])
    return list(jobs.values())


def refuse_inputs_as_outputs(sources: Iterable[Source], outputs: Iterable[Path]) -> None:
    """A file replaced by its own result would be processed twice by a second run."""
    inputs = {source.path.resolve() for source in sources}
    for output in outputs:
        if output.resolve() in inputs:
            raise ValueError(f"{output} is an input, and would be replaced; write somewhere else")


def _name(path: Path, relative_to: Path | None) -> Path:
    if relative_to is None:
        return Path(path.name)
    plain, base = Path(os.path.abspath(path)), Path(os.path.abspath(relative_to))
    if base not in plain.parents:
        raise ValueError(
            f"relative_to must be a folder above every input, but {path} is not in {base}"
        )
    return plain.relative_to(base)
