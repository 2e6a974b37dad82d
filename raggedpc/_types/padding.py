"""Cutting and padding ragged rows to one width."""

import math

import numpy as np

from raggedpc._backends import implementation
from raggedpc._backends.protocol.padding import Padding
from raggedpc._backends.sound_splits import sound_splits
from raggedpc._basics.devices import Array, device_of, is_cuda, namespace, on_device, on_own_device
from raggedpc._basics.masks import any_true
from raggedpc._basics.memory import require_memory
from raggedpc._basics.row_splits import (
    Splits,
    checked_on_host,
    counts_from_splits,
    expand_ranges,
    take,
)
from raggedpc._basics.validation import as_fill, as_integer


def row_heads(rows: Splits, n: int) -> tuple[Array, Array]:
    """The positions of each row's first `n` entries, and their splits."""
    n = min(as_integer(n, "n"), rows.total)
    with on_device(device_of(rows.array)):
        (splits,) = sound_splits(rows)
        return expand_ranges(splits[:-1], namespace(splits).minimum(counts_from_splits(splits), n))


@on_own_device
def pad_rows(
    values: Array,
    row_splits: Array,
    fill: float | str,
    width: int | None,
    empty: float | None = None,
) -> Array:
    """(rows, width, ...), as `RaggedArray.to_padded` describes."""
    xp = namespace(values)
    counts = counts_from_splits(checked_on_host(row_splits, len(values)))
    longest = int(counts.max()) if len(counts) else 0
    width = longest if width is None else as_integer(width, "width")
    if width < longest:
        raise ValueError(
            f"width is {width}, but the longest row has {longest} entries, and padding never "
            f"cuts. To cut the rows, call head({width}) first."
        )
    shape = (len(counts), width, *values.shape[1:])
    size = math.prod(shape) * values.dtype.itemsize
    require_memory(values, size, f"a padded array of shape {shape}", "Keep the rows ragged.")
    for_empty = None if empty is None else as_fill(empty, values.dtype, "empty")
    if not isinstance(fill, str):
        backend: Padding = implementation("padding", values)
        padded = backend.fill_rows(values, row_splits, width, as_fill(fill, values.dtype))
    elif fill in ("first", "repeat"):
        if for_empty is None and fill == "repeat" and width and any_true(counts == 0):
            raise ValueError(
                f'fill="repeat" has nothing to repeat in row {int(xp.argmin(counts))}, which is '
                "empty. Give a number as empty= or as fill, or leave out the empty rows."
            )
        padded = _copy_entries(values, row_splits, shape, cycles=fill == "repeat")
        if for_empty is None and fill == "first":
            for_empty = np.zeros((), values.dtype)[()]
    else:
        raise TypeError(f'fill must be a number, "first" or "repeat", got {fill!r}')
    if for_empty is not None and is_cuda(values):  # where assigning through a mask would wait
        xp.copyto(padded, for_empty, where=(counts == 0).reshape(-1, *[1] * values.ndim))
    elif for_empty is not None:
        padded[counts == 0] = for_empty
    return padded


def _copy_entries(values: Array, row_splits: Array, shape: tuple[int, ...], cycles: bool) -> Array:
    """Each row, then its first entry or all its entries over and over. Empty rows get junk."""
    xp = namespace(values)
    if not len(values):
        return xp.empty(shape, values.dtype)
    columns, counts = xp.arange(shape[1]), counts_from_splits(row_splits)[:, None]
    positions = columns % xp.maximum(counts, 1) if cycles else columns * (columns < counts)
    positions += xp.minimum(row_splits[:-1, None], len(values) - 1)
    return take(values, positions)
