"""One output file for all input files."""

from __future__ import annotations

import hashlib
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

from raggedpc._io.bulk.into_folder import Listener, complete
from raggedpc._io.bulk.jobs import Function, Job, Outcome, require_writer, running, stage
from raggedpc._io.bulk.naming import distinct, refuse_inputs_as_outputs
from raggedpc._io.bulk.staging import staging_in
from raggedpc._io.dataset import Dataset, sources_of
from raggedpc._io.formats import stores_batches
from raggedpc._io.paths import Paths
from raggedpc._io.reading import joined, read
from raggedpc._io.scan import Source
from raggedpc._io.storage import (
    Location,
    PathLike,
    as_location,
    publish,
    remove_tree,
    require_writable,
)


def process_into_file(
    function: Function,
    inputs: Dataset | Paths,
    output: PathLike,
    *,
    recipe: Any = None,
    overwrite: bool = False,
    executor: Executor | None = None,
    on_outcome: Listener | None = None,
) -> list[Outcome]:
    """As `process_files`, but into the file `output`, which must be Parquet for several inputs.

    Their results wait in a hidden folder beside it, from which a killed run resumes. Those of the
    inputs that did not fail are then joined in memory.
    """
    target, sources = as_location(output).absolute(), distinct(sources_of(inputs))
    if len(sources) > 1 and not stores_batches(target):
        raise ValueError(
            f"{target} holds one cloud, but there are {len(sources)} inputs; write to a folder, or "
            "to a .parquet file"
        )
    require_writer(target.suffix)
    refuse_inputs_as_outputs(sources, [target])
    target.parent.mkdir(parents=True, exist_ok=True)
    require_writable(target, overwrite)
    with staging_in(target.parent) as staging:
        if len(sources) == 1:
            with running(function, [Job(sources[0], target)], staging, executor) as results:
                _, (outcome, staged) = next(results)
            if staged is not None:
                publish(staged, target, overwrite=overwrite)
            if on_outcome is not None:
                on_outcome(outcome)
            return [outcome]
        parts = target.with_name(f".{target.name}.parts")
        named = zip(sources, _part_names(sources), strict=True)
        jobs = [Job(source, parts / name) for source, name in named]
        run = partial(running, function, executor=executor)
        outcomes = complete(run, jobs, parts, recipe, True, on_outcome)
        try:
            _join(
                [each for each in outcomes if each.status != "failed"], target, staging, overwrite
            )
        except ValueError:
            remove_tree(parts)  # No second run would mend this, unlike a kill or a full disk.
            raise
        remove_tree(parts)
    return [replace(outcome, output=target) for outcome in outcomes]


def _part_names(sources: Sequence[Source]) -> Iterator[str]:
    seen: Counter[str] = Counter()
    for source in sources:
        name = hashlib.sha256(os.fsencode(str(source.path))).hexdigest()
        # URLs that differ only in their queries print alike.
        yield f"{name}{seen[name] or ''}.parquet"
        seen[name] += 1


def _join(parts: Sequence[Outcome], target: Location, staging: Location, overwrite: bool) -> None:
    if parts:
        batch = joined([read(part.output) for part in parts], [part.source for part in parts])
        publish(stage(batch, target, staging), target, overwrite=overwrite)
