"""Open3D's machine-learning operators, as in `open3d.ml.torch.ops`, without Open3D.

They take NumPy arrays, CuPy arrays or PyTorch tensors, and return the same kind. Where Open3D has
a fault, they give the right answer. The layers are in `raggedpc.compat.open3d.layers`.
"""

import importlib
from types import ModuleType

from raggedpc.compat._open3d_boxes import iou_3d_cpu, iou_bev_cpu, nms
from raggedpc.compat._open3d_devoxelize import (
    trilinear_devoxelize,
    trilinear_devoxelize_backward,
    trilinear_devoxelize_forward,
    trilinear_devoxelize_grad,
)
from raggedpc.compat._open3d_neighbors import knn_search, radius_search
from raggedpc.compat._open3d_pointnet import (
    ball_query,
    furthest_point_sampling,
    three_interpolate,
    three_interpolate_grad,
    three_nn,
)
from raggedpc.compat._open3d_ragged import RaggedTensor
from raggedpc.compat._open3d_roi_pool import roi_pool
from raggedpc.compat._open3d_rows import (
    invert_neighbors_list,
    ragged_to_dense,
    reduce_subarrays_sum,
)
from raggedpc.compat._open3d_search import build_spatial_hash_table, fixed_radius_search
from raggedpc.compat._open3d_voxels import voxel_pooling, voxelize

__all__ = [
    "RaggedTensor",
    "ball_query",
    "build_spatial_hash_table",
    "fixed_radius_search",
    "furthest_point_sampling",
    "invert_neighbors_list",
    "iou_3d_cpu",
    "iou_bev_cpu",
    "knn_search",
    "nms",
    "radius_search",
    "ragged_to_dense",
    "reduce_subarrays_sum",
    "roi_pool",
    "three_interpolate",
    "three_interpolate_grad",
    "three_nn",
    "trilinear_devoxelize",
    "trilinear_devoxelize_backward",
    "trilinear_devoxelize_forward",
    "trilinear_devoxelize_grad",
    "voxel_pooling",
    "voxelize",
]


def __getattr__(name: str) -> ModuleType:
    if name != "layers":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.layers")  # which imports PyTorch
