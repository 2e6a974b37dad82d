"""A batch prepared for many radius searches."""

from collections.abc import Iterator
from typing import Any

from raggedpc._basics.devices import Array, ArrayLike
from raggedpc._ops import radius_search as operation
from raggedpc._types import summaries
from raggedpc._types.display import Description, Displayed
from raggedpc._types.neighbors import Neighbors
from raggedpc._types.ragged_array import RaggedArray


class RadiusIndex(Displayed):
    """What `RaggedPointCloud.build_index` returns: its three searches, up to one radius.

    Each method takes the arguments of the batch's method of the same name, with the index's own
    radius as the default. It is safe to use from several threads. Its constructor is private.
    """

    __module__ = "raggedpc"

    def __init__(self, points: RaggedArray, radius: float) -> None:
        self._searcher = operation.build_index(points, radius)

    @property
    def radius(self) -> float:
        """The largest radius that this index serves."""
        return self._searcher.radius

    @property
    def device(self) -> str:
        """`"cpu"` or `"cuda:N"`."""
        return self._searcher.device

    def radius_search(
        self,
        radius: ArrayLike | None = None,
        *,
        queries: Any = None,
        metric: str = "L2",
        max_neighbors: int | None = None,
        exclude_self: bool = False,
        order: str = "index",
        return_distances: bool = False,
        index_dtype: Any = "int64",
    ) -> Neighbors:
        """See `RaggedPointCloud.radius_search`."""
        layout = operation.as_layout(max_neighbors, order, return_distances, index_dtype)
        return self._searcher.search(self._plan(radius, queries, metric, exclude_self), layout)

    def count_neighbors(
        self,
        radius: ArrayLike | None = None,
        *,
        queries: Any = None,
        metric: str = "L2",
        exclude_self: bool = False,
    ) -> Array:
        """See `RaggedPointCloud.count_neighbors`."""
        return self._searcher.count(self._plan(radius, queries, metric, exclude_self))

    def iter_radius_search(
        self,
        radius: ArrayLike | None = None,
        *,
        max_pairs: int,
        queries: Any = None,
        metric: str = "L2",
        max_neighbors: int | None = None,
        exclude_self: bool = False,
        order: str = "index",
        return_distances: bool = False,
        index_dtype: Any = "int64",
    ) -> Iterator[Neighbors]:
        """See `RaggedPointCloud.iter_radius_search`."""
        layout = operation.as_layout(max_neighbors, order, return_distances, index_dtype)
        checked = self._plan(radius, queries, metric, exclude_self)
        return self._searcher.chunks(checked, layout, max_pairs)

    def _describe(self) -> Description:
        points = self._searcher.points
        clouds, total = summaries.counted(len(points), "cloud"), len(points.values)
        return Description(
            [clouds, summaries.counted(total, "point"), str(points.values.dtype), self.device],
            [("radius", f"up to {self.radius}")],
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._searcher.points, self.radius)

    def _plan(
        self, radius: Any, queries: Any, metric: str, exclude_self: bool
    ) -> operation.Queries:
        radius = self.radius if radius is None else radius
        points = self._searcher.points
        largest, checked = operation.plan(points, radius, queries, metric, exclude_self)
        if largest > self.radius:
            raise ValueError(
                f"radius is {largest}, but this index serves up to {self.radius}. Build one with "
                "the larger radius."
            )
        return checked
