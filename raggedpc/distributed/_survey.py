"""Reading many files into the scratch folder, as one cloud."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from raggedpc import RaggedPointCloud
from raggedpc._basics.merged_metadata import merged_metadata
from raggedpc._io import read_chunks
from raggedpc._io.reading import attribute_kinds, joined
from raggedpc._io.scan import Array, Scan, Source, warn
from raggedpc._io.storage import Location, common_folder
from raggedpc.distributed._blocks import ROW, FileBlock, Survey, sample_of, with_attribute
from raggedpc.distributed._rows import as_rows, bounds_of, form_of, one_point_like, union
from raggedpc.distributed._scratch import Piece, store
from raggedpc.distributed._workers import Workers

_CHUNK_POINTS = 1 << 18
# A block is what one task reads to fill tiles, and what is held at a time to write an output.
_BLOCK_BYTES = 1 << 25


@dataclass(frozen=True)
class _Stored:
    """A block before its place in the survey is known."""

    points: Piece
    attributes: Piece
    form: Scan
    metadata: list[Mapping[str, Any]]
    bounds: Array | None
    sample: Array


@dataclass(frozen=True)
class Input:
    """One file, with its own attributes and metadata in `form`, and its blocks in the survey."""

    form: Scan
    blocks: Sequence[FileBlock]


_Named = Sequence[tuple[Location, _Stored]]


def load(sources: Sequence[Source], workers: Workers, folder: Location) -> Survey:
    """The files as one cloud with all attributes, which they must share."""
    stored = [each for file in _read(sources, workers, folder) for each in file]
    form = _common_form(_deciding(stored))
    metadata, differing = _metadata(_deciding(stored), timed="gps_time" in form.attributes)
    if differing:
        warn(f"the clouds differ in the metadata {sorted(differing)}; the survey keeps the first's")
    return _survey(stored, form, metadata)


def load_apart(
    sources: Sequence[Source], workers: Workers, folder: Location, needs: Collection[str] | None
) -> tuple[Survey, list[Input]]:
    """The files as one cloud that can go back to them, and each file.

    The cloud has `ROW`, and of the attributes that all files share the `needs`, by default all.
    """
    files = _read(sources, workers, folder)
    stored = [each for file in files for each in file]
    deciding = _deciding(stored)
    kinds = [attribute_kinds(block.form.attributes) for _, block in deciding]
    shared = [n for n, kind in kinds[0].items() if all(own.get(n) == kind for own in kinds)]
    for name in sorted({*(needs or ())} - {*shared}):
        if having := [path for (path, _), own in zip(deciding, kinds, strict=True) if name in own]:
            raise ValueError(
                f"a step uses the attribute {name!r} of {having[0]}, but another file lacks it or "
                f"has another kind; pass attributes={shared} to load what all files share"
            )
    # Where one is missing, a step that fails for it can then name all that there are.
    names = shared if needs is None or {*needs} - {*shared} else [n for n in shared if n in needs]
    form = _common_form(deciding, names)
    if any(ROW in block.form.attributes for _, block in stored):
        raise taken_name(ROW)
    metadata, _ = _metadata(deciding, timed=needs is None and "gps_time" in names)
    survey = _survey(stored, with_attribute(form, ROW, np.arange(0, dtype=np.int64)), metadata)
    blocks = (block for block in survey.blocks if isinstance(block, FileBlock))
    inputs = []
    for file in files:
        own = _common_form(_deciding(file))
        own = replace(own, metadata=_metadata(_deciding(file), timed=False)[0])
        inputs.append(Input(own, [next(blocks) for _, block in file if block.points.count]))
    return survey, inputs


def taken_name(name: str) -> ValueError:
    return ValueError(
        f"the files have an attribute {name!r}, a name that tiles need; rename it, or leave it "
        "out with raggedpc.open_dataset(paths, attributes=...)"
    )


def _read(sources: Sequence[Source], workers: Workers, folder: Location) -> list[_Named]:
    """Read every file once. Indices need true counts, which a header may not give."""
    files = workers.run("read", (partial(_store_file, source, folder) for source in sources))
    named = zip(sources, files, strict=True)
    return [[(source.path, block) for block in blocks] for source, blocks in named]


def _deciding(stored: _Named) -> _Named:
    """A file without points has no say in the attributes or the metadata."""
    return [(path, block) for path, block in stored if block.points.count] or stored[:1]


def _survey(stored: _Named, form: Scan, metadata: Mapping[str, Any]) -> Survey:
    filled = [block for _, block in stored if block.points.count]
    starts = itertools.accumulate((block.points.count for block in filled), initial=0)
    return Survey(
        [
            FileBlock(start, form, number, block.points, block.attributes)
            for number, (block, start) in enumerate(zip(filled, starts, strict=False))
        ],
        replace(form, metadata=metadata),
        union(block.bounds for block in filled),
        np.concatenate([form.points, *(block.sample for block in filled)]),
    )


def _store_file(source: Source, folder: Location) -> list[_Stored]:
    chunks = read_chunks(
        source.path,
        _CHUNK_POINTS,
        columns=source.columns,
        attributes=source.attributes,
        bounds=source.window,
    )
    stored = [_store_block(batch, folder) for batch in _in_blocks(chunks)]
    return stored or [_store_block(RaggedPointCloud(np.empty((0, 3))), folder)]


def _store_block(batch: RaggedPointCloud, folder: Location) -> _Stored:
    rows = as_rows(batch)
    entries = zip(batch.metadata, batch.counts, strict=True)
    metadata = {repr(entry): entry for entry, count in entries if count or not len(rows)}
    return _Stored(
        store(Scan(rows.points, {}), folder),
        store(Scan(rows.points[:, :0], rows.attributes), folder),
        form_of(rows),
        list(metadata.values()),
        bounds_of(rows),
        sample_of(rows.points),
    )


def _in_blocks(chunks: Iterable[RaggedPointCloud]) -> Iterator[RaggedPointCloud]:
    waiting, size = [], 0
    for chunk in chunks:
        waiting.append(chunk)
        size += sum(values.nbytes for values in (chunk.points, *chunk.attributes.values()))
        if size >= _BLOCK_BYTES:
            yield RaggedPointCloud.concatenate(waiting)
            waiting, size = [], 0
    if waiting:
        yield RaggedPointCloud.concatenate(waiting)


def _common_form(stored: _Named, names: Sequence[str] | None = None) -> Scan:
    """The attributes, or those with these names, and the dtypes that `read` gives for the files."""
    forms = [block.form for _, block in stored]
    if names is not None:
        forms = [Scan(form.points, {n: form.attributes[n] for n in names}) for form in forms]
    try:
        return form_of(as_rows(joined([*map(one_point_like, forms)], [path for path, _ in stored])))
    except ValueError as error:
        raise ValueError(f"{error}, as in raggedpc.open_dataset(paths, attributes=...)") from None


def _metadata(stored: _Named, *, timed: bool) -> tuple[dict[str, Any], set[str]]:
    entries = [(path, entry) for path, block in stored for entry in block.metadata]
    merged, differing = merged_metadata(entries, timed=timed)
    if len(paths := {path for path, _ in entries}) > 1:
        merged["source"] = str(common_folder(list(paths)) or "")
    return merged, differing - {"source"}
