"""Searches of any width, by any rule of `keep`: see ``kernels/wide_search.cu``."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from raggedpc._backends.cuda import kdtree, small_clouds
from raggedpc._backends.cuda.knn import Clouds
from raggedpc._backends.cuda.launcher import INDICES, REALS, Kernel
from raggedpc._backends.cuda.search import cloud_queries, count_rows
from raggedpc._backends.protocol.pairs import Pairs, Queries
from raggedpc._backends.protocol.wide_search import KEEPS
from raggedpc._basics.devices import Array, namespace
from raggedpc._basics.memory import require_memory
from raggedpc._basics.waits import shared_verdict

_prepare_rows = Kernel("wide_search.cu", "prepare_rows", REALS)
_count_by_scan = Kernel("wide_search.cu", "count_by_scan", REALS)
_keep_by_scan = Kernel("wide_search.cu", "keep_by_scan", REALS, INDICES)
_count_by_walk = Kernel("wide_walk.cu", "count_by_walk", REALS)
_keep_by_walk = Kernel("wide_walk.cu", "keep_by_walk", REALS, INDICES)
_fit_keys = Kernel("wide_walk.cu", "fit_keys")


def prepare(
    sides: list[Array], width: int, as_directions: bool, explain: Callable[[], None]
) -> list[Array]:
    xp, real, given_width = namespace(sides[0]), sides[0].dtype, sides[0].shape[1]
    ready = sides
    if width > 3:
        ready = [xp.empty((width, len(side)), real).T for side in sides]
    elif given_width < 3:
        ready = [xp.empty((len(side), width), real) for side in sides]
    total, verdict = sum(map(len, sides)), shared_verdict(sides[0], explain)
    rows = sides[0], sides[-1], _stored(ready[0]), _stored(ready[-1]), len(sides[0]), total
    _prepare_rows[real](*rows, given_width, width, as_directions, verdict, warps=total)
    return ready


def search(
    tree: Any,
    queries: Queries,
    k: int,
    keep: str,
    seed: int,
    index_dtype: np.dtype[Any],
    with_scores: bool,
) -> Pairs:
    clouds: Clouds = tree
    points, row_splits = clouds.batch
    xp, real, (total, width) = namespace(points), points.dtype, queries.points.shape
    asked = row_splits, _stored(queries.points), *cloud_queries(queries)[1:], width
    rows = None
    if clouds.may_be_small:
        source: tuple[Any, ...] = (_stored(points), len(points))
        most = small_clouds.most_scanned(width)
        rows = count_rows(
            queries, partial(_count_by_scan[real], *source, *asked, k, most, warps=total)
        )
        fill = _keep_by_scan
    if rows is None or rows.largest_cloud:
        built = clouds.tree(None if rows is None else rows.largest_cloud)
        source = built[:-1]
        rows = count_rows(queries, partial(_count_by_walk[real], *source, *asked, k, warps=total))
        node_keys = _node_keys(built, seed) if keep == "random" else None
        fill, source = _keep_by_walk, (*source, node_keys, _stored(points))

    pairs = rows.allocate(index_dtype, real if with_scores else None)
    require_memory(
        points, 8 * rows.num_pairs, f"Ranking {rows.num_pairs:,} pairs", "Ask for fewer."
    )
    rule = np.int32(KEEPS.index(keep)), np.uint64(seed), xp.empty(rows.num_pairs, np.uint64)
    output = pairs.row_splits, pairs.indices, pairs.scores
    fill[real, index_dtype](*source, *asked, *rule, *output, warps=total)
    return pairs


def _stored(points: Array) -> Array:
    """As `Coordinates` in wide_queries.cuh reads them."""
    return points.T if points.shape[1] > 3 else points


def _node_keys(tree: kdtree.Tree, seed: int) -> Array:
    """For each node, the lowest key that "random" gives one of its points."""
    keys = namespace(tree.indices).empty(len(tree.lowest_indices), np.uint64)
    batch = tree.indices, tree.num_points, tree.row_splits, len(tree.row_splits) - 1
    for level, size in enumerate(kdtree.level_sizes(tree.num_points)):
        _fit_keys(*batch, np.uint64(seed), level, keys, warps=size)
    return keys
