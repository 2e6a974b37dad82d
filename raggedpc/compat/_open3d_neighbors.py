"""Open3D's searches for the k nearest points, and within a radius for each query."""

from typing import Any, NamedTuple

from raggedpc._basics.devices import ArrayLike, device_of, to_device
from raggedpc._basics.masks import true_positions
from raggedpc._basics.row_splits import spread
from raggedpc._basics.untraced import untraced
from raggedpc._basics.validation import as_flag, as_integer, as_numbers
from raggedpc.compat._caller import calling
from raggedpc.compat._open3d_pairs import Options, as_sides, without_pairs


class FoundNeighbors(NamedTuple):
    neighbors_index: Any
    neighbors_row_splits: Any
    neighbors_distance: Any


@untraced
def knn_search(
    points: ArrayLike,
    queries: ArrayLike,
    k: int,
    points_row_splits: ArrayLike,
    queries_row_splits: ArrayLike,
    index_dtype: Any = "int32",
    metric: str = "L2",
    ignore_query_point: bool = False,
    return_distances: bool = False,
) -> FoundNeighbors:
    """Find the `k` nearest points to each query, nearest first, by `RaggedPointCloud.knn`.

    The other arguments and the results are those of `fixed_radius_search`. A cloud of fewer than
    `k` points gives them all. As in Open3D, `ignore_query_point` drops points from among the `k`,
    and so shortens their row.

    Examples
    --------
    >>> from raggedpc.compat.open3d import knn_search
    >>> points = [[0, 0, 0], [2, 0, 0], [9, 0, 0]]
    >>> found = knn_search(points, [[8, 0, 0]], 2, [0, 3], [0, 1], return_distances=True)
    >>> found.neighbors_index.tolist(), found.neighbors_distance.tolist()
    ([2, 1], [1.0, 36.0])
    """
    k = as_integer(k, "k", minimum=1)
    options = Options.check(k, index_dtype, ignore_query_point, return_distances)
    with calling(points=points, queries=queries) as caller:
        rows, query_rows = as_sides(caller, points, queries, points_row_splits, queries_row_splits)
        _, pairs = options.search(rows, query_rows, None, metric)
        return FoundNeighbors(*options.give(caller, pairs, rows, query_rows))


@untraced
def radius_search(
    points: ArrayLike,
    queries: ArrayLike,
    radii: ArrayLike,
    points_row_splits: ArrayLike,
    queries_row_splits: ArrayLike,
    index_dtype: Any = "int32",
    metric: str = "L2",
    ignore_query_point: bool = False,
    return_distances: bool = False,
    normalize_distances: bool = False,
) -> FoundNeighbors:
    """Find the points within each query's own radius, by `RaggedPointCloud.radius_search`.

    The other arguments and the results are those of `fixed_radius_search`.

    Parameters
    ----------
    radii : array, shape (Q,), >= 0
        As in Open3D, the boundary is **outside** here.
    normalize_distances : bool
        Divide each distance by its query's radius. For L2, both are squared.
    """
    options = Options.check(None, index_dtype, ignore_query_point, return_distances)
    options = options._replace(layout=options.layout._replace(with_distances=True))
    normalize = as_flag(normalize_distances, "normalize_distances") and options.return_distances
    with calling(points=points, queries=queries) as caller:
        rows, query_rows = as_sides(caller, points, queries, points_row_splits, queries_row_splits)
        radii = caller.array(radii, "radii", len(query_rows.values))
        radii = as_numbers(radii, "radii", caller.device, sign="non-negative")
        checked, pairs = options.search(rows, query_rows, radii, metric)
        limits = to_device(checked.limits, device_of(pairs.indices))
        on_boundary = pairs.scores == spread(limits, pairs.row_splits, len(pairs.indices))
        pairs = without_pairs(pairs, true_positions(on_boundary))
        if normalize:
            shares = pairs.scores / spread(limits, pairs.row_splits, len(pairs.indices))
            pairs = pairs._replace(scores=shares)
        return FoundNeighbors(*options.give(caller, pairs, rows, query_rows))
