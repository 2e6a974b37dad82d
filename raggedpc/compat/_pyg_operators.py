"""The operators of torch_cluster and pyg-lib, on row splits. Splits of None mean one cloud."""

import itertools
import math
import sys
from typing import Any

import numpy as np

from raggedpc._basics.coordinates import require_finite
from raggedpc._basics.devices import Array, ArrayLike, namespace, to_device, to_host
from raggedpc._basics.masks import true_positions
from raggedpc._basics.row_splits import row_ids, splits_from_counts
from raggedpc._basics.validation import as_flag, as_integer, as_number, as_one_or_each
from raggedpc._ops import wide_search
from raggedpc._ops.farthest_point_sample import farthest_points
from raggedpc._types.neighbors import Neighbors
from raggedpc._types.ragged_array import RaggedArray
from raggedpc.compat._caller import Caller, as_reals, calling, detached


def knn(
    x: ArrayLike,
    y: ArrayLike,
    ptr_x: ArrayLike,
    ptr_y: ArrayLike,
    k: int,
    cosine: bool,
    *,
    exclude_self: bool = False,
    query_row: int = 0,
) -> Any:
    metric = "cosine" if as_flag(cosine, "cosine") else "L2"
    with calling(x=x, y=y) as caller:
        points, queries = _as_sides(caller, x, y, ptr_x, ptr_y)
        others = None if queries is points else queries
        found = wide_search.knn(points, k, queries=others, metric=metric, exclude_self=exclude_self)
        return caller.give(_edges(found.indices, found.row_splits, query_row))


def radius(
    x: ArrayLike,
    y: ArrayLike,
    ptr_x: ArrayLike,
    ptr_y: ArrayLike,
    r: float,
    max_num_neighbors: int,
    ignore_same_index: bool,
    *,
    query_row: int = 0,
) -> Any:
    r = as_number(detached(r), "r", sign="non-negative")
    cap = as_integer(max_num_neighbors, "max_num_neighbors", minimum=1)
    ignore_same = as_flag(ignore_same_index, "ignore_same_index")
    with calling(x=x, y=y) as caller:
        points, queries = _as_sides(caller, x, y, ptr_x, ptr_y)
        drops_later = ignore_same and queries is not points
        found = wide_search.search_within(
            points,
            r,
            queries=None if queries is points else queries,
            max_neighbors=cap + drops_later,
            keep="first",
            exclude_self=ignore_same and not drops_later,
            below=r * r,
        )
        if not drops_later:
            return caller.give(_edges(found.indices, found.row_splits, query_row))
        rows = _without_own_index(found).head(cap)
        return caller.give(_edges(rows.values, rows.row_splits, query_row))


def nearest(x: ArrayLike, y: ArrayLike, ptr_x: ArrayLike, ptr_y: ArrayLike) -> Any:
    with calling(x=x, y=y) as caller:
        queries, points = _as_sides(caller, x, y, ptr_x, ptr_y)
        found = wide_search.knn(points, 1, queries=queries)
        if len(found.indices) != len(queries.values):
            cloud = int(np.argmax(to_host((points.counts == 0) & (queries.counts > 0))))
            raise ValueError(
                f"cloud {cloud} has points in x but none in y, so they have no nearest. "
                "knn(y, x, 1, ...) leaves such points out."
            )
        return caller.give(found.indices)


def fps(src: ArrayLike, ptr: ArrayLike, ratio: ArrayLike, random_start: bool) -> Any:
    is_random = as_flag(random_start, "random_start")
    with calling(src=src) as caller:
        points = _as_rows(caller, src, "src", ptr, "ptr")
        counts, width = to_host(points.counts), points.values.shape[1]
        wanted = _sample_sizes(counts, ratio)
        shares = _uniform(len(counts), caller) if is_random else 0
        starts = (shares * counts).astype(np.int64)
        if width > 3:
            return caller.give(_farthest_in_any_dimension(points, wanted, starts))
        padded = namespace(points.values).zeros((len(points.values), 3), points.values.dtype)
        padded[:, :width] = points.values
        picks = farthest_points(
            RaggedArray._trusted(padded, points.row_splits),
            to_device(wanted, caller.device),
            to_device(starts, caller.device),
        )
        return caller.give(picks.values)


def grid_cluster(pos: ArrayLike, size: ArrayLike, start: ArrayLike, end: ArrayLike) -> Any:
    with calling(pos=pos) as caller:
        rows = _as_rows(caller, pos, "pos", None, "")
        xp, points = namespace(rows.values), rows.values
        size = caller.per_axis(size, "size", points, "positive")
        low = rows.min()[0] if start is None else caller.per_axis(start, "start", points)
        high = rows.max()[0] if end is None else caller.per_axis(end, "end", points)
        with np.errstate(all="ignore"):
            cells = RaggedArray._trusted(xp.trunc((points - low) / size), rows.row_splits)
            extents = np.trunc(to_host((high - low) / size)).astype(np.float64) + 1
            reach = np.maximum(to_host(cells.max())[0], -to_host(cells.min())[0])
            strides = np.cumprod([1, *extents[:-1]])
            if not ((reach + 1) * np.abs(strides)).sum() < 2.0**63:
                raise ValueError(
                    f"size {to_host(size).tolist()} gives voxel numbers that int64 cannot hold. "
                    "Use larger voxels, or RaggedPointCloud.voxelize, whose numbers have no gaps."
                )
        numbers = xp.zeros(len(points), np.int64)
        for axis, column in enumerate(cells.values.T):
            numbers += column.astype(np.int64) * math.prod(map(int, extents[:axis]))
        return caller.give(numbers)


def _as_rows(
    caller: Caller, points: ArrayLike, name: str, ptr: ArrayLike, ptr_name: str
) -> RaggedArray:
    array = as_reals(caller.array(points, name), name)
    width = math.prod(array.shape[1:])
    if array.ndim == 0 or width == 0:
        raise ValueError(f"{name} must have shape (N, D) with D >= 1, got {array.shape}")
    array = array.reshape(len(array), width)
    splits = caller.splits([0, len(array)] if ptr is None else ptr, ptr_name, len(array))
    require_finite(array, splits, name)
    return RaggedArray._trusted(array, splits)


def _as_sides(
    caller: Caller, x: ArrayLike, y: ArrayLike, ptr_x: ArrayLike, ptr_y: ArrayLike
) -> tuple[RaggedArray, RaggedArray]:
    """With as many clouds each, and one object if they were given as that."""
    first = _as_rows(caller, x, "x", ptr_x, "ptr_x")
    if x is y and ptr_x is ptr_y:
        return first, first
    second = _as_rows(caller, y, "y", ptr_y, "ptr_y")
    widths = first.values.shape[1], second.values.shape[1]
    if widths[0] != widths[1]:
        raise ValueError(f"x and y must have as many columns, got {widths[0]} and {widths[1]}")
    clouds = max(len(first), len(second))
    if clouds > 1 and (ptr_x is None or ptr_y is None):
        given, missing = "yx" if ptr_x is None else "xy"
        raise ValueError(f"{given} has {clouds} clouds, so {missing} needs a batch vector too")
    return _with_clouds(first, clouds), _with_clouds(second, clouds)


def _with_clouds(rows: RaggedArray, count: int) -> RaggedArray:
    """A batch vector cannot show that the last clouds are empty."""
    if len(rows) == count:
        return rows
    xp = namespace(rows.values)
    ends = xp.full(count - len(rows), len(rows.values), np.int64)
    return RaggedArray._trusted(rows.values, xp.concatenate([rows.row_splits, ends]))


def _edges(indices: Array, row_splits: Array, query_row: int) -> Array:
    edges = namespace(indices).empty((2, len(indices)), np.int64)
    edges[query_row], edges[1 - query_row] = row_ids(row_splits, len(indices)), indices
    return edges


def _without_own_index(found: Neighbors) -> RaggedArray:
    kept = true_positions(found.indices != row_ids(found.row_splits, len(found.indices)))
    splits = namespace(kept).searchsorted(kept, found.row_splits)
    return RaggedArray._trusted(found.indices[kept], splits)


def _sample_sizes(counts: Array, ratio: ArrayLike) -> Array:
    ratios = detached(ratio)
    ratios = ratios.tolist() if hasattr(ratios, "tolist") else ratios  # from any device
    ratios = as_one_or_each(
        np.squeeze(ratios).tolist(), "ratio", len(counts), "cloud", "cpu", sign="positive"
    )
    if (ratios > 1).any():
        raise ValueError(f"ratio must be a share of the points, at most 1, got {ratios.max()}")
    # Both libraries multiply in float32, where 0.3 of 50 points is just above 15.
    sizes = np.ceil(counts.astype(np.float32) * ratios.astype(np.float32))
    return np.minimum(sizes.astype(np.int64), counts)


def _uniform(count: int, caller: Caller) -> Array:
    if not caller.has_tensors:
        return np.random.default_rng().random(count)
    torch = sys.modules["torch"]  # so that `torch.manual_seed` holds
    return torch.rand(count, dtype=torch.float64, device="cpu").numpy()


def _farthest_in_any_dimension(points: RaggedArray, wanted: Array, starts: Array) -> Array:
    """The rule of `farthest_points`, with a pass over the cloud for each pick."""
    xp, pick_splits = namespace(points.values), splits_from_counts(wanted)
    picks = xp.empty(pick_splits[-1], np.int64)
    for cloud, (first, stop) in enumerate(itertools.pairwise(to_host(points.row_splits).tolist())):
        columns = xp.ascontiguousarray(points.values[first:stop].T)
        scores, pick = xp.full(stop - first, np.inf, columns.dtype), int(starts[cloud])
        for slot in range(pick_splits[cloud], pick_splits[cloud + 1]):
            picks[slot] = first + pick
            with np.errstate(over="ignore", under="ignore"):
                offsets = columns - columns[:, pick, None]
                xp.minimum(scores, sum(offsets * offsets), out=scores)
            scores[pick] = -1
            pick = int(xp.argmax(scores))
    return picks
