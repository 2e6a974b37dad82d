"""A survey cut into a file for each window, as `blocks` cuts a cloud."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np

from raggedpc import RaggedArray
from raggedpc._basics.row_splits import chunk_bounds
from raggedpc._io.bulk.into_folder import complete
from raggedpc._io.bulk.jobs import Job, Outcome, Staged, attempt
from raggedpc._io.bulk.naming import refuse_inputs_as_outputs
from raggedpc._io.bulk.resume_records import survey_recipe
from raggedpc._io.scan import Array, Scan, Source
from raggedpc._io.storage import Location
from raggedpc._ops.regrouping import Windows, window_groups
from raggedpc.distributed._blocks import Block, collect, count_of
from raggedpc.distributed._chain import Cluster, own_scratch
from raggedpc.distributed._output import stage_rows
from raggedpc.distributed._scratch import Piece, PieceWriter, discarding, scratch_folder
from raggedpc.distributed._survey import load
from raggedpc.distributed._workers import Workers

# One task writes small windows until they add up to this. A file costs as much as _FILE_POINTS.
_TASK_POINTS, _FILE_POINTS = 1_000_000, 10_000

_Shares = Sequence[tuple[Job, Sequence[Piece]]]


@dataclass(frozen=True)
class Cut:
    windows: Windows
    min_points: int
    suffix: str

    def into_folder(
        self,
        sources: Sequence[Source],
        output: Location,
        scratch: Location | None,
        overwrite: bool,
        cluster: Cluster,
    ) -> tuple[list[Outcome], int]:
        """An outcome for each window, under its output's name, and the survey's count of points."""
        recipe = survey_recipe(["tile", *self.windows], sources)
        with scratch_folder(scratch or own_scratch(output)) as folder, cluster() as client:
            workers = Workers(client)
            survey = load(sources, workers, folder)
            calls = (partial(self._split, block, folder) for block in survey.blocks)
            found = workers.run("split", calls, discarding(b.used_up() for b in survey.blocks))
            jobs = {
                Job(sources[0], output / self._name(window)): pieces
                for window, pieces in sorted(collect(found).items())
                if count_of(pieces) >= self.min_points
            }
            refuse_inputs_as_outputs(sources, [job.output for job in jobs])

            @contextmanager
            def results(
                pending: Sequence[Job], staging: Location
            ) -> Iterator[Iterator[tuple[Job, Staged]]]:
                shares = [(job, jobs[job]) for job in pending]
                costs = np.array([count_of(pieces) + _FILE_POINTS for _, pieces in shares], int)
                write = partial(_write, survey.form, survey.bounds, staging)
                calls = (partial(write, shares[a:b]) for a, b in chunk_bounds(costs, _TASK_POINTS))
                with closing(workers.each("write", calls)) as staged:
                    yield chain.from_iterable(staged)

            outcomes = complete(results, list(jobs), output, recipe, overwrite, None)
        return [replace(each, source=each.output) for each in outcomes], survey.num_points

    def _split(self, block: Block, folder: Location) -> dict[tuple[int, int], Piece]:
        rows = block.read()
        points = RaggedArray.from_counts(rows.points, [len(rows)])
        groups, numbers = window_groups(points, self.windows, 1)
        members = np.split(groups.indices, groups.row_splits[1:])
        with PieceWriter(folder) as scratch:
            return {
                (i, j): scratch.add(rows.take(own))
                for (i, j), own in zip(numbers.T.tolist(), members, strict=False)
            }

    def _name(self, window: tuple[int, int]) -> str:
        x, y = (at * stride for at, stride in zip(window, self.windows.stride, strict=True))
        return f"x{x:.15g}_y{y:.15g}{self.suffix}"


def _write(
    form: Scan, bounds: Array | None, staging: Location, shares: _Shares
) -> list[tuple[Job, Staged]]:
    def write(job: Job, pieces: Sequence[Piece]) -> tuple[Location, int, int]:
        rows, count = (piece.read() for piece in pieces), count_of(pieces)
        return stage_rows(form, rows, bounds, job.output, staging), count, count

    return [(job, attempt(job, staging, partial(write, job, pieces))) for job, pieces in shares]
