"""Radius search: whole, counted or in chunks."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from raggedpc._backends import implementation
from raggedpc._backends.protocol.pairs import Pairs, Queries
from raggedpc._backends.protocol.radius_search import RadiusSearch
from raggedpc._backends.protocol.sort_rows import SortRows
from raggedpc._backends.protocol.wide_search import KEEPS
from raggedpc._basics.devices import Array, is_cuda, namespace, on_device, on_own_device, to_host
from raggedpc._basics.priorities import as_seed
from raggedpc._basics.row_splits import chunk_bounds, splits_from_counts
from raggedpc._basics.validation import as_choice, as_flag, as_index_dtype, as_integer
from raggedpc._basics.waits import read_sizes
from raggedpc._ops.chunk_sizes import most_pairs, pairs_at_once
from raggedpc._ops.kept_pairs import Cap, kept_pairs
from raggedpc._ops.queries import as_queries, as_radii, no_pairs, slice_queries
from raggedpc._ops.structures import Structures
from raggedpc._types.jagged import flattened
from raggedpc._types.neighbors import Neighbors
from raggedpc._types.ragged_array import RaggedArray


class Layout(NamedTuple):
    """Which pairs a search returns, and in what form."""

    cap: int | None
    order: str
    with_distances: bool
    index_dtype: np.dtype[Any]
    keep: str = "nearest"
    seed: int = 0


def as_layout(
    max_neighbors: Any,
    order: Any,
    return_distances: Any,
    index_dtype: Any,
    keep: Any = "nearest",
    seed: Any = 0,
) -> Layout:
    return Layout(
        None if max_neighbors is None else as_integer(max_neighbors, "max_neighbors", minimum=1),
        as_choice(order, "order", ("index", "distance", "any")),
        as_flag(return_distances, "return_distances"),
        as_index_dtype(index_dtype),
        as_choice(keep, "keep", KEEPS),
        as_seed(seed),
    )


class Searcher:
    """Searches of up to one radius."""

    def __init__(self, structures: Structures, radius: float) -> None:
        self._structures, self._radius = structures, radius
        self.points, self.device = structures.points, structures.device

    @on_own_device
    def count(self, queries: Queries) -> Array:
        if self._is_trivial(queries):
            return namespace(queries.points).zeros(len(queries.points), np.int64)
        backend: RadiusSearch = implementation("radius_search", queries.points)
        return backend.count_neighbors(self._grid(queries), queries)

    @on_own_device
    def pairs(self, queries: Queries, layout: Layout) -> Pairs:
        """The rows with their scores, which for L2 are squares."""
        if self._is_trivial(queries):
            return no_pairs(queries, layout.index_dtype)
        total = len(self.points.values)
        if layout.cap is not None:
            return self._capped(
                queries, Cap(min(layout.cap, total), layout.keep, layout.seed), layout
            )
        if queries.points.shape[1] > 3:
            return self._capped(queries, Cap(total, "first", 0), layout)
        return self._all(queries, layout)

    @on_own_device
    def search(self, queries: Queries, layout: Layout) -> Neighbors:
        pairs = self.pairs(queries, layout)
        return self._structures.as_neighbors(queries, pairs, layout.with_distances)

    def chunks(self, queries: Queries, layout: Layout, max_pairs: Any) -> Iterator[Neighbors]:
        max_pairs = as_integer(max_pairs, "max_pairs", minimum=1)
        lengths = self._row_lengths(queries, layout, max_pairs)
        read_sizes(queries.row_splits[-1])  # for the checks' verdicts, while a GPU is idle anyway
        # A search may read all the points, so small chunks are found together.
        blocks = _blocks(lengths, max_pairs, pairs_at_once(self.points, queries))
        return (chunk for cuts in blocks for chunk in self._search_block(queries, layout, cuts))

    def _all(self, queries: Queries, layout: Layout) -> Pairs:
        backend: RadiusSearch = implementation("radius_search", queries.points)
        by_distance = layout.order == "distance"
        pairs = backend.radius_search(
            self._grid(queries),
            queries,
            layout.index_dtype,
            layout.with_distances or by_distance,
            # On the CPU any order is that of the indices, whichever back end answers.
            layout.order == "index" or not (by_distance or is_cuda(queries.points)),
        )
        return _sorted(pairs, by_score=True) if by_distance else pairs

    def _capped(self, queries: Queries, cap: Cap, layout: Layout) -> Pairs:
        by_distance = layout.order == "distance"
        with_scores = layout.with_distances or by_distance
        pairs = kept_pairs(
            self._structures, queries, self._radius, cap, layout.index_dtype, with_scores
        )
        if layout.order == "any" or cap.keep == ("nearest" if by_distance else "first"):
            return pairs
        return _sorted(pairs if with_scores else pairs._replace(scores=None), by_distance)

    def _search_block(
        self, queries: Queries, layout: Layout, cuts: list[int]
    ) -> Iterator[Neighbors]:
        """The chunks between `cuts`. No device stays current while the caller has one."""
        first = cuts[0]
        with on_device(self.device):
            block = slice_queries(queries, first, cuts[-1])
            pairs = self.pairs(block, layout)
            splits = to_host(pairs.row_splits) if len(cuts) > 2 else None
        for start, stop in itertools.pairwise(cut - first for cut in cuts):
            with on_device(self.device):
                own = pairs if splits is None else _copy_rows(pairs, splits, start, stop)
                rows = slice_queries(block, start, stop)
                chunk = self._structures.as_neighbors(rows, own, layout.with_distances)
            yield chunk

    def _row_lengths(self, queries: Queries, layout: Layout, max_pairs: int) -> Array:
        """On the host. Under a small cap an upper bound will do, and spares counting dense rows."""
        if layout.cap is None:
            return to_host(self.count(queries))
        cap = min(layout.cap, len(self.points.values))
        if cap > max_pairs:
            return np.minimum(to_host(self.count(queries)), cap)
        return most_pairs(self.points, queries, cap)

    def _is_trivial(self, queries: Queries) -> bool:
        return len(queries.points) == 0 or len(self.points.values) == 0

    def _grid(self, queries: Queries) -> Any:
        return self._structures.grid(queries.points.dtype, self._radius)


@on_own_device
def plan(
    structures: Structures, radius: Any, queries: Any, metric: Any, exclude_self: Any
) -> tuple[float, Queries]:
    """The largest radius, and the checked queries.

    The device must stay current until the search, whose wait tells what a GPU's checks found.
    """
    rows = structures.checked_queries(queries)
    return plan_checked(structures.points, rows, radius, metric, exclude_self)


def plan_checked(
    points: RaggedArray, rows: RaggedArray | None, radius: Any, metric: Any, exclude_self: Any
) -> tuple[float, Queries]:
    """As `plan`, for points and queries that are sound."""
    count = len((points if rows is None else rows).values)
    radius = flattened(radius, "radius", points if rows is None else rows)
    radii = as_radii(radius, "radius", count, points.device)
    # A plain number needs no wait for the GPU.
    largest: Any = radius if np.isscalar(radius) else radii.max() if len(radii) else 0
    return float(largest), as_queries(points, rows, radii, metric, exclude_self)


def _blocks(lengths: Array, max_pairs: int, budget: int) -> Iterator[list[int]]:
    """The rows at which to cut chunks, in runs of at most `budget` pairs or of one chunk."""
    splits, cuts = splits_from_counts(lengths), [0]
    for start, stop in chunk_bounds(lengths, max_pairs):
        if len(cuts) > 1 and splits[stop] - splits[cuts[0]] > budget:
            yield cuts
            cuts = [start]
        cuts.append(stop)
    if len(cuts) > 1:
        yield cuts


def _copy_rows(pairs: Pairs, host_splits: Array, start: int, stop: int) -> Pairs:
    """A view would keep all the other rows alive."""
    own = slice(int(host_splits[start]), int(host_splits[stop]))
    scores = None if pairs.scores is None else pairs.scores[own].copy()
    return Pairs(pairs.indices[own].copy(), pairs.row_splits[start : stop + 1] - own.start, scores)


def _sorted(pairs: Pairs, by_score: bool) -> Pairs:
    backend: SortRows = implementation("sort_rows", pairs.indices)
    return backend.sort_rows(pairs, by_score)
