"""Stages in turn over a survey, from its files to one file or to a file for each."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import raggedpc
from raggedpc._io.bulk.into_folder import complete
from raggedpc._io.bulk.jobs import Job, Outcome, Staged
from raggedpc._io.bulk.resume_records import FOLDER, survey_recipe
from raggedpc._io.scan import Source
from raggedpc._io.storage import Location
from raggedpc.distributed._blocks import INDEX, Survey
from raggedpc.distributed._cluster import Function
from raggedpc.distributed._going_home import rehearse, writing_calls
from raggedpc.distributed._journal import Journal
from raggedpc.distributed._output import Output
from raggedpc.distributed._scratch import discarding, scratch_folder
from raggedpc.distributed._shuffle import Site
from raggedpc.distributed._survey import load, load_apart, taken_name
from raggedpc.distributed._workers import Workers

Cluster = Callable[[], AbstractContextManager[Any]]
"""Opens a Dask client, or gives None to work in this process."""


class Stage(Protocol):
    @property
    def name(self) -> str: ...

    def run(self, survey: Survey, site: Site) -> Survey: ...


@dataclass(frozen=True)
class Chain:
    stages: Sequence[Stage]
    tile_size: float | None = None
    recipe: Any = None
    """A JSON value that identifies the stages. Without one, nothing is resumed or skipped."""
    needs: Collection[str] | None = None
    """The attributes that the stages read or change, if that is known."""
    at_once: Function | None = None
    """All stages as one function, if that is safe to call on a cloud without points."""

    def into_file(self, sources: Sequence[Source], output: Output, cluster: Cluster) -> Outcome:
        key = self._key(survey_recipe(self.recipe, sources), sources, output.path)
        with scratch_folder(output.scratch, key) as folder, cluster() as client:
            site = self._site(client, folder)
            given = load(sources, site.workers, folder)
            survey = self._run(given, site)
            # A run that is killed while it writes needs them all again.
            on_done = None if key else discarding(block.used_up() for block in survey.blocks)
            blocks = site.workers.stream("write", (b.read for b in survey.blocks), on_done)
            path = output.write(survey.form, blocks, survey.bounds)
        return Outcome(path, path, "written", given.num_points, survey.num_points)

    def into_folder(
        self,
        jobs: Sequence[Job],
        output: Location,
        scratch: Location | None,
        overwrite: bool,
        cluster: Cluster,
    ) -> list[Outcome]:
        """Write each point to the output of the job whose input it stems from."""
        sources = [job.source for job in jobs]
        recipe = survey_recipe(self.recipe, sources)
        key = self._key(recipe, sources, output)

        @contextmanager
        def results(
            pending: Sequence[Job], staging: Location
        ) -> Iterator[Iterator[tuple[Job, Staged]]]:
            with scratch_folder(scratch or own_scratch(output), key) as folder:
                if not pending:
                    yield iter(())
                    return
                with cluster() as client:
                    site = self._site(client, folder)
                    given, inputs = load_apart(sources, site.workers, folder, self.needs)
                    by_job = dict(zip(jobs, inputs, strict=True))
                    wanted, survey = {job: by_job[job] for job in pending}, self._run(given, site)
                    calls = writing_calls(wanted, given, survey, self.at_once, site, staging)
                    with closing(site.workers.each("write", calls)) as staged:
                        yield staged

        return complete(results, jobs, output, recipe, overwrite, None)

    def _site(self, client: Any, folder: Location) -> Site:
        journal = None if self.recipe is None else Journal(folder)
        return Site(Workers(client, journal), folder, self.tile_size)

    def _run(self, survey: Survey, site: Site) -> Survey:
        if self.stages and INDEX in survey.form.attributes:
            raise taken_name(INDEX)
        if self.at_once is not None:
            rehearse(self.at_once, survey.form)  # so that the last step fails before the first runs
        for number, stage in enumerate(self.stages, 1):
            site.workers.heading = stage.name and f"{number}/{len(self.stages)} {stage.name}:"
            survey = stage.run(survey, site)
        site.workers.heading = ""
        return survey

    def _key(self, recipe: Any, sources: Sequence[Source], output: Location) -> str | None:
        """The same for two runs whose tasks are the same."""
        if recipe is None:
            return None
        choices = [(source.columns, source.attributes, source.window) for source in sources[:1]]
        facts = [raggedpc.__version__, recipe, choices, self.tile_size, output.resolve()]
        return hashlib.sha256(json.dumps(facts, default=str).encode()).hexdigest()[:32]


def own_scratch(output: Location) -> Location:
    """Among the records, where other kinds of run into that folder do not clear it away."""
    folder = output / FOLDER
    folder.mkdir(parents=True, exist_ok=True)
    return folder
