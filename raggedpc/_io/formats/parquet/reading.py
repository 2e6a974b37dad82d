"""Rows of a Parquet file as clouds: a stored batch, or a plain table with x, y and z."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from raggedpc._basics.settings import get_num_threads
from raggedpc._io import fields
from raggedpc._io.formats.parquet import metadata, schema
from raggedpc._io.scan import Array, Batch, Scan, Source, Summary, join, warn
from raggedpc._io.storage import open_for_arrow

_TABLE_CHUNK_ROWS = 1 << 20


class _File:
    """An open file, whose row groups several threads can decode at once."""

    def __init__(self, stream: Any) -> None:
        self._new_reader = partial(
            schema.parquet().ParquetFile, stream, page_checksum_verification=True
        )
        self.reader = self._new_reader()
        self.metadata = self.reader.metadata

    def read_groups(self, groups: Array, columns: list[str]) -> Any:
        """One reader shares out only columns, and the points' column is most of the work."""
        threads = get_num_threads()
        shares = min(threads, len(groups))

        def read_share(share: Array) -> Any:
            reader = self._new_reader(metadata=self.metadata)  # A reader serves one thread.
            return reader.read_row_groups(share.tolist(), columns, use_threads=threads > shares)

        if shares > 1:
            first, *others = np.array_split(groups, shares)
            # No thread can start once the interpreter is exiting.
            with suppress(RuntimeError), ThreadPoolExecutor(len(others)) as pool:
                tables = pool.map(read_share, others)
                return schema.arrow().concat_tables([read_share(first), *tables])
        return self.reader.read_row_groups(groups.tolist(), columns, use_threads=threads > 1)


def read_batch(source: Source, clouds: Sequence[int] | None = None) -> Batch:
    """All clouds, or those with these ascending numbers, from only the row groups they are in."""
    with _open(source) as file:
        if not _is_stored_batch(file):
            scan = join(list(_read_table(file, source, None)))
            return Batch(scan, np.array([0, len(scan)]), [scan.metadata])
        stored = _StoredBatch(file, source)
        return stored.read_all() if clouds is None else stored.read_some(clouds)


def read(source: Source, max_points: int | None) -> Iterator[Scan]:
    """A scan for each row of the file."""
    with _open(source) as file:
        if _is_stored_batch(file):
            yield from _StoredBatch(file, source).rows()
        else:
            yield from _read_table(file, source, max_points)


def summarize(source: Source) -> Summary:
    with _open(source) as file:
        if not _is_stored_batch(file):
            return Summary((file.metadata.num_rows,))
        stored = _StoredBatch(file, source)
        return Summary(tuple(np.diff(_cloud_splits(stored.cloud_ids, stored.counts)).tolist()))


@contextmanager
def _open(source: Source) -> Iterator[_File]:
    errors = (schema.arrow().ArrowException, OSError, KeyError)
    try:
        with open_for_arrow(source.path) as stream:
            yield _File(stream)
    except errors as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        raise ValueError(f"the file is truncated, damaged or not Parquet ({error})") from error


def _is_stored_batch(file: _File) -> bool:
    return schema.HEADER_KEY in (file.metadata.metadata or {})


class _StoredBatch:
    def __init__(self, file: _File, source: Source) -> None:
        self._file = file
        points, *others = schema.parse_header(file.metadata.metadata[schema.HEADER_KEY])
        attributes = {field.name: field for field in others}
        self._fields = [points, *(attributes[name] for name in source.pick(list(attributes)))]
        index = file.reader.read([schema.CLOUD_ID, schema.NUM_POINTS], use_threads=False)
        self.cloud_ids = index[schema.CLOUD_ID].to_numpy()
        self.counts = index[schema.NUM_POINTS].to_numpy()
        steps = np.diff(self.cloud_ids, prepend=0)
        if not np.isin(steps, (0, 1)).all() or steps[:1].any() or (self.counts < 0).any():
            raise ValueError(
                f"{schema.CLOUD_ID} must count up from 0 without gaps, and {schema.NUM_POINTS} "
                "cannot be negative"
            )
        groups = [file.metadata.row_group(group) for group in range(file.metadata.num_row_groups)]
        self._num_groups = len(groups)
        self._group_of_row = np.repeat(np.arange(len(groups)), _rows_in(groups, len(self.counts)))

    def read_all(self) -> Batch:
        scan, texts = self._read_groups(np.arange(self._num_groups), self.counts)
        return _batch(scan, self.cloud_ids, self.counts, texts)

    def read_some(self, clouds: Sequence[int]) -> Batch:
        wanted = np.isin(self.cloud_ids, clouds)
        groups = np.unique(self._group_of_row[wanted])
        loaded = np.isin(self._group_of_row, groups)
        scan, texts = self._read_groups(groups, self.counts[loaded])
        if not wanted[loaded].all():
            scan = scan.take(np.flatnonzero(np.repeat(wanted[loaded], self.counts[loaded])))
        return _batch(scan, self.cloud_ids[wanted], self.counts[wanted], texts[wanted[loaded]])

    def rows(self) -> Iterator[Scan]:
        cloud: int | None = None
        entry: Mapping[str, Any] = {}
        starts = np.searchsorted(self._group_of_row, np.arange(self._num_groups + 1))
        for group in range(self._num_groups):
            rows = slice(starts[group], starts[group + 1])
            counts = self.counts[rows]
            scan, texts = self._read_groups(np.array([group]), counts)
            ends = np.cumsum(counts)
            for cloud_id, count, end, text in zip(
                self.cloud_ids[rows], counts, ends, texts, strict=True
            ):
                if cloud_id != cloud:
                    cloud, entry = cloud_id, metadata.from_json(text)
                yield replace(scan[end - count : end], metadata=entry)

    def _read_groups(self, groups: Array, counts: Array) -> tuple[Scan, Array]:
        """The points of these row groups, and the metadata text of each of their rows."""
        columns = [field.column for field in self._fields if field.is_stored]
        table = self._file.read_groups(groups, [*columns, schema.METADATA])
        arrays = {
            field.name: field.from_arrow(table[field.column], counts)
            if field.is_stored
            else np.empty((int(counts.sum()), *field.shape), field.dtype)
            for field in self._fields
        }
        return Scan(arrays.pop("points"), arrays), table[schema.METADATA].to_numpy()


def _rows_in(groups: Sequence[Any], total: int) -> list[int]:
    rows = [group.num_rows for group in groups]
    if sum(rows) != total or min(rows, default=0) < 0:
        raise ValueError(f"the row groups claim {sum(rows):,} rows, but hold {total:,}")
    return rows


def _first_rows(cloud_ids: Array) -> Array:
    return np.flatnonzero(np.diff(cloud_ids, prepend=-1))


def _cloud_splits(cloud_ids: Array, counts: Array) -> Array:
    return np.append((np.cumsum(counts) - counts)[_first_rows(cloud_ids)], counts.sum())


def _batch(scan: Scan, cloud_ids: Array, counts: Array, texts: Array) -> Batch:
    texts = texts[_first_rows(cloud_ids)]
    entries = [metadata.from_json(text) for text in texts] if texts.any() else None
    return Batch(scan, _cloud_splits(cloud_ids, counts), entries)


def _read_table(file: _File, source: Source, max_points: int | None) -> Iterator[Scan]:
    """Another program's table, with a row per point."""
    pa, columns = schema.arrow(), file.reader.schema_arrow
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)
    numeric = [c.name for c in columns if any(is_kind(c.type) for is_kind in kinds)]
    layout = fields.picked_layout(numeric, source)
    if source.attributes is None and (others := [n for n in columns.names if n not in numeric]):
        warn(f"{source.path}: left out the columns {others}, which do not hold single numbers")
    used = {column: numeric[column] for column in fields.used_columns(layout)}
    tables = file.reader.iter_batches(max_points or _TABLE_CHUNK_ROWS, columns=list(used.values()))
    for table in tables if file.metadata.num_rows else [columns.empty_table()]:
        # Missing values become NaN.
        arrays = {
            column: (table[name].cast("float64") if table[name].null_count else table[name])
            for column, name in used.items()
        }
        values = {c: array.to_numpy(zero_copy_only=False) for c, array in arrays.items()}
        yield fields.assemble(layout, values, {"source": str(source.path)})
