"""What every search shares: checking its queries, and wrapping its pairs."""

from typing import Any

import numpy as np

from raggedpc._backends.array_calls import take_square_roots
from raggedpc._backends.pairs import allocate_pairs
from raggedpc._backends.protocol.pairs import METRICS, Pairs, Queries
from raggedpc._basics.coordinates import as_points, require_finite
from raggedpc._basics.devices import CPU, Array, namespace, on_own_device, require_device
from raggedpc._basics.row_splits import as_row_splits
from raggedpc._basics.validation import as_choice, as_flag, as_one_or_each, require_searchable
from raggedpc._types.awkward_layouts import has_lists
from raggedpc._types.box_rows import BoxRows
from raggedpc._types.jagged import unwrap_rows
from raggedpc._types.neighbors import Neighbors
from raggedpc._types.ragged_array import RaggedArray


def is_batch(value: Any) -> bool:
    """Whether it is a `RaggedPointCloud`, which this layer cannot import."""
    return hasattr(value, "_ragged") and not isinstance(value, BoxRows)


@on_own_device
def query_points(points: RaggedArray, queries: Any) -> RaggedArray | None:
    """The user's `queries` as checked rows of points, or None for the points themselves."""
    if queries is None:
        return None
    if has_lists(queries) and queries.ndim > 2:
        queries = RaggedArray._trusted(*unwrap_rows(queries, "queries", points.device))
    if is_batch(queries):  # checked when it was made
        rows = queries._ragged
    elif isinstance(queries, RaggedArray):
        rows = RaggedArray._trusted(as_points(queries.values, "queries"), queries.row_splits)
        require_finite(rows.values, rows.row_splits, "queries")
    elif len(points) == 1:
        flat = as_points(queries, "queries", points.device)
        splits = as_row_splits([0, len(flat)], len(flat), points.device, validate=False)
        require_finite(flat, splits, "queries")
        rows = RaggedArray._trusted(flat, splits)
    else:
        raise TypeError(
            f"queries must be a RaggedPointCloud of {len(points)} clouds, got "
            f"{type(queries).__name__}. A plain (Q, 3) array will do only for one cloud."
        )
    require_device(rows.device, points.device, "queries")
    if len(rows) != len(points):
        raise ValueError(
            f"queries must have as many clouds as the batch, {len(points)}, got {len(rows)}"
        )
    return rows


def as_radii(value: Any, name: str, num_queries: int, device: str) -> Array:
    """float64, one or one for each query. A plain number stays on the host, and costs no call."""
    device = CPU if np.isscalar(value) else device
    return as_one_or_each(value, name, num_queries, "query", device, sign="non-negative")


@on_own_device
def as_queries(
    points: RaggedArray,
    queries: RaggedArray | None,
    radii: Array | None,
    metric: Any = "L2",
    exclude_self: Any = False,
) -> Queries:
    """A back end's queries, from `query_points` and float64 radii; None means no bound.

    Their dtype is the one to search in: float64 if either side is.
    """
    metric = as_choice(metric, "metric", METRICS)
    if as_flag(exclude_self, "exclude_self") and queries is not None:
        raise ValueError(
            "exclude_self goes by index, so it needs queries=None: other queries have no self"
        )
    rows = points if queries is None else queries
    require_searchable(len(points.values))
    require_searchable(len(rows.values), "queries")
    dtype = np.promote_types(points.values.dtype, rows.values.dtype)
    if radii is None:
        radii = np.full(1, np.inf)
    return Queries(
        points=rows.values.astype(dtype, copy=False),
        row_splits=rows.row_splits,
        limits=score_limits(radii, dtype, metric),
        metric=metric,
        first_point=0 if queries is None else None,
        exclude_self=bool(exclude_self),
    )


def score_limits(radii: Array, dtype: np.dtype[Any], metric: str = "L2") -> Array:
    """The right-hand side of the distance test: the radius cast to `dtype`, squared for L2."""
    with np.errstate(over="ignore", under="ignore"):
        radii = radii.astype(dtype)
        return radii * radii if metric == "L2" else radii


def slice_queries(queries: Queries, start: int, stop: int) -> Queries:
    """Queries `start` to `stop` alone, in as many clouds as before."""
    return queries._replace(
        points=queries.points[start:stop],
        row_splits=namespace(queries.points).clip(queries.row_splits, start, stop) - start,
        limits=queries.limits if len(queries.limits) == 1 else queries.limits[start:stop],
        first_point=None if queries.first_point is None else queries.first_point + start,
    )


def no_pairs(queries: Queries, index_dtype: np.dtype[Any]) -> Pairs:
    """An empty row for each query, for when there is nothing to search."""
    counts = namespace(queries.points).zeros(len(queries.points), np.int64)
    return allocate_pairs(counts, index_dtype, queries.points.dtype)


def as_neighbors(
    points: RaggedArray, queries: Queries, pairs: Pairs, with_distances: bool = True
) -> Neighbors:
    """Wrap `pairs`, turning their scores into distances in place."""
    distances = pairs.scores if with_distances else None
    if distances is not None and queries.metric == "L2":
        take_square_roots(distances)
    return Neighbors(
        indices=pairs.indices,
        row_splits=pairs.row_splits,
        distances=distances,
        _cloud_row_splits=queries.row_splits,
        _point_row_splits=points.row_splits,
        _num_points=len(points.values),
    )
