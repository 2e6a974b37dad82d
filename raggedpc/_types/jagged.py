"""Arguments that come in rows: a `RaggedArray` or a jagged awkward array in place of a flat one."""

from typing import Any, Self

import numpy as np

from raggedpc._basics.devices import (
    Array,
    ArrayLike,
    device_of,
    is_cuda,
    namespace,
    on_own_device,
    require_device,
    to_device,
)
from raggedpc._basics.masks import any_true
from raggedpc._types import awkward_layouts


class Rows:
    """The data of a `RaggedArray`."""

    __slots__ = ("_is_sound", "_row_splits", "_values")
    _values: Array
    _row_splits: Array
    _is_sound: bool  # the splits are checked, and out of users' reach

    @classmethod
    def _trusted(cls, values: Array, row_splits: Array, *, is_sound: bool = False) -> Self:
        array = cls.__new__(cls)
        array._values, array._row_splits, array._is_sound = values, row_splits, is_sound
        return array


def is_jagged(value: object) -> bool:
    return isinstance(value, Rows) or awkward_layouts.has_lists(value)


def unwrap_rows(value: Any, name: str, device: str | None) -> tuple[Array, Array]:
    """The values and splits of what `is_jagged`. Like a list, a host's awkward array may move."""
    if isinstance(value, Rows):
        values, row_splits = value._values, value._row_splits
    else:
        values, row_splits = awkward_layouts.unwrap(value, name)
        if isinstance(values, dict):
            raise TypeError(f"{name} holds records with the fields {list(values)}. Pick one.")
        if device and not is_cuda(values):
            values, row_splits = to_device(values, device), to_device(row_splits, device)
    require_device(device_of(values), device or device_of(values), name)
    return values, row_splits


def entries_of(value: Any, name: str, row_splits: Array, total: int) -> Array | None:
    """The values of a jagged `value`, whose rows must be those of `row_splits`.

    None for anything else, and for an awkward array that is a table of `total` rows, or of one.
    """
    if not is_jagged(value):
        return None
    values, own_splits = unwrap_rows(value, name, device_of(row_splits))
    fault = _difference(own_splits, row_splits)
    if not isinstance(value, Rows) and len(value) in (1, total):
        is_table = awkward_layouts.has_fixed_width(value) and len(value) == total
        if is_table or (fault and _has_equal_rows(own_splits)):
            return None
    if fault:
        raise ValueError(f"the data and {name} must have equal row_splits, {fault}")
    return values


def flattened(value: ArrayLike, name: str, rows: Rows) -> ArrayLike:
    """`value`, or if it is jagged as `rows` are, its flat values."""
    entries = entries_of(value, name, rows._row_splits, len(rows._values))
    return value if entries is None else entries


def flattened_mask(value: ArrayLike, name: str, rows: Rows) -> ArrayLike:
    """As `flattened`. Jagged indices are refused, since awkward counts them within each row."""
    mask = entries_of(value, name, rows._row_splits, len(rows._values))
    if mask is None:
        return value
    if not len(mask):  # Lists that are all empty have no type.
        return to_device(np.zeros(0, np.bool_), device_of(mask))
    if mask.dtype != np.bool_ or mask.ndim != 1:
        raise TypeError(
            f"{name} comes in rows, so it must be a mask with one bool for each entry, got "
            f"{mask.dtype} of shape {mask.shape}"
        )
    return mask


@on_own_device
def _has_equal_rows(row_splits: Array) -> bool:
    counts = row_splits[1:] - row_splits[:-1]
    return not any_true(counts != counts[:1])


@on_own_device
def _difference(found: Array, wanted: Array) -> str | None:
    if found is wanted:
        return None
    if len(found) != len(wanted):
        return f"got {len(wanted) - 1} and {len(found) - 1} rows"
    if not any_true(differ := found != wanted):
        return None
    row = int(namespace(found).argmax(differ)) - 1
    return (
        f"but row {row} has {int(wanted[row + 1] - wanted[row])} entries in one and "
        f"{int(found[row + 1] - found[row])} in the other"
    )
