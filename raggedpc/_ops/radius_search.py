"""Radius search: whole, counted or in chunks."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from raggedpc._backends import backend_name, implementation
from raggedpc._backends.protocol.knn import Knn
from raggedpc._backends.protocol.pairs import Pairs, Queries
from raggedpc._backends.protocol.radius_search import RadiusSearch
from raggedpc._backends.protocol.sort_rows import SortRows
from raggedpc._basics.devices import Array, namespace, on_own_device, to_host
from raggedpc._basics.row_splits import chunk_bounds, counts_from_splits
from raggedpc._basics.validation import (
    as_choice,
    as_flag,
    as_index_dtype,
    as_integer,
    as_number,
    as_one_or_each,
    require_searchable,
)
from raggedpc._ops.queries import as_neighbors, as_queries, no_pairs, query_points, slice_queries
from raggedpc._types.neighbors import Neighbors
from raggedpc._types.ragged_array import RaggedArray


class Layout(NamedTuple):
    """Which pairs a search returns, and in what form."""

    cap: int | None
    order: str
    with_distances: bool
    index_dtype: np.dtype[Any]


def as_layout(max_neighbors: Any, order: Any, return_distances: Any, index_dtype: Any) -> Layout:
    return Layout(
        None if max_neighbors is None else as_integer(max_neighbors, "max_neighbors", minimum=1),
        as_choice(order, "order", ("index", "distance", "any")),
        as_flag(return_distances, "return_distances"),
        as_index_dtype(index_dtype),
    )


class Searcher:
    """Searches of up to one radius. It builds each back-end structure when it is first needed."""

    def __init__(self, points: RaggedArray, radius: float, reusable: bool) -> None:
        self.points, self.radius, self.reusable = points, radius, reusable
        self.device = points.device
        self._built: dict[tuple[str, str, np.dtype[Any]], Any] = {}

    @on_own_device
    def count(self, queries: Queries) -> Array:
        if self._is_trivial(queries):
            return namespace(queries.points).zeros(len(queries.points), np.int64)
        backend: RadiusSearch = implementation("radius_search", queries.points)
        return backend.count_neighbors(self.index(queries.points.dtype), queries)

    @on_own_device
    def pairs(self, queries: Queries, layout: Layout) -> Pairs:
        """The rows with their scores, which for L2 are squares."""
        if self._is_trivial(queries):
            return no_pairs(queries, layout.index_dtype)
        if layout.cap is None:
            return self._all(queries, layout)
        return self._nearest(queries, layout.cap, layout)

    @on_own_device
    def search(self, queries: Queries, layout: Layout) -> Neighbors:
        pairs = self.pairs(queries, layout)
        return as_neighbors(self.points, queries, pairs, layout.with_distances)

    def chunks(self, queries: Queries, layout: Layout, max_pairs: Any) -> Iterator[Neighbors]:
        max_pairs = as_integer(max_pairs, "max_pairs", minimum=1)
        bounds = chunk_bounds(self._row_lengths(queries, layout, max_pairs), max_pairs)
        return (self._search_slice(queries, layout, start, stop) for start, stop in bounds)

    @on_own_device
    def index(self, dtype: np.dtype[Any]) -> Any:
        backend: RadiusSearch = implementation("radius_search", self.points.values)
        return self._structure(backend.build_index, dtype, self.radius, self.reusable)

    def _all(self, queries: Queries, layout: Layout) -> Pairs:
        backend: RadiusSearch = implementation("radius_search", queries.points)
        by_distance = layout.order == "distance"
        pairs = backend.radius_search(
            self.index(queries.points.dtype),
            queries,
            layout.index_dtype,
            layout.with_distances or by_distance,
            layout.order == "index",
        )
        return _sorted(pairs, by_score=True) if by_distance else pairs

    def _nearest(self, queries: Queries, cap: int, layout: Layout) -> Pairs:
        # A bounded kNN never visits the pairs beyond the cap, however large the radius.
        backend: Knn = implementation("knn", queries.points)
        tree = self._structure(backend.build_tree, queries.points.dtype)
        pairs = backend.knn(tree, queries, min(cap, len(self.points.values)), layout.index_dtype)
        if layout.order != "index":
            return pairs
        return _sorted(pairs if layout.with_distances else pairs._replace(scores=None), False)

    @on_own_device
    def _search_slice(self, queries: Queries, layout: Layout, start: int, stop: int) -> Neighbors:
        return self.search(slice_queries(queries, start, stop), layout)

    def _row_lengths(self, queries: Queries, layout: Layout, max_pairs: int) -> Array:
        """On the host. Under a small cap an upper bound will do, and spares counting dense rows."""
        if layout.cap is None:
            return to_host(self.count(queries))
        cap = min(layout.cap, len(self.points.values))
        if cap > max_pairs:
            return np.minimum(to_host(self.count(queries)), cap)
        available = np.minimum(counts_from_splits(to_host(self.points.row_splits)), cap)
        return np.repeat(available, counts_from_splits(to_host(queries.row_splits)))

    def _is_trivial(self, queries: Queries) -> bool:
        return len(queries.points) == 0 or len(self.points.values) == 0

    def _structure(self, build: Any, dtype: np.dtype[Any], *arguments: Any) -> Any:
        key = (backend_name(self.points.values), build.__name__, dtype)
        if key not in self._built:
            points = self.points.values.astype(dtype, copy=False)
            self._built[key] = build(points, self.points.row_splits, *arguments)
        return self._built[key]


def build_index(points: RaggedArray, radius: Any) -> Searcher:
    require_searchable(len(points.values))
    searcher = Searcher(points, as_number(radius, "radius", sign="non-negative"), reusable=True)
    if len(points.values):
        searcher.index(points.values.dtype)
    return searcher


@on_own_device
def plan(
    points: RaggedArray, radius: Any, queries: Any, metric: Any, exclude_self: Any
) -> tuple[float, Queries]:
    """The largest radius, and the checked queries."""
    rows = query_points(points, queries)
    count = len((points if rows is None else rows).values)
    radii = as_one_or_each(radius, "radius", count, "query", points.device, sign="non-negative")
    # A plain number needs no wait for the GPU.
    largest: Any = radius if np.isscalar(radius) else radii.max() if len(radii) else 0
    return float(largest), as_queries(points, rows, radii, metric, exclude_self)


def _sorted(pairs: Pairs, by_score: bool) -> Pairs:
    backend: SortRows = implementation("sort_rows", pairs.indices)
    return backend.sort_rows(pairs, by_score)
