"""The rows of a stored batch as clouds."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from raggedpc._basics.row_splits import expand_ranges, splits_from_counts
from raggedpc._io.formats.parquet import metadata, schema
from raggedpc._io.formats.parquet.file import File
from raggedpc._io.recent import MOST_BYTES
from raggedpc._io.scan import Array, Batch, Scan, Source, join


class _Index:
    """Which rows each cloud and each row group has, and where each row's points are."""

    def __init__(self, file: File) -> None:
        self.fields = schema.parse_header(file.metadata.metadata[schema.HEADER_KEY])
        table = file.reader.read([schema.CLOUD_ID, schema.NUM_POINTS], use_threads=False)
        cloud_ids, self.counts = (np.array(column) for column in table.columns)
        steps = np.diff(cloud_ids, prepend=0)
        if not np.isin(steps, (0, 1)).all() or steps[:1].any() or (self.counts < 0).any():
            raise ValueError(
                f"{schema.CLOUD_ID} must count up from 0 without gaps, and {schema.NUM_POINTS} "
                "cannot be negative"
            )
        sizes = [file.metadata.row_group(at).num_rows for at in range(file.metadata.num_row_groups)]
        if sum(sizes) != len(cloud_ids) or min(sizes, default=0) < 0:
            raise ValueError(f"the row groups claim {sum(sizes):,} rows, but hold {len(table):,}")
        self.group_rows = np.cumsum([0, *sizes])
        self.cloud_rows = np.append(np.flatnonzero(np.diff(cloud_ids, prepend=-1)), len(cloud_ids))
        self.row_points = splits_from_counts(self.counts)

    def size(self) -> int:
        return min(4 * self.counts.nbytes, MOST_BYTES // 4)


class StoredBatch:
    def __init__(self, file: File, source: Source) -> None:
        self._file = file
        self._index = file.recent.get("index", lambda: _Index(file), _Index.size)
        points, *others = self._index.fields
        attributes = {field.name: field for field in others}
        self._fields = [points, *(attributes[name] for name in source.pick(list(attributes)))]

    def counts(self) -> Array:
        return np.diff(self._index.row_points[self._index.cloud_rows])

    def read_all(self) -> Batch:
        index = self._index
        scan, texts = self._read_groups(np.arange(len(index.group_rows) - 1), index.counts)
        return _batch(scan, index.counts, texts, index.cloud_rows)

    def read_some(self, clouds: Sequence[int]) -> Batch:
        index = self._index
        if len(clouds) and clouds[-1] >= len(index.cloud_rows) - 1:
            raise ValueError("the file has lost clouds since it was opened; open it again")
        rows, cloud_rows = _ranges(index.cloud_rows, np.asarray(clouds, np.int64))
        group_of_row = np.searchsorted(index.group_rows, rows, side="right") - 1
        groups, firsts = np.unique(group_of_row, return_index=True)
        if any(map(self._is_crowded, groups)):
            shares = zip(groups[:, None], np.split(rows, firsts[1:]), strict=True)
            scans, texts = zip(*(self._read_rows(*share) for share in shares), strict=True)
            return _batch(join(scans), index.counts[rows], np.concatenate(texts), cloud_rows)
        scan, row_texts = self._read_rows(groups, rows)
        return _batch(scan, index.counts[rows], row_texts, cloud_rows)

    def rows(self) -> Iterator[Scan]:
        index = self._index
        first_rows = set(index.cloud_rows.tolist())
        entry: Mapping[str, Any] = {}
        for group in range(len(index.group_rows) - 1):
            first, stop = index.group_rows[group : group + 2]
            scan, texts = self._read_groups(np.array([group]), index.counts[first:stop])
            splits = index.row_points[first : stop + 1] - index.row_points[first]
            for at, text in enumerate(texts):
                if first + at in first_rows:
                    entry = metadata.from_json(text)
                yield replace(scan[splits[at] : splits[at + 1]], metadata=entry)

    def _is_crowded(self, group: int) -> bool:
        """Whether it has more clouds than we put together, as a file of the first release may."""
        first, stop = self._index.group_rows[group : group + 2]
        points = self._index.row_points[stop] - self._index.row_points[first]
        return bool(stop - first > 1 and points > schema.SHARED_GROUP_POINTS)

    def _read_rows(self, groups: Array, rows: Array) -> tuple[Scan, Array]:
        """A copy of these rows, which are in these groups."""
        loaded, _ = _ranges(self._index.group_rows, groups)
        counts = self._index.counts[loaded]
        if len(groups) == 1 and self._is_crowded(groups[0]):
            part = (int(groups[0]), *(field.name for field in self._fields))
            scan, texts = self._file.recent.get(
                part, lambda: self._read_groups(groups, counts), _decoded_size
            )
        else:
            scan, texts = self._read_groups(groups, counts)
            if len(rows) == len(loaded):
                return scan, texts
        places = np.searchsorted(loaded, rows)
        return scan.take(_ranges(splits_from_counts(counts), places)[0]), texts[places]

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


def _ranges(splits: Array, picked: Array) -> tuple[Array, Array]:
    if len(picked) == 1:  # As a data loader asks, for which array calls are most of the cost.
        positions = np.arange(splits[picked[0]], splits[picked[0] + 1])
        return positions, np.array([0, len(positions)])
    return expand_ranges(splits[picked], splits[picked + 1] - splits[picked])


def _decoded_size(decoded: tuple[Scan, Array]) -> int:
    scan, texts = decoded
    arrays = (scan.points, *scan.attributes.values())
    return sum(array.nbytes for array in arrays) + sum(len(text or "") for text in texts)


def _batch(scan: Scan, counts: Array, texts: Array, cloud_rows: Array) -> Batch:
    texts = texts[cloud_rows[:-1]]
    entries = [metadata.from_json(text) for text in texts] if texts.any() else None
    return Batch(scan, splits_from_counts(counts)[cloud_rows], entries)
