"""Joining arrays that users give one by one."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from raggedpc._basics.devices import (
    CPU,
    Array,
    ArrayLike,
    as_array,
    device_of,
    is_array,
    namespace,
    on_device,
    to_device,
)
from raggedpc._basics.row_splits import splits_from_counts


def as_list(items: Iterable[Any], name: str) -> list[Any]:
    if isinstance(items, str | bytes | dict) or not hasattr(items, "__iter__"):
        raise TypeError(f"{name} must be a list, got {type(items).__name__}")
    return list(items)


def join_rows(
    rows: Iterable[ArrayLike],
    name: str,
    device: str | None = None,
    convert: Callable[[ArrayLike, str, str], Array] = as_array,
) -> tuple[Array, Array]:
    """The rows laid end to end, and their row splits. An empty list fits beside any rows."""
    rows = as_list(rows, name)
    if device is None:
        device = next((device_of(as_array(row, name)) for row in rows if is_array(row)), CPU)
    arrays = [convert(row, f"{name}[{at}]", device) for at, row in enumerate(rows)]
    for at, array in enumerate(arrays):
        if array.ndim == 0:
            raise ValueError(f"{name}[{at}] must be an array or a list, got a single value")
    # Empty rows have no say in the dtype or shape, unless all are empty.
    filled = [array for array in arrays if len(array)]
    typed = [array for row, array in zip(rows, arrays, strict=True) if is_array(row)]
    values = join(filled or typed[:1] or arrays[:1] or [convert([], name, device)], name)
    counts = np.array([len(array) for array in arrays], np.int64)
    return values, to_device(splits_from_counts(counts), device)


def join(arrays: list[Array], name: str) -> Array:
    """At least one array, concatenated in a dtype that loses nothing."""
    shapes = {array.shape[1:] for array in arrays}
    if len(shapes) > 1:
        raise ValueError(f"{name} must agree in shape after the first axis, got {sorted(shapes)}")
    dtypes = {array.dtype for array in arrays}
    kinds = {dtype.kind for dtype in dtypes}
    if len(kinds) > 1 and (
        not kinds <= set("biufc") or (kinds <= set("biu") and np.result_type(*dtypes).kind == "f")
    ):
        raise TypeError(f"no dtype holds all of {name}: {sorted(map(str, dtypes))}. Cast them.")
    with on_device(device_of(arrays[0])):
        return namespace(arrays[0]).concatenate(arrays)
