"""torch_cluster's searches, sampling and grid, without the compiled extension.

They take NumPy arrays, CuPy arrays or PyTorch tensors of any number of columns, and return int64 of
the same kind. A `batch` vector holds each row's cloud, in ascending order; without one, all rows
are one cloud. `batch_size` is the number of clouds. `num_workers` is ignored in favour of
`raggedpc.set_num_threads`.
"""

from typing import Any

import numpy as np

from raggedpc._basics.devices import Array, ArrayLike, namespace
from raggedpc._basics.masks import any_true
from raggedpc._basics.memory import require_memory
from raggedpc._basics.untraced import untraced
from raggedpc._basics.validation import as_choice, as_flag, as_integer, require_in_range
from raggedpc.compat import _pyg_operators as operators
from raggedpc.compat._caller import calling

__all__ = ["fps", "grid_cluster", "knn", "knn_graph", "nearest", "radius", "radius_graph"]

_FLOWS = ("target_to_source", "source_to_target")
# Each cloud's int64 split, and the number that is looked up to find it.
_BYTES_PER_CLOUD = 16


@untraced
def knn(
    x: ArrayLike,
    y: ArrayLike,
    k: int,
    batch_x: ArrayLike = None,
    batch_y: ArrayLike = None,
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Any:
    """The `k` nearest rows of `x` to each row of `y`, nearest first, by `raggedpc.knn`.

    Returns
    -------
    array, shape (2, pairs)
        Rows of `y`, above rows of `x`. A cloud of fewer than `k` points gives them all, and
        `batch_size` changes nothing.

    Examples
    --------
    >>> from raggedpc.compat.torch_cluster import knn
    >>> knn([[0, 0], [4, 0], [9, 0]], [[5, 0]], 2).tolist()
    [[0, 0], [1, 2]]
    """
    return operators.knn(x, y, *_both_splits(x, y, batch_x, batch_y, batch_size), k, cosine)


@untraced
def knn_graph(
    x: ArrayLike,
    k: int,
    batch: ArrayLike = None,
    loop: bool = False,
    flow: str = "source_to_target",
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Any:
    """(2, edges): from each row's `k` nearest rows to that row, or with `flow` the other way.

    With `loop`, the row itself counts among them.
    """
    ptr, exclude_self = _splits(x, "x", batch, "batch", batch_size), not as_flag(loop, "loop")
    return operators.knn(
        x, x, ptr, ptr, k, cosine, exclude_self=exclude_self, query_row=_query_row(flow)
    )


@untraced
def radius(
    x: ArrayLike,
    y: ArrayLike,
    r: float,
    batch_x: ArrayLike = None,
    batch_y: ArrayLike = None,
    max_num_neighbors: int = 32,
    num_workers: int = 1,
    batch_size: int | None = None,
    ignore_same_index: bool = False,
) -> Any:
    """The first rows of `x` that are nearer than `r` to each row of `y`.

    This is `raggedpc.radius_search` with `keep="first"`, but with the boundary outside.
    `ignore_same_index` leaves out the pairs (i, i), before the cap.

    Returns
    -------
    array, shape (2, pairs)
        Rows of `y`, above ascending rows of `x`.
    """
    splits = _both_splits(x, y, batch_x, batch_y, batch_size)
    return operators.radius(x, y, *splits, r, max_num_neighbors, ignore_same_index)


@untraced
def radius_graph(
    x: ArrayLike,
    r: float,
    batch: ArrayLike = None,
    loop: bool = False,
    max_num_neighbors: int = 32,
    flow: str = "source_to_target",
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Any:
    """(2, edges): from the rows that `radius` finds to each row, or with `flow` the other way.

    With `loop`, the row itself counts among them.
    """
    ptr, exclude_self = _splits(x, "x", batch, "batch", batch_size), not as_flag(loop, "loop")
    return operators.radius(
        x, x, ptr, ptr, r, max_num_neighbors, exclude_self, query_row=_query_row(flow)
    )


@untraced
def nearest(
    x: ArrayLike, y: ArrayLike, batch_x: ArrayLike = None, batch_y: ArrayLike = None
) -> Any:
    """The nearest row of `y` to each row of `x`. A cloud that has none raises `ValueError`."""
    return operators.nearest(x, y, *_both_splits(x, y, batch_x, batch_y, None))


@untraced
def fps(
    src: ArrayLike,
    batch: ArrayLike = None,
    ratio: ArrayLike = None,
    random_start: bool = True,
    batch_size: int | None = None,
    ptr: ArrayLike = None,
) -> Any:
    """The rows that `RaggedPointCloud.farthest_point_sample` picks, cloud by cloud.

    Parameters
    ----------
    src : array, shape (N, D)
        With more than three columns, each pick takes a pass over its cloud.
    ratio : float, or one for each cloud
        Above 0 and at most 1; by default 0.5. A cloud gives `ceil(ratio * size)`, in float32.
    random_start : bool
        Start at a random row, not at the first. For tensors, `torch.manual_seed` decides it.
    ptr : array of int, shape (B + 1,), optional
        Row splits, in place of `batch`.
    """
    ptr = _splits(src, "src", batch, "batch", batch_size) if ptr is None else ptr
    return operators.fps(src, ptr, 0.5 if ratio is None else ratio, random_start)


@untraced
def grid_cluster(
    pos: ArrayLike, size: ArrayLike, start: ArrayLike = None, end: ArrayLike = None
) -> Any:
    """Each row's voxel, as its number in the whole grid, with the first axis running fastest.

    Parameters
    ----------
    pos : array, shape (N, D)
    size, start, end : arrays, shape (D,)
        A row is in the voxel `trunc((pos - start) / size)`, in the dtype of `pos`. By default the
        grid spans the rows. As in torch_cluster, a row outside it may share another's number.
    """
    return operators.grid_cluster(pos, size, start, end)


def _query_row(flow: str) -> int:
    return _FLOWS.index(as_choice(flow, "flow", _FLOWS))


def _both_splits(
    x: ArrayLike, y: ArrayLike, batch_x: ArrayLike, batch_y: ArrayLike, batch_size: int | None
) -> tuple[Array | None, Array | None]:
    ptr_x = _splits(x, "x", batch_x, "batch_x", batch_size)
    is_same = x is y and batch_x is batch_y
    return ptr_x, ptr_x if is_same else _splits(y, "y", batch_y, "batch_y", batch_size)


def _splits(
    points: ArrayLike, name: str, batch: ArrayLike, batch_name: str, batch_size: int | None
) -> Array | None:
    if batch is None:
        return None
    with calling(**{name: points}) as caller:
        ids = caller.array(caller.fetch(batch, batch_name), batch_name, len(points))
        if any_true(ids[1:] < ids[:-1]):
            raise ValueError(
                f"{batch_name} must be in ascending order. Sort it, and {name} with it, or use "
                "RaggedPointCloud.from_batch_ids, which takes any order."
            )
        if batch_size is None:
            batch_size = max(int(ids[-1]), 0) + 1 if len(ids) else 0
        clouds = as_integer(batch_size, "batch_size")
        require_in_range(ids, batch_name, clouds)
        way_out = f"Number the clouds in {batch_name} from 0, without large gaps."
        require_memory(ids, clouds * _BYTES_PER_CLOUD, f"{clouds:,} clouds", way_out)
        xp = namespace(ids)
        return xp.searchsorted(ids, xp.arange(clouds + 1, dtype=np.int64))
