"""Ragged rows to rectangular arrays."""

import numpy as np

from raggedpc._basics.devices import Array, namespace, on_own_device
from raggedpc._basics.masks import any_true
from raggedpc._basics.memory import require_memory
from raggedpc._basics.row_splits import (
    checked_on_host,
    counts_from_splits,
    positions_in_rows,
    row_ids,
    take,
)
from raggedpc._basics.validation import as_fill, as_integer


@on_own_device
def pad_rows(values: Array, row_splits: Array, fill: float | str, width: int | None) -> Array:
    """(rows, width, ...), filled with a number, or with "repeat" by cycling through each row."""
    xp = namespace(values)
    counts = counts_from_splits(checked_on_host(row_splits, len(values)))
    longest = int(counts.max()) if len(counts) else 0
    width = longest if width is None else as_integer(width, "width")
    if width < longest:
        raise ValueError(
            f"width is {width}, but the longest row has {longest} entries, and padding never cuts"
        )
    shape = (len(counts), width, *values.shape[1:])
    size = int(np.prod(shape, dtype=object)) * values.dtype.itemsize
    require_memory(values, size, f"a padded array of shape {shape}", "Keep the rows ragged.")
    if isinstance(fill, str) and fill == "repeat":
        return _repeat_rows(values, row_splits, width)
    if isinstance(fill, str):
        raise TypeError(f'fill must be a number or "repeat", got {fill!r}')
    padded = xp.full(shape, as_fill(fill, values.dtype), values.dtype)
    padded[row_ids(row_splits, len(values)), positions_in_rows(row_splits, len(values))] = values
    return padded


def _repeat_rows(values: Array, row_splits: Array, width: int) -> Array:
    xp = namespace(values)
    counts = counts_from_splits(row_splits)
    if width and any_true(counts == 0):
        raise ValueError(
            f'fill="repeat" has nothing to repeat in row {int(xp.argmin(counts))}, which is empty. '
            "Fill with a number, or leave out the empty rows."
        )
    return take(values, row_splits[:-1, None] + xp.arange(width) % xp.maximum(counts, 1)[:, None])
