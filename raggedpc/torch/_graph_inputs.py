"""Private properties that give the arrays of batches and results as tensors.

`torch.compile` cannot hold a CuPy array, but it takes these tensors as inputs of its graph.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.utils.weak import WeakIdKeyDictionary

from raggedpc import RaggedArray, Voxels
from raggedpc._basics.devices import Array
from raggedpc._basics.untraced import GraphInput
from raggedpc._types.index_rows import IndexRows
from raggedpc.torch._bridge import require_tensor, shared_tensor


def tensors_of(owner: Any, inputs: str, values: Any, name: str) -> tuple[Any, ...]:
    """The property `inputs`, for use with the user's tensor `values`."""
    require_tensor(values, name, None if torch.compiler.is_compiling() else owner.device)
    return getattr(owner, inputs)


def input_tensor(array: Array) -> torch.Tensor:
    """PyTorch has no read-only tensors, and warns of arrays that are."""
    return shared_tensor(array.copy() if _is_read_only(array) else array)


def add_graph_input(kind: type, name: str, arrays_of: Callable[[Any], tuple[Any, ...]]) -> None:
    """Give `kind` the property `name`: these arrays as tensors, and any integers as they are."""
    # The compiler tells tensors apart by their `id`, so they must live as long as their owner.
    made = WeakIdKeyDictionary()

    def tensors(owner: Any) -> tuple[Any, ...]:
        arrays = arrays_of(owner)
        layouts, kept = list(map(_layout, arrays)), made.get(owner)
        if kept is None or kept[0] != layouts:
            with torch.inference_mode(False):
                found = tuple(x if isinstance(x, int) else input_tensor(x) for x in arrays)
            kept = made[owner] = layouts, found, arrays
        return kept[1]

    setattr(kind, name, GraphInput(property(tensors)))


def _layout(array: Any) -> Any:
    """While it stays equal, a tensor that was made of the array still shows its numbers."""
    if isinstance(array, int):
        return array
    return (
        object() if _is_read_only(array) else (id(array), array.dtype, array.shape, array.strides)
    )


def _is_read_only(array: Array) -> bool:
    return isinstance(array, np.ndarray) and not array.flags.writeable


def _index_arrays(rows: IndexRows) -> tuple[Array, Array, int]:
    indices, splits = rows._arrays()
    return indices, splits.array, int(rows._num_points)


add_graph_input(IndexRows, "_tensors", _index_arrays)
add_graph_input(IndexRows, "_split_tensors", lambda rows: tuple(rows._arrays()[1][:2]))
add_graph_input(Voxels, "_cell_tensors", lambda voxels: (voxels.coords, voxels._cloud_row_splits))
add_graph_input(RaggedArray, "_tensors", lambda rows: (rows.values, rows.row_splits))
add_graph_input(RaggedArray, "_split_tensors", lambda rows: (rows.row_splits, len(rows.values)))
