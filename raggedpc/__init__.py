"""Exact, fast operations on batches of point clouds of different sizes."""

import importlib as _importlib
import typing as _typing

from raggedpc._basics.settings import get_num_threads, set_num_threads, use_backend
from raggedpc._cloud.cloud import RaggedPointCloud
from raggedpc._types.neighbors import Neighbors
from raggedpc._types.ragged_array import RaggedArray

__version__ = "0.1.0"

# Edges load on first use, which keeps `import raggedpc` quick.
_SUBMODULES = ("compat", "datasets", "distributed", "torch")
_LAZY = {
    "Dataset": "_io",
    "open_dataset": "_io",
    "read": "_io",
    "read_kitti_boxes": "_io",
    "read_kitti_calibration": "_io",
    "write": "_io",
    "BoxPoints": "_types.box_points",
    "RoiPool": "_types.roi_pool",
    "Voxels": "_types.voxels",
    "LocalGeometry": "_types.local_geometry",
    "RadiusIndex": "_cloud.radius_index",
}

__all__ = [
    "Neighbors",
    "RaggedArray",
    "RaggedPointCloud",
    "get_num_threads",
    "set_num_threads",
    "use_backend",
]


def __getattr__(name: str) -> _typing.Any:
    if name in _SUBMODULES:
        return _importlib.import_module(f"{__name__}.{name}")
    if name in _LAZY:
        return getattr(_importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
