"""One cloud in many files, as numbered blocks of points in the scratch folder."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from raggedpc import RaggedPointCloud
from raggedpc._basics.reference_systems import require_one_frame
from raggedpc._io import Dataset, read_chunks
from raggedpc._io.dataset import sources_of
from raggedpc._io.reading import joined
from raggedpc._io.scan import Array, Scan, Source, warn
from raggedpc._io.storage import Location, StorageOptions, common_folder
from raggedpc.distributed._cluster import Workers
from raggedpc.distributed._rows import as_rows, bounds_of, cast, form_of, one_point_like, union
from raggedpc.distributed._scratch import Piece, store

INDEX = "survey_index"

_CHUNK_POINTS = 1 << 18
# A block is what one task reads to fill tiles, and what the caller holds to write the output.
_BLOCK_BYTES = 1 << 25
# One point in this many stands for the survey when tiles are balanced.
_SAMPLE_STEP = 1000
# These tell how one file was encoded, so that files of one survey may well differ in them.
_ENCODING_KEYS = ("source", "las", "las_scale", "las_offset", "pcd_data")


@dataclass(frozen=True)
class Block:
    """Consecutive points of the survey, from index `start` on."""

    start: int
    points: Piece
    attributes: Piece  # apart, as a Poisson sample needs them only at the end
    form: Scan

    def read_points(self) -> Array:
        return cast(self.points.read(), self.form).points

    def read_attributes(self) -> Mapping[str, Array]:
        return cast(self.attributes.read(), self.form).attributes


@dataclass(frozen=True)
class Survey:
    blocks: list[Block]
    form: Scan  # no rows, but the dtypes and the metadata
    bounds: Array | None
    sample: Array

    @property
    def num_points(self) -> int:
        return sum(block.points.count for block in self.blocks)

    @property
    def starts(self) -> Array:
        return np.array([block.start for block in self.blocks], np.int64)


@dataclass(frozen=True)
class _Loaded:
    """A block before its place in the survey is known."""

    path: Location
    points: Piece
    attributes: Piece
    form: Scan
    metadata: list[Mapping[str, Any]]
    bounds: Array | None
    sample: Array


def as_dataset(paths: Any, storage_options: StorageOptions) -> Dataset:
    return paths if isinstance(paths, Dataset) else Dataset(paths, storage_options=storage_options)


def load(dataset: Dataset, workers: Workers, folder: Location) -> Survey:
    """Read every file once. Indices need true counts, which a header may not give."""
    files = workers.run("read", (partial(_load_file, each, folder) for each in sources_of(dataset)))
    loaded = [block for file in files for block in file]
    filled = [block for block in loaded if block.points.count]
    # A file without points has no say in the attributes or the metadata.
    deciding = filled or loaded[:1]
    if not deciding:
        return Survey([], Scan(np.empty((0, 3)), {}), None, np.empty((0, 3)))
    form = _common_form(deciding)
    starts = itertools.accumulate((block.points.count for block in filled), initial=0)
    return Survey(
        [
            Block(start, b.points, b.attributes, form)
            for b, start in zip(filled, starts, strict=False)
        ],
        Scan(form.points, form.attributes, _merged_metadata(deciding)),
        union(block.bounds for block in filled),
        np.concatenate([block.sample for block in deciding]),
    )


def _load_file(source: Source, folder: Location) -> list[_Loaded]:
    chunks = read_chunks(
        source.path,
        _CHUNK_POINTS,
        columns=source.columns,
        attributes=source.attributes,
        bounds=source.window,
    )
    return [_store_block(batch, source.path, folder) for batch in _in_blocks(chunks)]


def _store_block(batch: RaggedPointCloud, path: Location, folder: Location) -> _Loaded:
    rows = as_rows(batch)
    entries = zip(batch.metadata, batch.counts, strict=True)
    metadata = {repr(entry): entry for entry, count in entries if count or not len(rows)}
    # At random, since a fixed step could keep time with the scanner's lines.
    picks = np.random.default_rng(0).choice(len(rows), -(-len(rows) // _SAMPLE_STEP))
    return _Loaded(
        path,
        store(Scan(rows.points, {}), folder),
        store(Scan(rows.points[:, :0], rows.attributes), folder),
        form_of(rows),
        list(metadata.values()),
        bounds_of(rows),
        rows.points[picks],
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


def _common_form(blocks: Sequence[_Loaded]) -> Scan:
    """The attributes and dtypes that `read` gives for these files together."""
    forms = [one_point_like(block.form) for block in blocks]
    try:
        return form_of(as_rows(joined(forms, [block.path for block in blocks])))
    except ValueError as error:
        raise ValueError(f"{error}, as in raggedpc.open_dataset(paths, attributes=...)") from None


def _merged_metadata(blocks: Sequence[_Loaded]) -> dict[str, Any]:
    """Each key from the first cloud that has it, but the finest LAS scale of all."""
    entries = [(block.path, entry) for block in blocks for entry in block.metadata]
    require_one_frame(entries, timed="gps_time" in blocks[0].form.attributes)
    merged: dict[str, Any] = {}
    differing = set()
    for _, entry in entries:
        for key, value in entry.items():
            if key not in merged:
                merged[key] = value
            elif key not in ("crs", *_ENCODING_KEYS) and repr(value) != repr(merged[key]):
                differing.add(key)
    if differing:
        warn(f"the clouds differ in the metadata {sorted(differing)}; the survey keeps the first's")
    scales = [np.broadcast_to(e["las_scale"], 3) for _, e in entries if "las_scale" in e]
    if len(scales) > 1:
        merged["las_scale"] = np.min(scales, axis=0).tolist()
    if len(paths := {path for path, _ in entries}) > 1:
        merged["source"] = str(common_folder(list(paths)) or "")
    return merged
