"""Training through raggedpc with PyTorch.

Searching and sampling have no gradient: they run on detached points and give indices. Gradients
flow through the functions here, which take and return tensors. They share memory with their
arguments, run on PyTorch's current stream, and stay within the graph of `torch.compile`.
"""

from raggedpc._basics.errors import require as _require

_require("torch", "torch")

from raggedpc.torch._boxes import roi_voxel_pool  # noqa: E402
from raggedpc.torch._bridge import as_tensor  # noqa: E402
from raggedpc.torch._collate import collate  # noqa: E402
from raggedpc.torch._functions import (  # noqa: E402
    chamfer_distance,
    devoxelize,
    gather,
    interpolate,
    reduce,
    segment_reduce,
    segment_softmax,
    splat,
    to_dense,
)

__all__ = [
    "as_tensor",
    "chamfer_distance",
    "collate",
    "devoxelize",
    "gather",
    "interpolate",
    "reduce",
    "roi_voxel_pool",
    "segment_reduce",
    "segment_softmax",
    "splat",
    "to_dense",
]
