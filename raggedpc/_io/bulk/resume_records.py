"""What each output was made from, so that a later run can tell whether it is up to date."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from raggedpc._io.bulk.jobs import Job, Outcome
from raggedpc._io.scan import Source
from raggedpc._io.storage import Location, Url, map_overlapped, name_below, publish, whole_file

FOLDER = ".raggedpc"
VERSION = 1

Stamp = dict[str, Any]


class ResumeRecord:
    """The record of one output: a JSON file under the output folder's `.raggedpc`.

    The input is stamped on construction, before it is read, so that a change during the run makes
    the output stale.
    """

    def __init__(self, job: Job, folder: Location, recipe: Any) -> None:
        self._job = job
        self._path = folder / FOLDER / f"{name_below(job.output, folder)}.json"
        source = job.source
        origin = {
            "input": {"path": str(source.path.resolve()), **_stamp(source.path)},
            "columns": source.columns,
            "attributes": source.attributes,
            "recipe": recipe,
            # As text, since JSON has no infinity.
            "bounds": source.window and str([source.window.low, source.window.high]),
        }
        self._origin = json.loads(json.dumps(origin))  # With lists for tuples, as when stored.

    def check(self) -> Outcome | str:
        """For an output that exists: its outcome if it is up to date, or else why it is not."""
        try:
            stored = json.loads(self._path.read_bytes())
            if stored["version"] != VERSION:
                return f"has a record of version {stored['version']}, from a newer raggedpc"
            return self._compare(stored)
        except OSError as error:
            _raise_if_unreachable(self._path, error)
        except (ValueError, KeyError, TypeError):
            pass
        return "has no record of how it was made"

    def publish(self, outcome: Outcome, staged: Location, *, overwrite: bool) -> None:
        """Make `staged` the output.

        The record comes first. A kill between the two then leaves a record that matches no file,
        and never a finished output without its record.
        """
        output, stamp = self._job.output, _stamp(staged)
        output.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(staged, Path):
            self._save(outcome, staged, output=stamp)  # A renamed file keeps its stamp.
            publish(staged, output, overwrite=overwrite)
            return
        # A store may give its copy a new tag. Until that is known, the output is any file of this
        # size but the one that is there now.
        self._save(outcome, staged, output={"size": stamp.get("size")}, replaces=_stamp(output))
        publish(staged, output, overwrite=overwrite)
        with suppress(OSError):
            self._save(outcome, staged, output=_stamp(output))

    def _save(self, outcome: Outcome, staged: Location, **stamps: Stamp) -> None:
        record = {
            "version": VERSION,
            **self._origin,
            **stamps,
            "points_in": outcome.points_in,
            "points_out": outcome.points_out,
            "warnings": outcome.warnings,
        }
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with whole_file(self._path, overwrite=True, beside=staged) as stream:
            stream.write(json.dumps(record, indent=1).encode())

    def _compare(self, stored: dict[str, Any]) -> Outcome | str:
        job, origin = self._job, self._origin
        if not _is_recorded(_stamp(job.output), stored):
            return "has changed since it was written"
        if stored["input"]["path"] != origin["input"]["path"]:
            return f"was made from another file, {stored['input']['path']}"
        if stored["input"] != origin["input"]:
            return f"was made before {job.source.path} changed"
        if origin["recipe"] is None or stored["recipe"] != origin["recipe"]:
            return _why_other(stored["recipe"], origin["recipe"])
        if any(stored[choice] != origin[choice] for choice in ("columns", "attributes")):
            return "was made with other columns or attributes"
        if stored.get("bounds") != origin["bounds"]:
            return "was made with other bounds"
        counts = (stored["points_in"], stored["points_out"])
        return Outcome(
            job.source.path, job.output, "skipped", *counts, warnings=(*stored["warnings"],)
        )


def survey_recipe(steps: Any, sources: Sequence[Source]) -> dict[str, Any] | None:
    """The recipe of an output that depends on all these inputs, and on their order."""
    if steps is None:
        return None
    paths = [source.path for source in sources]
    stamps = map_overlapped(lambda path: (str(path.resolve()), _stamp(path)), paths, paths)
    return {"steps": steps, "survey": hashlib.sha256(json.dumps(stamps).encode()).hexdigest()}


def _why_other(stored: Any, wanted: Any) -> str:
    is_survey = [isinstance(each, dict) and "survey" in each for each in (stored, wanted)]
    if all(is_survey) and stored["steps"] == wanted["steps"]:
        return "was made before another file of the survey was changed, added or left out"
    if is_survey == [False, True]:
        return "was made from its file alone, and not as part of a survey"
    return "was made with other steps"


def _is_recorded(output: Stamp, stored: dict[str, Any]) -> bool:
    if "replaces" in stored:
        return output != stored["replaces"] and output.get("size") == stored["output"]["size"]
    return bool(output == stored["output"])


def _stamp(file: Location) -> Stamp:
    try:
        if isinstance(file, Path):
            status = file.stat()
            return {"size": status.st_size, "mtime_ns": status.st_mtime_ns}
        _, size, tag = file.stat()
        return {"size": size, "tag": tag}
    except OSError as error:
        _raise_if_unreachable(file, error)
        return {}  # An input that has vanished fails alone, when it is read.


def _raise_if_unreachable(file: Location, error: OSError) -> None:
    """A store that does not answer says nothing about whether an output is up to date."""
    if isinstance(file, Url) and not isinstance(error, FileNotFoundError | PermissionError):
        raise error
