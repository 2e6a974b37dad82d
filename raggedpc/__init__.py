"""Exact, fast operations on batches of point clouds of different sizes."""

import importlib as _importlib
import typing as _typing

from raggedpc._basics.settings import get_num_threads, set_num_threads, use_backend
from raggedpc._cloud.box_set import Boxes
from raggedpc._cloud.cloud import RaggedPointCloud
from raggedpc._cloud.radius_index import RadiusIndex
from raggedpc._ops.wide_search import knn, radius_search
from raggedpc._types.box_points import BoxPoints
from raggedpc._types.fits import Planes, Registration
from raggedpc._types.local_geometry import LocalGeometry
from raggedpc._types.neighbors import Neighbors
from raggedpc._types.ragged_array import RaggedArray
from raggedpc._types.roi_pool import RoiPool
from raggedpc._types.voxels import Voxels

if _typing.TYPE_CHECKING:
    from raggedpc import compat as compat
    from raggedpc import datasets as datasets
    from raggedpc import distributed as distributed
    from raggedpc import torch as torch
    from raggedpc._io import (
        Dataset,
        open_dataset,
        read,
        read_kitti_boxes,
        read_kitti_calibration,
        write,
    )

__version__ = "0.1.0"

__all__ = [
    "BoxPoints",
    "Boxes",
    "Dataset",
    "LocalGeometry",
    "Neighbors",
    "Planes",
    "RadiusIndex",
    "RaggedArray",
    "RaggedPointCloud",
    "Registration",
    "RoiPool",
    "Voxels",
    "get_num_threads",
    "knn",
    "open_dataset",
    "radius_search",
    "read",
    "read_kitti_boxes",
    "read_kitti_calibration",
    "set_num_threads",
    "use_backend",
    "write",
]

_SUBMODULES = ("compat", "datasets", "distributed", "torch")


# Files and submodules load on first use, which keeps `import raggedpc` quick.
def __getattr__(name: str) -> _typing.Any:
    if name in _SUBMODULES:
        return _importlib.import_module(f"{__name__}.{name}")
    if name in __all__:
        return getattr(_importlib.import_module(f"{__name__}._io"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
