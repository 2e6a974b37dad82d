"""Training through raggedpc with PyTorch.

Searching and sampling have no gradient: they run on detached points and give indices. Gradients
flow through the functions here, which take and return tensors. They share memory with their
arguments and run on PyTorch's current stream.
"""

from raggedpc._basics.errors import require as _require

_require("torch", "torch")

from raggedpc.torch._bridge import as_tensor  # noqa: E402
from raggedpc.torch._collate import collate  # noqa: E402
from raggedpc.torch._functions import devoxelize, gather, reduce, splat  # noqa: E402

__all__ = ["as_tensor", "collate", "devoxelize", "gather", "reduce", "splat"]
