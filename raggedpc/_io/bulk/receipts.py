"""What each output was made from, so that a later run can tell whether it is up to date."""

from __future__ import annotations

import json
import os
import uuid
from pathlib import Path
from typing import Any

from raggedpc._io.bulk.jobs import Job, Outcome
from raggedpc._io.storage import new_file

FOLDER = ".raggedpc"
VERSION = 1


class Receipt:
    """The record of one output: a JSON file under the output folder's `.raggedpc`.

    The input is stamped on construction, before it is read, so that a change during the run makes
    the output stale.
    """

    def __init__(self, job: Job, folder: Path, recipe: Any) -> None:
        self._job = job
        self._path = folder / FOLDER / f"{job.output.relative_to(folder)}.json"
        source = job.source
        origin = {
            "input": {"path": str(source.path.resolve()), **_stamp(source.path)},
            "columns": source.columns,
            "attributes": source.attributes,
            "recipe": recipe,
        }
        self._origin = json.loads(json.dumps(origin))  # With lists for tuples, as when stored.

    def check(self) -> Outcome | str:
        """For an output that exists: its outcome if it is up to date, or else why it is not."""
        try:
            stored = json.loads(self._path.read_bytes())
            if stored["version"] != VERSION:
                return f"has a record of version {stored['version']}, from a newer raggedpc"
            return self._compare(stored)
        except (OSError, ValueError, KeyError, TypeError):
            return "has no record of how it was made"

    def save(self, outcome: Outcome, staged: Path) -> None:
        """Call this before publishing `staged`, which keeps its stamp through the renaming.

        A kill between the two then leaves a record that matches no file, and never a finished
        output without its record.
        """
        record = {
            "version": VERSION,
            **self._origin,
            "output": _stamp(staged),
            "points_in": outcome.points_in,
            "points_out": outcome.points_out,
            "warnings": outcome.warnings,
        }
        partial = staged.with_stem(uuid.uuid4().hex)
        with new_file(partial) as stream:
            stream.write(json.dumps(record, indent=1).encode())
        self._path.parent.mkdir(parents=True, exist_ok=True)
        os.replace(partial, self._path)

    def _compare(self, stored: dict[str, Any]) -> Outcome | str:
        job, origin = self._job, self._origin
        if stored["output"] != _stamp(job.output):
            return "has changed since it was written"
        if stored["input"]["path"] != origin["input"]["path"]:
            return f"was made from another file, {stored['input']['path']}"
        if stored["input"] != origin["input"]:
            return f"was made before {job.source.path} changed"
        if origin["recipe"] is None or stored["recipe"] != origin["recipe"]:
            return "was made with other steps"
        if any(stored[choice] != origin[choice] for choice in ("columns", "attributes")):
            return "was made with other columns or attributes"
        counts = (stored["points_in"], stored["points_out"])
        return Outcome(
            job.source.path, job.output, "skipped", *counts, warnings=(*stored["warnings"],)
        )


def _stamp(path: Path) -> dict[str, int]:
    try:
        status = path.stat()
    except OSError:
        return {}  # An input that has vanished fails alone, when it is read.
    return {"size": status.st_size, "mtime_ns": status.st_mtime_ns}
