"""Open3D's operators for PointNet++, on clouds of one size. Indices count within each cloud."""

from typing import Any, NamedTuple

import numpy as np

from raggedpc import RaggedPointCloud
from raggedpc._basics.devices import Array, ArrayLike, namespace
from raggedpc._basics.memory import require_memory
from raggedpc._basics.row_splits import counts_from_splits, take
from raggedpc._basics.untraced import untraced
from raggedpc._basics.validation import as_integer, as_number, require_in_range
from raggedpc._ops.group_keys import group_keys
from raggedpc._ops.wide_search import search_within
from raggedpc._types.ragged_array import RaggedArray
from raggedpc.compat._caller import Caller, calling, equal_clouds
from raggedpc.compat._open3d_pairs import Options
from raggedpc.compat._weighted_scatter import require_floats, scatter_weighted

_THREE = 3


class ThreeNearest(NamedTuple):
    dist: Any
    idx: Any


@untraced
def furthest_point_sampling(points: ArrayLike, sample_size: int) -> Any:
    """Sample (B, N, 3) points, by `RaggedPointCloud.farthest_point_sample`.

    The picks are (B, sample_size) int32. The first is 0, and as in Open3D so is every pick after a
    cloud's last distinct point.
    """
    wanted = as_integer(sample_size, "sample_size")
    with calling(points=points) as caller:
        padded = caller.array(points, "points", "B", "N", 3)
        xp, (clouds, size, _) = namespace(padded), padded.shape
        if clouds and wanted and not size:
            raise ValueError(f"points must have a point in each cloud, got shape {padded.shape}")
        sample = equal_clouds(padded, "points").farthest_point_sample(min(wanted, size))
        rows: Array = sample.source_indices
        picks = RaggedArray._trusted(rows % max(size, 1), sample.row_splits)
        # Duplicates are picked last. Adding zero gives -0.0 the bits of 0.0.
        bits = xp.ascontiguousarray(sample.points.T.astype(np.float64) + 0.0).view(np.int64)
        distinct = counts_from_splits(group_keys(bits, sample.row_splits).group_row_splits)
        return caller.give_int32(
            picks.to_padded(0, wanted) * (xp.arange(wanted) < distinct[:, None])
        )


@untraced
def ball_query(xyz: ArrayLike, center: ArrayLike, radius: float, nsample: int) -> Any:
    """The first points in each ball, by `RaggedPointCloud.radius_search` with `keep="first"`.

    Parameters
    ----------
    xyz, center : arrays, shapes (B, N, 3) and (B, M, 3)
    radius : float, >= 0
        The boundary is outside.
    nsample : int, >= 1

    Returns
    -------
    array of int32, shape (B, M, nsample)
        Ascending, and then padded with the first. An empty ball is all 0.

    Examples
    --------
    >>> from raggedpc.compat.open3d import ball_query
    >>> ball_query([[[9, 0, 0], [1, 0, 0], [0, 0, 0]]], [[[0, 0, 0]]], 2, 3).tolist()
    [[[1, 2, 1]]]
    """
    radius = as_number(radius, "radius", sign="non-negative")
    width = as_integer(nsample, "nsample", minimum=1)
    with calling(xyz=xyz, center=center) as caller:
        points, queries, shape, size = _as_sides(caller, xyz, "xyz", center, "center")
        with np.errstate(over="ignore", under="ignore"):
            limit = np.promote_types(points.points.dtype, queries.points.dtype).type(radius) ** 2
        found = search_within(
            points, radius, queries=queries, max_neighbors=width, keep="first", below=limit
        )
        local = RaggedArray._trusted(found.indices % max(size, 1), found.row_splits)
        return caller.give_int32(local.to_padded("first", width).reshape(*shape, width))


@untraced
def three_nn(query_pts: ArrayLike, data_pts: ArrayLike) -> ThreeNearest:
    """The three nearest of (B, M, 3) points to each of (B, N, 3), by `RaggedPointCloud.knn`.

    Returns
    -------
    dist, idx : arrays, shape (B, N, 3)
        **Squared** distances, and int32 indices. Where M is below 3, the rest are the largest
        float and 0.
    """
    options = Options.check(_THREE, "int32", False, True)
    with calling(query_pts=query_pts, data_pts=data_pts) as caller:
        points, queries, shape, size = _as_sides(
            caller, data_pts, "data_pts", query_pts, "query_pts"
        )
        checked, pairs = options.search(points._ragged, queries._ragged, None, "L2")
        farthest = np.finfo(checked.points.dtype).max
        padded = (
            RaggedArray._trusted(values, pairs.row_splits).to_padded(fill, _THREE)
            for values, fill in ((pairs.scores, farthest), (pairs.indices % max(size, 1), 0))
        )
        return ThreeNearest(*(caller.give(each.reshape(*shape, _THREE)) for each in padded))


@untraced
def three_interpolate(points: ArrayLike, idx: ArrayLike, weights: ArrayLike) -> Any:
    """(B, C, N): the weighted sums of (B, C, M) features, by (B, N, 3) indices and weights.

    As in Open3D, the gradient is `three_interpolate_grad`. `raggedpc.torch.interpolate` searches,
    weighs and sums, and has its own.
    """
    with calling(points=points, idx=idx, weights=weights) as caller:
        features = caller.array(points, "points", "B", "C", "M")
        xp, (clouds, channels, size) = namespace(features), features.shape
        indices, weights = _as_triples(caller, features, idx, weights, "N", size)
        shape = (clouds, channels, indices.shape[1])
        needed = 3 * features.itemsize * clouds * channels * shape[2]
        require_memory(features, needed, f"a result of shape {shape}", "Pass fewer clouds.")
        table = xp.ascontiguousarray(features.transpose(0, 2, 1)).reshape(clouds * size, channels)
        rows = indices + xp.arange(clouds, dtype=np.int64)[:, None, None] * size
        total = sum(take(table, rows[..., i]) * weights[..., i, None] for i in range(_THREE))
        return caller.give(xp.ascontiguousarray(xp.transpose(total, (0, 2, 1)), features.dtype))


@untraced
def three_interpolate_grad(points: ArrayLike, idx: ArrayLike, weights: ArrayLike, N: int) -> Any:
    """The (B, C, N) gradient of `three_interpolate`'s features. It repeats exactly.

    Under Open3D's names, `points` is the gradient of the result, and `N` the number of features.
    """
    size = as_integer(N, "N")
    with calling(points=points, idx=idx, weights=weights) as caller:
        gradients = caller.array(points, "points", "B", "C", "queries")
        indices, weights = _as_triples(caller, gradients, idx, weights, gradients.shape[2], size)
        by_neighbor = (each.transpose(0, 2, 1) for each in (indices, weights))
        indices, weights = map(namespace(gradients).ascontiguousarray, by_neighbor)
        return caller.give(scatter_weighted(gradients, indices, weights, size, "Lower N."))


def _as_sides(
    caller: Caller, points: ArrayLike, name: str, queries: ArrayLike, query_name: str
) -> tuple[RaggedPointCloud, RaggedPointCloud, tuple[int, int], int]:
    """Both batches, the queries' shape without the coordinates, and the points in a cloud."""
    points = caller.array(points, name, "B", "N", 3)
    queries = caller.array(queries, query_name, len(points), "M", 3)
    batches = equal_clouds(points, name), equal_clouds(queries, query_name)
    return *batches, queries.shape[:2], points.shape[1]


def _as_triples(
    caller: Caller, points: Array, idx: ArrayLike, weights: ArrayLike, count: int | str, size: int
) -> tuple[Array, Array]:
    indices = caller.integers(idx, "idx", len(points), count, _THREE)
    weights = caller.array(weights, "weights", *indices.shape)
    require_floats(points=points, weights=weights)
    require_in_range(indices, "idx", size)
    return indices, weights
