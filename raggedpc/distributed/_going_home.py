"""The end of a run into a folder: each point goes back to its input's header and attributes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

import raggedpc
from raggedpc._io.bulk.jobs import Job, Staged, attempt
from raggedpc._io.scan import Array, Scan
from raggedpc._io.storage import Location
from raggedpc.distributed._blocks import (
    INDEX,
    ROW,
    Block,
    FileBlock,
    Part,
    Survey,
    gathered,
    store_part,
    with_attribute,
    without,
)
from raggedpc.distributed._cluster import Function
from raggedpc.distributed._output import stage_rows
from raggedpc.distributed._rows import as_cloud, cast
from raggedpc.distributed._scratch import discarding
from raggedpc.distributed._shuffle import Site
from raggedpc.distributed._survey import Input


def rehearse(function: Function, form: Scan) -> Mapping[str, Any]:
    """Call it on a cloud of this form without points. Gives the metadata that it leaves."""
    with raggedpc.use_backend("numpy"):
        return function(as_cloud(without(form, ROW), form)).metadata[0]


def writing_calls(
    inputs: Mapping[Job, Input],
    given: Survey,
    made: Survey,
    at_once: Function | None,
    site: Site,
    staging: Location,
) -> list[Callable[[], tuple[Job, Staged]]]:
    """A call for each job, which stages its share of what the stages `made` of the `given`."""
    if any(block.home is None for block in made.blocks):
        calls = (partial(_sort_home, block, given.starts, site.folder) for block in made.blocks)
        parts = site.workers.run("sort", calls, discarding(b.used_up() for b in made.blocks))
        made = gathered(parts, made, range(len(given.blocks)))
    writer = _Writer(given.form, without(made.form, ROW), made.bounds, at_once, staging)
    by_home = {block.home: block for block in made.blocks}
    return [
        partial(
            writer.run, job, own, [(b, by_home[b.home]) for b in own.blocks if b.home in by_home]
        )
        for job, own in inputs.items()
    ]


def _sort_home(block: Block, starts: Array, folder: Location) -> Part:
    rows = block.read()
    rows = rows.take(np.argsort(rows.attributes[ROW], kind="stable"))
    return store_part(with_attribute(rows, INDEX, rows.attributes[ROW]), starts, folder)


@dataclass(frozen=True)
class _Writer:
    before: Scan  # the survey's form before the stages
    after: Scan
    bounds: Array | None
    at_once: Function | None
    staging: Location

    def run(
        self, job: Job, own: Input, blocks: Sequence[tuple[FileBlock, Block]]
    ) -> tuple[Job, Staged]:
        def write() -> tuple[Location, int, int]:
            form = self._form(own.form)
            # With a scale of its own, a file's offset need only suit its own points.
            bounds = None if "las_scale" in form.metadata else self.bounds
            staged = stage_rows(form, self._rows(form, blocks), bounds, job.output, self.staging)
            return staged, sum(b.count for b in own.blocks), sum(b.count for _, b in blocks)

        return job, attempt(job, self.staging, write)

    def _form(self, own: Scan) -> Scan:
        """The file's attributes in its order, as the stages left them, and then the new ones."""
        carried, after = self.before.attributes, self.after.attributes
        kept = {
            n: after.get(n, a) for n, a in own.attributes.items() if n in after or n not in carried
        }
        added = {name: values for name, values in after.items() if name not in carried}
        return Scan(self.after.points, kept | added, self._metadata(own.metadata))

    def _metadata(self, own: Mapping[str, Any]) -> Mapping[str, Any]:
        if self.at_once is not None:
            return rehearse(self.at_once, replace(self.before, metadata=own))
        before, after = self.before.metadata, self.after.metadata
        changed = {
            key: value for key, value in after.items() if repr(value) != repr(before.get(key))
        }
        return {
            key: value for key, value in own.items() if key in after or key not in before
        } | changed

    def _rows(self, form: Scan, blocks: Sequence[tuple[FileBlock, Block]]) -> Iterator[Scan]:
        waiting = [name for name in form.attributes if name not in self.after.attributes]
        for home, block in blocks:
            rows = block.read()
            stayed = home.attributes.read(waiting).take(rows.attributes[ROW] - home.start)
            found = {**rows.attributes, **stayed.attributes}
            yield cast(Scan(rows.points, {name: found[name] for name in form.attributes}), form)
