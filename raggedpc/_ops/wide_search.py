"""kNN and radius search among the rows of a `RaggedArray` of any width."""

import dataclasses
from typing import Any

import numpy as np

from raggedpc._backends import implementation
from raggedpc._backends.protocol.wide_search import FusedWideSearch
from raggedpc._backends.sound_splits import sound_splits
from raggedpc._basics.coordinates import real_dtype, require_finite
from raggedpc._basics.devices import Array, ArrayLike, is_cuda, on_device, require_device
from raggedpc._basics.memory import cached_runs
from raggedpc._basics.row_splits import Splits
from raggedpc._basics.untraced import untraced
from raggedpc._basics.validation import as_choice, as_integer
from raggedpc._ops.queries import as_queries, no_pairs
from raggedpc._ops.radius_search import Layout, Searcher, as_layout, plan_checked
from raggedpc._ops.structures import Structures
from raggedpc._types.neighbors import Neighbors
from raggedpc._types.ragged_array import RaggedArray

_INT64 = np.dtype(np.int64)
_ROUNDING_ROOM = 1 + 2.0**-20  # a few steps of float32


@untraced
def knn(
    values: RaggedArray,
    k: int,
    *,
    queries: RaggedArray | None = None,
    metric: str = "L2",
    exclude_self: bool = False,
) -> Neighbors:
    """The `k` nearest entries to each query, in the query's own row, in any dimension.

    Nearest first, with ties to the lower index. A row of fewer than `k` entries gives them all.

    Parameters
    ----------
    values : RaggedArray of (N, D)
        Finite numbers: image points, or a network's features.
    k : int
    queries : RaggedArray of (Q, D), optional
        With as many rows. By default, the entries themselves.
    metric : {"L2", "cosine"}
        L2 adds the squared differences from left to right, in the values' dtype, so that three
        columns give what `RaggedPointCloud.knn` does. The cosine distance is 1 - cos. A vector of
        zeros is at 0 from another, and at 1 from all else.
    exclude_self : bool
        Leave each entry out of its own row. Needs `queries=None`.

    Returns
    -------
    Neighbors
        One row per query, of indices into `values.values`, with distances.

    Examples
    --------
    >>> import raggedpc
    >>> features = raggedpc.RaggedArray([[1, 0, 0, 0], [9, 0, 0, 1], [0, 1, 0, 0]], [0, 3])
    >>> raggedpc.knn(features, 1, exclude_self=True).indices
    array([2, 0, 0])
    >>> raggedpc.knn(features, 1, metric="cosine", exclude_self=True).indices
    array([1, 0, 0])
    """
    layout = Layout(as_integer(k, "k", minimum=1), "distance", True, _INT64)
    is_cosine = as_choice(metric, "metric", ("L2", "cosine")) == "cosine"
    with on_device(_as_rows(values, "values").device):
        points, rows = _prepared(values, queries, is_cosine)
        checked = as_queries(points, rows, None, exclude_self=exclude_self)
        structures = Structures(points)
        pairs = Searcher(structures, np.inf).pairs(checked, layout)
        found = structures.as_neighbors(checked, pairs, with_distances=not is_cosine)
        if is_cosine and pairs.scores is not None:  # |u - v|**2 = 2 - 2 cos, without cancellation
            return dataclasses.replace(found, distances=pairs.scores * pairs.scores.dtype.type(0.5))
        return found


@untraced
def radius_search(
    values: RaggedArray,
    radius: ArrayLike,
    *,
    queries: RaggedArray | None = None,
    max_neighbors: int | None = None,
    keep: str = "nearest",
    seed: int = 0,
    exclude_self: bool = False,
    return_distances: bool = False,
) -> Neighbors:
    """Every entry within `radius` of each query, in the query's own row, in any dimension.

    `values`, `queries` and the L2 score are those of `raggedpc.knn`, and the other arguments those
    of `RaggedPointCloud.radius_search`. The boundary is inside.

    Returns
    -------
    Neighbors
        One row per query, of ascending indices into `values.values`.

    Examples
    --------
    >>> import raggedpc
    >>> pixels = raggedpc.RaggedArray([[0, 0], [3, 4], [3, 5], [0, 0]], [0, 3, 4])
    >>> raggedpc.radius_search(pixels, 5).to_awkward().tolist()
    [[[0, 1], [0, 1, 2], [1, 2]], [[0]]]
    """
    return search_within(
        values,
        radius,
        queries=queries,
        max_neighbors=max_neighbors,
        keep=keep,
        seed=seed,
        exclude_self=exclude_self,
        return_distances=return_distances,
    )


def search_within(
    values: Any,
    radius: Any,
    *,
    queries: Any = None,
    max_neighbors: Any = None,
    keep: Any = "nearest",
    seed: Any = 0,
    exclude_self: Any = False,
    return_distances: Any = False,
    below: float | None = None,
) -> Neighbors:
    """As `radius_search`. With `below`, only scores under it count, so the boundary is outside.

    It is the square of `radius`, a plain number, as another library rounds that.
    """
    layout = as_layout(max_neighbors, "index", return_distances, _INT64, keep, seed)
    with on_device(_as_rows(values, "values").device):
        points, rows = _prepared(values, queries, as_directions=False)
        largest, checked = plan_checked(points, rows, radius, "L2", exclude_self)
        structures = Structures(points)
        if below is not None:
            with np.errstate(over="ignore", under="ignore"):
                limits = np.full(1, below).astype(checked.points.dtype)
                checked = checked._replace(limits=np.nextafter(limits, 0))
            largest *= _ROUNDING_ROOM
            if not limits[0]:
                nothing = no_pairs(checked, _INT64)
                return structures.as_neighbors(checked, nothing, layout.with_distances)
        return Searcher(structures, largest).search(checked, layout)


def _as_rows(given: Any, name: str) -> RaggedArray:
    rows = getattr(given, "_ragged", given)  # a batch stands for its points
    if not isinstance(rows, RaggedArray):
        raise TypeError(
            f"{name} must be a RaggedArray, got {type(given).__name__}. For a plain (N, D) array, "
            "pass RaggedArray(array, row_splits), or RaggedArray.from_list([array]) for one row."
        )
    dtype, shape = rows.values.dtype, rows.values.shape
    if dtype.kind not in "iuf" or dtype.itemsize > 8:
        raise TypeError(f"{name} must be float32, float64 or integers, got {dtype}")
    if len(shape) != 2 or not shape[1]:
        raise ValueError(
            f"{name} must hold shape (N, D) with D >= 1, got {shape}. For one number an entry, "
            "add an axis, as with array[:, None]."
        )
    return rows


def _prepared(
    values: Any, queries: Any, as_directions: bool
) -> tuple[RaggedArray, RaggedArray | None]:
    """Finite, sound and of one dtype. Zeros pad them to three columns, which changes no score."""
    given = {"values": _as_rows(values, "values")}
    if queries is not None:
        given["queries"] = _as_rows(queries, "queries")
        _require_alike(*given.values())
    real = real_dtype(*(rows.values.dtype for rows in given.values()))
    sides = [rows.values.astype(real, order="C", copy=False) for rows in given.values()]
    splits = sound_splits(*(Splits(a.row_splits, len(a.values), name) for name, a in given.items()))

    def check() -> None:
        for side, side_splits, name in zip(sides, splits, given, strict=True):
            require_finite(side, side_splits, name)

    width = max(sides[0].shape[1] + as_directions, 3)
    if is_cuda(sides[0]):
        backend: FusedWideSearch = implementation("wide_search", sides[0])
        ready = backend.prepare(sides, width, as_directions, check)
    else:
        check()
        ready = [(_directions if as_directions else _padded)(side, width) for side in sides]
    sound = [RaggedArray._trusted(*each, is_sound=True) for each in zip(ready, splits, strict=True)]
    return sound[0], None if queries is None else sound[1]


def _require_alike(values: RaggedArray, queries: RaggedArray) -> None:
    require_device(queries.device, values.device, "queries")
    if len(queries) != len(values):
        raise ValueError(
            f"queries must have as many rows as values, {len(values)}, got {len(queries)}"
        )
    if queries.values.shape[1] != values.values.shape[1]:
        raise ValueError(
            f"queries must have as many columns as values, {values.values.shape[1]}, got "
            f"{queries.values.shape[1]}"
        )


def _padded(rows: Array, width: int) -> Array:
    return rows if rows.shape[1] == width else np.pad(rows, [(0, 0), (0, width - rows.shape[1])])


def _directions(rows: Array, width: int) -> Array:
    """Unit vectors, computed in float64. A row of zeros points along one more axis."""
    directions = np.zeros((len(rows), width), rows.dtype)
    for run in cached_runs(rows):
        columns = np.zeros((rows.shape[1] + 1, len(rows[run])))
        columns[:-1] = rows[run].T
        largest = np.maximum(columns.max(axis=0), -columns.min(axis=0))
        columns[-1] = largest == 0
        with np.errstate(under="ignore"):
            columns /= largest + columns[-1]  # so that no sum of squares overflows or vanishes
            columns /= np.sqrt(sum(column * column for column in columns))
            directions[run, : len(columns)] = columns.T
    return directions
