"""Open3D's machine-learning operators, as in `open3d.ml.torch.ops`, without Open3D.

They take NumPy arrays, CuPy arrays or PyTorch tensors, and return the same kind. Where Open3D has
a fault, they give the right answer.
"""

from raggedpc.compat._open3d_devoxelize import (
    trilinear_devoxelize,
    trilinear_devoxelize_backward,
    trilinear_devoxelize_forward,
    trilinear_devoxelize_grad,
)
from raggedpc.compat._open3d_ragged import RaggedTensor
from raggedpc.compat._open3d_roi_pool import roi_pool
from raggedpc.compat._open3d_search import build_spatial_hash_table, fixed_radius_search

__all__ = [
    "RaggedTensor",
    "build_spatial_hash_table",
    "fixed_radius_search",
    "roi_pool",
    "trilinear_devoxelize",
    "trilinear_devoxelize_backward",
    "trilinear_devoxelize_forward",
    "trilinear_devoxelize_grad",
]
