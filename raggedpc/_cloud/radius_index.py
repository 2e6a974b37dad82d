"""A batch prepared for many searches."""

import math
from collections.abc import Iterator
from typing import Any

from raggedpc._basics.devices import Array, ArrayLike, on_own_device
from raggedpc._basics.validation import as_number
from raggedpc._ops import radius_search as operation
from raggedpc._ops.knn import knn
from raggedpc._ops.structures import kept_structures
from raggedpc._types import summaries
from raggedpc._types.display import Description, Displayed
from raggedpc._types.neighbors import Neighbors
from raggedpc._types.ragged_array import RaggedArray


class RadiusIndex(Displayed):
    """What `RaggedPointCloud.build_index` returns: the searches, over a copy of the points.

    Each method takes the arguments of the batch's method of the same name, with the index's own
    radius as the default. It is safe to use from several threads. Its constructor is private.
    """

    __module__ = "raggedpc"

    def __init__(self, points: RaggedArray, radius: float | None) -> None:
        self._radius = None if radius is None else as_number(radius, "radius", sign="non-negative")
        self._structures = kept_structures(points)
        if len(points.values) == 0:
            return
        if self._radius is None:
            self._structures.tree(points.values.dtype)
        else:
            self._structures.grid(points.values.dtype, self._radius)

    @property
    def radius(self) -> float | None:
        """The largest radius that this index serves, or None if it serves any."""
        return self._radius

    @property
    def device(self) -> str:
        """`"cpu"` or `"cuda:N"`."""
        return self._structures.device

    def knn(
        self,
        k: int,
        *,
        queries: Any = None,
        max_distance: float | ArrayLike | None = None,
        exclude_self: bool = False,
        index_dtype: Any = "int64",
    ) -> Neighbors:
        """See `RaggedPointCloud.knn`. The index's radius does not limit it."""
        return knn(self._structures, k, queries, max_distance, exclude_self, index_dtype)

    @on_own_device
    def radius_search(
        self,
        radius: ArrayLike | None = None,
        *,
        queries: Any = None,
        metric: str = "L2",
        max_neighbors: int | None = None,
        keep: str = "nearest",
        seed: int = 0,
        exclude_self: bool = False,
        order: str = "index",
        return_distances: bool = False,
        index_dtype: Any = "int64",
    ) -> Neighbors:
        """See `RaggedPointCloud.radius_search`."""
        layout = operation.as_layout(
            max_neighbors, order, return_distances, index_dtype, keep, seed
        )
        searcher, checked = self._plan(radius, queries, metric, exclude_self)
        return searcher.search(checked, layout)

    @on_own_device
    def count_neighbors(
        self,
        radius: ArrayLike | None = None,
        *,
        queries: Any = None,
        metric: str = "L2",
        exclude_self: bool = False,
    ) -> Array:
        """See `RaggedPointCloud.count_neighbors`."""
        searcher, checked = self._plan(radius, queries, metric, exclude_self)
        return searcher.count(checked)

    @on_own_device
    def iter_radius_search(
        self,
        radius: ArrayLike | None = None,
        *,
        max_pairs: int,
        queries: Any = None,
        metric: str = "L2",
        max_neighbors: int | None = None,
        keep: str = "nearest",
        seed: int = 0,
        exclude_self: bool = False,
        order: str = "index",
        return_distances: bool = False,
        index_dtype: Any = "int64",
    ) -> Iterator[Neighbors]:
        """See `RaggedPointCloud.iter_radius_search`."""
        layout = operation.as_layout(
            max_neighbors, order, return_distances, index_dtype, keep, seed
        )
        searcher, checked = self._plan(radius, queries, metric, exclude_self)
        return searcher.chunks(checked, layout, max_pairs)

    def _describe(self) -> Description:
        points = self._structures.points
        clouds, total = summaries.counted(len(points), "cloud"), len(points.values)
        return Description(
            [clouds, summaries.counted(total, "point"), str(points.values.dtype), self.device],
            [("radius", "any" if self.radius is None else f"up to {self.radius}")],
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._structures.points, self.radius)

    def _plan(
        self, radius: Any, queries: Any, metric: str, exclude_self: bool
    ) -> tuple[operation.Searcher, operation.Queries]:
        radius = self.radius if radius is None else radius
        if radius is None:
            raise TypeError(
                "radius is None, and this index was built without one. Give the search a radius, "
                "or give one to build_index."
            )
        largest, checked = operation.plan(self._structures, radius, queries, metric, exclude_self)
        if self.radius is not None and largest > self.radius:
            raise ValueError(
                f"radius is {largest}, but this index serves up to {self.radius}. Build one with "
                "the larger radius, or with none."
            )
        served = _rounded_up(largest) if self.radius is None else self.radius
        return operation.Searcher(self._structures, served), checked


def _rounded_up(radius: float) -> float:
    """To two binary digits, so that similar radii share a grid."""
    fraction, exponent = math.frexp(radius)
    rounded = math.ceil(4 * fraction) * 2.0 ** (exponent - 2)  # may overflow, or underflow
    return rounded if radius < rounded < math.inf else radius
