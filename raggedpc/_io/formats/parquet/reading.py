"""A Parquet file as clouds: a stored batch, or another program's table with a row per point."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from raggedpc._io.formats.parquet import schema
from raggedpc._io.formats.parquet.file import File, open_file
from raggedpc._io.formats.parquet.stored_batch import StoredBatch
from raggedpc._io.scan import Batch, Scan, Source, Summary, batch_of, join
from raggedpc._io.tables import columns
from raggedpc._io.tables.rows import needed_columns, scan_of

_TABLE_CHUNK_ROWS = 1 << 20


def read_batch(source: Source, clouds: Sequence[int] | None = None) -> Batch:
    """All clouds, or those with these ascending numbers, from only the row groups they are in."""
    with open_file(source.path, keep=clouds is not None) as file:
        if not _is_stored_batch(file):
            return batch_of([join(list(_read_table(file, source, None)))])
        stored = StoredBatch(file, source)
        return stored.read_all() if clouds is None else stored.read_some(clouds)


def read(source: Source, max_points: int | None) -> Iterator[Scan]:
    """A scan for each row of a stored batch, or for each run of a table's rows."""
    with open_file(source.path) as file:
        if _is_stored_batch(file):
            yield from StoredBatch(file, source).rows()
        else:
            yield from _read_table(file, source, max_points)


def summarize(source: Source) -> Summary:
    with open_file(source.path) as file:
        if not _is_stored_batch(file):
            return Summary((file.metadata.num_rows,))
        return Summary(tuple(StoredBatch(file, source).counts().tolist()))


def _is_stored_batch(file: File) -> bool:
    return file.recent.get(
        "kind", lambda: schema.HEADER_KEY in (file.metadata.metadata or {}), lambda _: 0
    )


def _read_table(file: File, source: Source, max_points: int | None) -> Iterator[Scan]:
    names = needed_columns(file.reader.schema_arrow, source.pick)
    if file.metadata.num_rows and _has_steady_types(file, names):
        runs = file.reader.iter_batches(max_points or _TABLE_CHUNK_ROWS, columns=names)
        tables = (columns.arrow().Table.from_batches([run]) for run in runs)
    else:
        tables = (table for table in [file.reader.read(names)])
    for table in tables:
        scan = scan_of(
            table.replace_schema_metadata(file.metadata.metadata), source.pick, source.path
        )
        yield replace(scan, metadata={"source": str(source.path), **scan.metadata})


def _has_steady_types(file: File, names: Sequence[str]) -> bool:
    """Whether any run of rows has the dtypes of the whole: no strings, lists or missing numbers."""
    types, footer = columns.arrow().types, file.metadata
    may_widen = set()
    for field in map(file.reader.schema_arrow.field, names):
        kind = getattr(field.type, "storage_type", field.type)
        kind = kind.value_type if types.is_fixed_size_list(kind) else kind
        if types.is_integer(kind) or types.is_boolean(kind):
            may_widen.add(field.name)
        elif not (types.is_floating(kind) or types.is_temporal(kind) or types.is_binary(kind)):
            return False
    for number in range(footer.num_columns):
        leaf = footer.schema.column(number)
        if leaf.max_definition_level and {leaf.path, leaf.path.partition(".list.")[0]} & may_widen:
            groups = map(footer.row_group, range(footer.num_row_groups))
            known = (group.column(number).statistics for group in groups)
            if not all(each and each.has_null_count and not each.null_count for each in known):
                return False
    return True
