"""PyTorch Geometric on raggedpc, without pyg-lib."""

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

from raggedpc.compat import _pyg_operators as operators

__all__ = ["install"]


class _Operator(NamedTuple):
    schema: str
    kernel: Callable[..., Any]
    shape: Callable[[Any, Any], tuple[Any, ...]]
    """The result's, from the first argument and a length that only the values decide."""


# PyTorch leaves out the last arguments where they have their defaults.
def _knn(
    x: Any, y: Any, ptr_x: Any = None, ptr_y: Any = None, k: int = 1, cosine: bool = False, *_: Any
) -> Any:
    return operators.knn(x, y, ptr_x, ptr_y, k, cosine)


def _radius(
    x: Any,
    y: Any,
    ptr_x: Any = None,
    ptr_y: Any = None,
    r: float = 1.0,
    max_num_neighbors: int = 32,
    num_workers: int = 1,
    ignore_same_index: bool = False,
) -> Any:
    return operators.radius(x, y, ptr_x, ptr_y, r, max_num_neighbors, ignore_same_index)


def _fps(src: Any, ptr: Any, ratio: float = 0.5, random_start: bool = True) -> Any:
    return operators.fps(src, ptr, ratio, random_start)


def _nearest(x: Any, y: Any, ptr_x: Any = None, ptr_y: Any = None) -> Any:
    return operators.nearest(x, y, ptr_x, ptr_y)


def _grid_cluster(pos: Any, size: Any, start: Any = None, end: Any = None) -> Any:
    return operators.grid_cluster(pos, size, start, end)


_SIDES = "Tensor x, Tensor y, Tensor? ptr_x=None, Tensor? ptr_y=None"
_OPERATORS = {
    "knn": _Operator(
        f"{_SIDES}, int k=1, bool cosine=False, int num_workers=1",
        _knn,
        lambda x, unknown: (2, unknown()),
    ),
    "radius": _Operator(
        f"{_SIDES}, float r=1.0, int max_num_neighbors=32, int num_workers=1, "
        "bool ignore_same_index=False",
        _radius,
        lambda x, unknown: (2, unknown()),
    ),
    "fps": _Operator(
        "Tensor src, Tensor ptr, float ratio=0.5, bool random_start=True",
        _fps,
        lambda src, unknown: (unknown(),),
    ),
    "nearest": _Operator(_SIDES, _nearest, lambda x, unknown: (x.shape[0],)),
    "grid_cluster": _Operator(
        "Tensor pos, Tensor size, Tensor? start=None, Tensor? end=None",
        _grid_cluster,
        lambda pos, unknown: (pos.shape[0],),
    ),
}


def install() -> None:
    """Give PyTorch Geometric `knn`, `radius`, `fps`, `nearest` and `voxel_grid`, in this process.

    Their `_graph` forms, and the layers and transforms on them, then work unmodified. Each follows
    the rule of its namesake in `raggedpc.compat.torch_cluster`. What an installed pyg-lib provides
    is left alone, and a second call changes nothing.

    Call it before you build a model. Do so at the top of a module, so that workers which are
    spawned run it too.

    Raises
    ------
    ImportError
        Without torch_geometric 2.8 or later.

    Examples
    --------
    >>> import torch, raggedpc.compat.pyg
    >>> from torch_geometric.nn import knn_graph
    >>> raggedpc.compat.pyg.install()
    >>> knn_graph(torch.tensor([[0.0], [1.0], [5.0]]), 1).tolist()
    [[1, 0, 1], [0, 1, 2]]
    """
    flags = importlib.import_module("torch_geometric.typing")
    if not hasattr(flags, "WITH_KNN"):
        raise ImportError(
            "install needs torch_geometric 2.8 or later, got "
            f"{importlib.import_module('torch_geometric').__version__}. Upgrade it, as with "
            "pip install -U torch-geometric."
        )
    for name, operator in _OPERATORS.items():
        flag = f"WITH_{name.upper()}"
        if not getattr(flags, flag):
            _define(name, operator)
            setattr(flags, flag, True)


def _define(name: str, operator: _Operator) -> None:
    import torch

    if hasattr(torch.ops.pyg, name):
        return

    def fake(first: torch.Tensor, *_: Any) -> torch.Tensor:
        shape = operator.shape(first, torch.library.get_ctx().new_dynamic_size)
        return first.new_empty(shape, dtype=torch.int64)

    # Without the tag, the compiler would merge two random samples of the same points.
    tags = (torch.Tag.nondeterministic_seeded,) if name == "fps" else ()
    torch.library.define(f"pyg::{name}", f"({operator.schema}) -> Tensor", tags=tags)
    torch.library.impl(f"pyg::{name}", ("cpu", "cuda"), torch.compiler.disable(operator.kernel))
    torch.library.register_fake(f"pyg::{name}", fake)
