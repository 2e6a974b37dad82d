"""Clouds as rows of a Parquet file."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, BinaryIO

import numpy as np

from raggedpc._io.formats.parquet import metadata, schema
from raggedpc._io.scan import Array, Batch, Scan
from raggedpc._io.storage import Location
from raggedpc._io.tables.columns import arrow

# A row group is what a reader must hold at once. No row is larger than a group.
_GROUP_POINTS = 1 << 17
_GROUP_BYTES = 1 << 25


def write_batch(stream: BinaryIO, batch: Batch) -> None:
    entries = batch.metadata or [{}] * (len(batch.row_splits) - 1)
    texts = [metadata.to_json(entry) for entry in entries]
    table = _Table(stream, batch.rows)
    try:
        table.add(batch.rows, batch.row_splits, texts)
    finally:
        table.close()


class Writer:
    """One cloud in chunks. Its fields and metadata follow `template`, which is not written."""

    def __init__(
        self, stream: BinaryIO, path: Location, template: Scan, bounds: Array | None
    ) -> None:
        self._metadata = metadata.to_json(template.metadata)
        self._table = _Table(stream, template)

    def append(self, scan: Scan) -> None:
        self._table.add(scan, np.array([0, len(scan)]), [self._metadata])
        self._metadata = None

    def close(self) -> None:
        self._table.close()

    def abandon(self) -> None:
        """Stop, before the stream closes: pyarrow would write to it when collected."""
        with suppress(OSError):
            self._table.close()


class _Table:
    def __init__(self, stream: BinaryIO, template: Scan) -> None:
        fields = schema.fields_of(template)
        self._fields = [field for field in fields if field.is_stored]
        self._schema = schema.schema_of(fields)
        point_bytes = sum(f.dtype.itemsize * math.prod(f.shape) for f in fields)
        self._group_points = max(1, min(_GROUP_POINTS, _GROUP_BYTES // point_bytes))
        self._writer = schema.parquet().ParquetWriter(
            stream,
            self._schema,
            compression=dict.fromkeys(_leaves(self._fields), "zstd"),
            use_dictionary=[schema.METADATA],
            write_statistics=[schema.CLOUD_ID, schema.NUM_POINTS],
            write_page_checksum=True,
        )

    def add(self, scan: Scan, row_splits: Array, texts: Sequence[str | None]) -> None:
        """Write clouds numbered from 0, cutting any that is larger than a row group."""
        pieces = np.maximum(-(-np.diff(row_splits) // self._group_points), 1)
        cloud_ids = np.repeat(np.arange(len(pieces)), pieces)
        piece = np.arange(len(cloud_ids)) - np.repeat(np.cumsum(pieces) - pieces, pieces)
        splits = np.append(row_splits[cloud_ids] + piece * self._group_points, len(scan))
        row_texts = np.where(piece == 0, np.array(texts, object)[cloud_ids], None)  # type: ignore[call-overload]
        first, room = 0, min(self._group_points, schema.SHARED_GROUP_POINTS)
        while first < len(cloud_ids):
            stop = max(int(np.searchsorted(splits, splits[first] + room, "right")) - 1, first + 1)
            rows = slice(first, stop)
            group = scan[splits[first] : splits[stop]]
            local_splits = splits[first : stop + 1] - splits[first]
            self._write_group(group, local_splits, cloud_ids[rows], row_texts[rows])
            first = stop

    def close(self) -> None:
        self._writer.close()

    def _write_group(self, scan: Scan, splits: Array, cloud_ids: Array, texts: Array) -> None:
        pa = arrow()
        arrays: Mapping[str, Any] = {"points": scan.points, **scan.attributes}
        columns = [
            pa.array(cloud_ids, pa.int64()),
            pa.array(np.diff(splits), pa.int64()),
            *(field.to_arrow(arrays[field.name], splits) for field in self._fields),
            pa.array(texts, pa.string()),
        ]
        self._writer.write_table(pa.Table.from_arrays(columns, schema=self._schema))


def _leaves(fields: Sequence[schema.Field]) -> list[str]:
    """Parquet's names for the columns with values. The other two are too short to compress."""
    lists = [f.column + ".list.element" * (1 + len(f.stored_as[1])) for f in fields]
    return [*lists, schema.METADATA]
