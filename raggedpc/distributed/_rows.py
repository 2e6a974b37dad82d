"""Runs of points from different files or tiles, brought to one form."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from raggedpc import RaggedPointCloud
from raggedpc._io.scan import Array, Scan


def as_rows(batch: RaggedPointCloud) -> Scan:
    return Scan(batch.points, dict(batch.attributes))


def as_cloud(rows: Scan, form: Scan) -> RaggedPointCloud:
    return RaggedPointCloud(rows.points, attributes=rows.attributes, metadata=[form.metadata])


def form_of(rows: Scan) -> Scan:
    """No rows, but these attributes and dtypes. A slice would keep the arrays alive."""
    return rows.take(np.arange(0))


def one_point_like(form: Scan) -> RaggedPointCloud:
    """A stand-in for rows of this form when batches are joined, where no rows would have no say."""
    attributes = {name: _one_row(values) for name, values in form.attributes.items()}
    return RaggedPointCloud(_one_row(form.points), attributes=attributes)


def cast(rows: Scan, form: Scan) -> Scan:
    """The rows in the dtypes of `form`, for the attributes that it has too."""
    attributes = {
        name: values.astype(form.attributes.get(name, values).dtype, copy=False)
        for name, values in rows.attributes.items()
    }
    return Scan(rows.points.astype(form.points.dtype, copy=False), attributes)


def bounds_of(rows: Scan) -> Array | None:
    if len(rows) == 0:
        return None
    return np.array([[axis.min(), axis.max()] for axis in rows.points.T], np.float64).T


def union(bounds: Iterable[Array | None]) -> Array | None:
    boxes = [box for box in bounds if box is not None]
    return np.array([np.min(boxes, axis=0)[0], np.max(boxes, axis=0)[1]]) if boxes else None


def _one_row(values: Array) -> Array:
    return np.zeros((1, *values.shape[1:]), values.dtype)
