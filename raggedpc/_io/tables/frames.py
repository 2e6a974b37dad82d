"""Between a batch and a table in memory."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from raggedpc._basics.coordinates import require_finite
from raggedpc._cloud.cloud import RaggedPointCloud
from raggedpc._io.scan import Scan
from raggedpc._io.tables import columns
from raggedpc._io.tables.rows import scan_of

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")


def from_table(cls: type[RaggedPointCloud], table: Any, cloud_id: str | None) -> RaggedPointCloud:
    table = _as_arrow(table)
    if cloud_id is None:
        scan = scan_of(table, list, "table")
        return cls(scan.points, attributes=scan.attributes, metadata=[scan.metadata])
    ids, clouds = np.unique(_ids(table, cloud_id), return_inverse=True)
    scan = scan_of(table.drop_columns([cloud_id]), list, "table")
    order = np.argsort(clouds, kind="stable")
    row_splits = np.searchsorted(clouds[order], np.arange(len(ids) + 1))
    rows: Scan = scan.take(order)
    require_finite(rows.points, row_splits, "table", order)
    keys = ids if ids.dtype.kind in "mM" else ids.tolist()
    metadata = [{**scan.metadata, cloud_id: key} for key in keys]
    batch = cls(rows.points, row_splits, attributes=rows.attributes, metadata=metadata)
    batch._source_indices = order
    return batch


def to_table(pc: RaggedPointCloud) -> Any:
    pc = pc.to("cpu")
    arrays = {"cloud_id": pc.cloud_ids, **dict(zip("xyz", pc.points.T, strict=True))}
    table = {name: columns.from_numpy(name, values) for name, values in arrays.items()}
    for name, values in pc.attributes.items():
        column = name
        while column in table or (column != name and column in pc.attributes):
            column += "_"
        table[column] = columns.from_numpy(name, values)
    return columns.arrow().table(table)


def _as_arrow(table: Any) -> Any:
    pa = columns.arrow()
    try:
        converted = pa.table(table)
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise (TypeError if isinstance(error, TypeError) else ValueError)(
            "table must be a pandas or Polars DataFrame, an Arrow table or a dict of columns, "
            f"with one type in each column, got {type(table).__name__} ({error})"
        ) from error
    # What pandas adds once rows have been filtered.
    return converted.drop_columns(list(filter(_UNNAMED_INDEX.fullmatch, converted.column_names)))


def _ids(table: Any, name: str) -> Any:
    if not isinstance(name, str):
        raise TypeError(f"cloud_id must be the name of a column, got {type(name).__name__}")
    if table.column_names.count(name) != 1:
        raise ValueError(f"cloud_id must name one of {table.column_names}, got {name!r}")
    column = columns.plain(table[name])
    if missing := columns.compute().is_null(column, nan_is_null=True).to_numpy().sum():
        raise ValueError(f"column {name!r} is missing in {missing:,} rows; fill or drop those")
    ids = columns.to_numpy(name, column, [])
    if ids is None or ids.ndim != 1:
        raise ValueError(f"column {name!r} must hold numbers, times or strings, got {column.type}")
    return ids
