"""The result of a search."""

import importlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from raggedpc._backends.sound_splits import sound_splits
from raggedpc._basics.devices import Array, is_cuda, namespace, on_own_device
from raggedpc._basics.errors import require
from raggedpc._basics.row_splits import row_ids, take
from raggedpc._basics.validation import require_rows
from raggedpc._types import summaries
from raggedpc._types.display import Description
from raggedpc._types.index_rows import IndexRows
from raggedpc._types.padding import row_heads
from raggedpc._types.reduce_rows import stray_index


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Neighbors(IndexRows):
    """One row of points for each query, from `radius_search` or `knn`.

    Examples
    --------
    >>> from raggedpc import RaggedPointCloud
    >>> pc = RaggedPointCloud([[0, 0, 0], [1, 0, 0], [5, 0, 0]])
    >>> neighbors = pc.radius_search(1.0)
    >>> neighbors.indices, neighbors.row_splits
    (array([0, 1, 0, 1, 2]), array([0, 2, 4, 5]))
    """

    __module__ = "raggedpc"
    distances: Array | None
    """The true distance of each pair, not its square, or None if not asked for."""

    @property
    def query_row_splits(self) -> Array:
        """Which rows belong to each cloud, shape (B + 1,)."""
        return self._cloud_row_splits

    @on_own_device
    def invert(self) -> "Neighbors":
        """The same pairs with a row for each point: the queries that found it, ascending."""
        xp = namespace(self.indices)
        order = xp.argsort(self.indices, kind="stable")
        points = xp.arange(self._num_points + 1, dtype=self.indices.dtype)
        return Neighbors(
            indices=self._query_ids()[order],
            row_splits=xp.searchsorted(self.indices[order], points).astype(np.int64, copy=False),
            distances=None if self.distances is None else self.distances[order],
            _cloud_row_splits=self._point_row_splits,
            _point_row_splits=self._cloud_row_splits,
            _num_points=len(self),
        )

    def head(self, n: int) -> "Neighbors":
        """The first `n` neighbours of each query, with their distances."""
        indices, splits = self._arrays()
        positions, row_splits = row_heads(splits, n)
        distances = self.distances
        if distances is not None:
            require_rows(distances, "distances", len(indices), "pair")
            distances = take(distances, positions)
        return replace(
            self, indices=take(indices, positions), row_splits=row_splits, distances=distances
        )

    @on_own_device
    def edge_index(self) -> Array:
        """Shape (2, pairs), as PyTorch Geometric has it: row 0 the neighbour, row 1 the query."""
        return namespace(self.indices).stack([self.indices, self._query_ids()])

    @on_own_device
    def to_scipy(self) -> Any:
        """A sparse CSR matrix of shape (Q, N), holding the distances if there are any, else True.

        A distance of zero is an explicit entry. On a GPU the matrix is `cupyx.scipy`'s, which
        needs cuSPARSE: `pip install "cupy-cuda13x[ctk]"`, or the same for cuda12x.
        """
        xp = namespace(self.indices)
        data = xp.ones(len(self.indices), np.bool_) if self.distances is None else self.distances
        # SciPy and cuSPARSE trust what they are given.
        indices, splits = self._arrays()
        if is_cuda(indices):
            matrix, indices = _gpu_matrix_type(), xp.clip(indices, 0, self._num_points - 1)
        else:
            matrix = require("scipy.sparse", "all").csr_array
            if len(indices) and not 0 <= indices.min() <= indices.max() < self._num_points:
                raise stray_index(indices, self._num_points)
        # Copied, because SciPy sorts rows in place.
        parts = (data, indices, *sound_splits(splits))
        return matrix(parts, shape=(len(self), self._num_points), copy=True)

    def _describe(self) -> Description:
        distances = "" if self.distances is None else summaries.kind(self.distances)
        return self._describe_rows("query", "queries", "pair", ("distances", distances))

    def _query_ids(self) -> Array:
        return row_ids(self.row_splits, len(self.indices)).astype(self.indices.dtype, copy=False)


def _gpu_matrix_type() -> Any:
    try:
        matrix = importlib.import_module("cupyx.scipy.sparse").csr_matrix
        matrix((1, 1))  # The library is loaded with the first matrix.
    except (ImportError, RuntimeError) as error:
        raise ImportError(
            "to_scipy on a GPU needs cuSPARSE, which raggedpc's extras leave out for its size. "
            'Install it with: pip install "cupy-cuda13x[ctk]" (or cuda12x for a CUDA 12 driver)'
        ) from error
    return matrix
