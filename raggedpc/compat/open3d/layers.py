"""Open3D's layers for searching and pooling, as in `open3d.ml.torch.layers`. They need PyTorch.

Each calls the operator of its name. Without splits, the points are one cloud. A `RaggedTensor`
brings its own. As in Open3D, other keywords of a constructor are ignored.
"""

from typing import Any

import torch

from raggedpc._basics.devices import ArrayLike
from raggedpc.compat import open3d as ops

__all__ = ["FixedRadiusSearch", "KNNSearch", "RadiusSearch", "VoxelPooling"]


class _Search(torch.nn.Module):
    def __init__(
        self, metric: str, ignore_query_point: bool, return_distances: bool, index_dtype: Any
    ) -> None:
        super().__init__()
        self.metric, self.index_dtype = metric, index_dtype
        self.ignore_query_point, self.return_distances = ignore_query_point, return_distances

    def _arguments(
        self, points: Any, queries: Any, splits: ArrayLike, query_splits: ArrayLike
    ) -> dict[str, Any]:
        is_same = points is queries and splits is query_splits
        points, splits = _with_splits(points, splits)
        queries, query_splits = (points, splits) if is_same else _with_splits(queries, query_splits)
        return {
            "points": points,
            "queries": queries,
            "points_row_splits": splits,
            "queries_row_splits": query_splits,
            "index_dtype": self.index_dtype,
            "metric": self.metric,
            "ignore_query_point": self.ignore_query_point,
            "return_distances": self.return_distances,
        }


class FixedRadiusSearch(_Search):
    """`fixed_radius_search`. It needs no hash table, so it builds none."""

    def __init__(
        self,
        metric: str = "L2",
        ignore_query_point: bool = False,
        return_distances: bool = False,
        max_hash_table_size: int = 2**25,
        index_dtype: Any = "int32",
        **kwargs: Any,
    ) -> None:
        super().__init__(metric, ignore_query_point, return_distances, index_dtype)
        self.max_hash_table_size = max_hash_table_size

    def forward(
        self,
        points: Any,
        queries: Any,
        radius: float,
        points_row_splits: ArrayLike = None,
        queries_row_splits: ArrayLike = None,
        hash_table_size_factor: float = 1 / 64,
        hash_table: Any = None,
    ) -> Any:
        arguments = self._arguments(points, queries, points_row_splits, queries_row_splits)
        table = {} if hash_table is None else hash_table._asdict()
        return ops.fixed_radius_search(radius=radius, **arguments, **table)


class RadiusSearch(_Search):
    """`radius_search`, with a radius for each query."""

    def __init__(
        self,
        metric: str = "L2",
        ignore_query_point: bool = False,
        return_distances: bool = False,
        normalize_distances: bool = False,
        index_dtype: Any = "int32",
        **kwargs: Any,
    ) -> None:
        super().__init__(metric, ignore_query_point, return_distances, index_dtype)
        self.normalize_distances = normalize_distances

    def forward(
        self,
        points: Any,
        queries: Any,
        radii: ArrayLike,
        points_row_splits: ArrayLike = None,
        queries_row_splits: ArrayLike = None,
    ) -> Any:
        arguments = self._arguments(points, queries, points_row_splits, queries_row_splits)
        normalize = self.normalize_distances
        return ops.radius_search(radii=radii, normalize_distances=normalize, **arguments)


class KNNSearch(_Search):
    """`knn_search`."""

    def __init__(
        self,
        metric: str = "L2",
        ignore_query_point: bool = False,
        return_distances: bool = False,
        index_dtype: Any = "int32",
        **kwargs: Any,
    ) -> None:
        super().__init__(metric, ignore_query_point, return_distances, index_dtype)

    def forward(
        self,
        points: Any,
        queries: Any,
        k: int,
        points_row_splits: ArrayLike = None,
        queries_row_splits: ArrayLike = None,
    ) -> Any:
        arguments = self._arguments(points, queries, points_row_splits, queries_row_splits)
        return ops.knn_search(k=k, **arguments)


class VoxelPooling(torch.nn.Module):
    """`voxel_pooling`, with the defaults of Open3D's layer."""

    def __init__(self, position_fn: str = "center", feature_fn: str = "max", **kwargs: Any) -> None:
        super().__init__()
        self.position_fn, self.feature_fn = position_fn, feature_fn

    def forward(self, positions: ArrayLike, features: ArrayLike, voxel_size: float) -> Any:
        return ops.voxel_pooling(positions, features, voxel_size, self.position_fn, self.feature_fn)


def _with_splits(points: Any, splits: ArrayLike) -> tuple[ArrayLike, ArrayLike]:
    if hasattr(points, "row_splits"):  # our RaggedTensor, or Open3D's
        return points.values, points.row_splits
    return points, [0, len(points)] if splits is None else splits
