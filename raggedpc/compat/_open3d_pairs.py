"""What Open3D's three searches share: their arguments, and the form of their pairs."""

from typing import Any, NamedTuple, Self

import numpy as np

from raggedpc._backends.protocol.pairs import Pairs, Queries
from raggedpc._basics.coordinates import as_points, require_finite
from raggedpc._basics.devices import Array, ArrayLike, namespace
from raggedpc._basics.masks import true_positions
from raggedpc._basics.row_splits import rows_of
from raggedpc._basics.validation import as_flag
from raggedpc._ops.queries import as_queries
from raggedpc._ops.radius_search import Layout, Searcher, as_layout, plan
from raggedpc._ops.structures import Structures
from raggedpc._types.ragged_array import RaggedArray
from raggedpc.compat._caller import Caller

_PYTORCH_CODES = {3: "int32", 4: "int64"}


def as_clouds(caller: Caller, points: ArrayLike, row_splits: ArrayLike, name: str) -> RaggedArray:
    points = as_points(caller.array(points, name), name)
    row_splits = caller.splits(row_splits, f"{name}_row_splits", len(points))
    require_finite(points, row_splits, name)
    return RaggedArray._trusted(points, row_splits)


def as_sides(
    caller: Caller,
    points: ArrayLike,
    queries: ArrayLike,
    splits: ArrayLike,
    query_splits: ArrayLike,
) -> tuple[RaggedArray, RaggedArray]:
    """The points and the queries, which are one object if they were given as that."""
    rows = as_clouds(caller, points, splits, "points")
    if points is queries and splits is query_splits:
        return rows, rows
    query_rows = as_clouds(caller, queries, query_splits, "queries")
    if len(query_rows) != len(rows):
        raise ValueError(
            "queries_row_splits must have as many entries as points_row_splits, "
            f"{len(rows) + 1}, got {len(query_rows) + 1}"
        )
    return rows, query_rows


class Options(NamedTuple):
    layout: Layout
    ignore_equal: bool
    return_distances: bool

    @classmethod
    def check(
        cls, k: int | None, index_dtype: Any, ignore_query_point: bool, return_distances: bool
    ) -> Self:
        """For the `k` nearest in that order, or with None for whole balls by index."""
        ignore_equal = as_flag(ignore_query_point, "ignore_query_point")
        with_scores = as_flag(return_distances, "return_distances") or ignore_equal
        if isinstance(index_dtype, int):
            index_dtype = _PYTORCH_CODES.get(index_dtype, index_dtype)
        layout = as_layout(k, "index" if k is None else "distance", with_scores, index_dtype)
        return cls(layout, ignore_equal, bool(return_distances))

    def search(
        self, points: RaggedArray, queries: RaggedArray, radius: Any, metric: str
    ) -> tuple[Queries, Pairs]:
        """A `radius` of None is no bound."""
        structures, others = Structures(points), None if queries is points else queries
        if radius is None:
            largest, checked = np.inf, as_queries(points, others, None, metric)
        else:
            largest, checked = plan(structures, radius, others, metric, False)
        return checked, Searcher(structures, largest).pairs(checked, self.layout)

    def give(
        self, caller: Caller, pairs: Pairs, points: RaggedArray, queries: RaggedArray
    ) -> list[Any]:
        if self.ignore_equal:
            pairs = without_pairs(pairs, _equal_pairs(pairs, points, queries))
        if not self.return_distances:
            dtype = np.promote_types(points.values.dtype, queries.values.dtype)
            pairs = pairs._replace(scores=namespace(pairs.indices).empty(0, dtype))
        return list(map(caller.give, pairs))


def without_pairs(pairs: Pairs, dropped: Array) -> Pairs:
    """`dropped` holds ascending positions, and the pairs have scores."""
    assert pairs.scores is not None
    if not len(dropped):
        return pairs
    xp = namespace(pairs.indices)
    keep = xp.ones(len(pairs.indices), np.bool_)
    keep[dropped] = False
    splits = pairs.row_splits - xp.searchsorted(dropped, pairs.row_splits)
    return Pairs(pairs.indices[keep], splits, pairs.scores[keep])


def _equal_pairs(pairs: Pairs, points: RaggedArray, queries: RaggedArray) -> Array:
    """A score of zero is not enough: the square of a tiny offset underflows."""
    zeros = true_positions(pairs.scores == 0)
    equal = points.values[pairs.indices[zeros]] == queries.values[rows_of(pairs.row_splits, zeros)]
    return zeros[equal[:, 0] & equal[:, 1] & equal[:, 2]]
