"""Row splits: row i of a flat array is `values[row_splits[i]:row_splits[i + 1]]`."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from raggedpc._basics.devices import (
    Array,
    ArrayLike,
    as_array,
    device_of,
    is_cuda,
    namespace,
    on_device,
    on_own_device,
    to_host,
)
from raggedpc._basics.masks import any_true, true_positions
from raggedpc._basics.memory import require_room_for_copies
from raggedpc._basics.validation import as_integers, require_flat, require_in_range


class Splits(NamedTuple):
    """Row splits that a user may have changed since they were made."""

    array: Array
    total: int
    """How many values they must cut."""
    owner: str = "a batch, a ragged array or a result"
    """What an error calls the object that holds them."""


def as_row_splits(value: ArrayLike, total: int, device: str, *, validate: bool = True) -> Array:
    """`value` as int64 splits of `total` values. Without `validate`, only the shape is checked."""
    splits = as_integers(value, "row_splits", device)
    require_flat(splits, "row_splits")
    if len(splits) == 0:
        raise ValueError("row_splits must not be empty: it is [0] where there are no rows")
    with on_device(device):
        if validate and any_true(_faults(splits, total)):
            raise ValueError(_fault_in_splits(to_host(splits), total))
    return splits


def require_splits_layout(splits: Splits) -> None:
    """What the host can tell of splits on any device."""
    array = splits.array
    if array.dtype != np.int64 or array.ndim != 1 or not array.flags.c_contiguous or not len(array):
        raise changed_in_place(
            splits.owner,
            f"row_splits must be contiguous int64 of shape (rows + 1,), got {array.dtype} of shape "
            f"{array.shape}",
        )
    if len(array) == 1 and splits.total:
        raise changed_in_place(
            splits.owner, f"there are {splits.total} values, and no row to hold them"
        )


def require_sound_splits(splits: Splits) -> None:
    """For splits on the host, of the right layout."""
    array = splits.array
    if array[0] != 0 or array[-1] != splits.total or np.count_nonzero(array[1:] < array[:-1]):
        raise changed_in_place(splits.owner, _fault_in_splits(array, splits.total))


def checked_on_host(array: Array, total: int) -> Array:
    """Users' splits for array functions. CuPy's are safe with any numbers, so no GPU waits."""
    splits = Splits(array, total)
    require_splits_layout(splits)
    if not is_cuda(array):
        require_sound_splits(splits)
    return array


def changed_in_place(owner: str, fault: str) -> ValueError:
    return ValueError(
        f"the arrays of {owner} were changed in place, or were never valid (edit a .copy(), "
        f"since derived objects share them): {fault}"
    )


def as_counts(value: ArrayLike, device: str, *, most: int) -> Array:
    """`value` as int64 row lengths, each from 0 to `most`."""
    counts = as_integers(value, "counts", device)
    require_flat(counts, "counts")
    require_in_range(counts, "counts", most + 1)
    return counts


@on_own_device
def splits_from_counts(counts: Array) -> Array:
    xp = namespace(counts)
    splits = xp.zeros(len(counts) + 1, np.int64)
    if len(counts):
        xp.cumsum(counts, dtype=np.int64, out=splits[1:])
    return splits


@on_own_device
def counts_from_splits(row_splits: Array) -> Array:
    return row_splits[1:] - row_splits[:-1]


@on_own_device
def spread(per_row: Array, row_splits: Array, total: int) -> Array:
    """Each entry of `per_row`, repeated for every value of its row."""
    require_room_for_copies(per_row, total)
    if namespace(per_row) is np:
        require_sound_splits(Splits(row_splits, total))  # or the counts could add up to anything
        return np.repeat(per_row, counts_from_splits(row_splits), axis=0)
    return per_row[row_ids(row_splits, total)]


@on_own_device
def row_ids(row_splits: Array, total: int) -> Array:
    """The row of each of the `total` values."""
    xp = namespace(row_splits)
    if xp is np:
        return spread(np.arange(len(row_splits) - 1), row_splits, total)
    # CuPy's repeat would wait for the device.
    return rows_of(row_splits, xp.arange(total, dtype=np.int64))


@on_own_device
def rows_of(row_splits: Array, positions: Array) -> Array:
    """The row that holds each of the flat `positions`."""
    return namespace(row_splits).searchsorted(row_splits, positions, side="right") - 1


@on_own_device
def positions_in_rows(row_splits: Array, total: int) -> Array:
    """Each value's position within its own row."""
    positions = namespace(row_splits).arange(total, dtype=np.int64)
    if len(row_splits) > 2:
        positions -= spread(row_splits[:-1], row_splits, total)
    return positions


@on_own_device
def expand_ranges(starts: Array, counts: Array) -> tuple[Array, Array]:
    """The ranges [start, start + count) laid end to end, and their row splits."""
    splits = splits_from_counts(counts)
    total = int(splits[-1])
    positions = spread(starts - splits[:-1], splits, total)
    positions += namespace(starts).arange(total, dtype=np.int64)
    return positions, splits


def as_picks(key: ArrayLike, name: str, size: int, device: str, *, negative: bool) -> Array:
    """A mask of `size` entries, or indices into them, as int64 indices from 0."""
    picks = as_array(key, name, device)
    require_flat(picks, name)
    xp = namespace(picks)
    with on_device(device):
        if picks.dtype == np.bool_:
            if len(picks) != size:
                raise ValueError(f"{name} as a mask must have {size} entries, got {len(picks)}")
            return true_positions(picks)
        picks = as_integers(picks, name)
        require_in_range(picks, name, size, start=-size if negative else 0)
        return xp.where(picks < 0, picks + size, picks) if negative else picks


@on_own_device
def grouped_by_row(row_splits: Array, positions: Array) -> tuple[Array, Array]:
    """Flat `positions` with those of each row together, in the order given, and their splits."""
    xp, rows = namespace(positions), rows_of(row_splits, positions)
    order = xp.argsort(rows, kind="stable")
    splits = xp.searchsorted(rows[order], xp.arange(len(row_splits), dtype=np.int64))
    return positions[order], splits


@on_own_device
def pick_rows(
    row_splits: Array, total: int, key: Any
) -> tuple[Array | slice, Array | slice, Array]:
    """For a slice, mask or indices: the rows, their values' positions, and their new splits.

    Consecutive rows come as slices, so that taking them copies nothing. Only the picked rows
    are checked, so that a loop over all rows stays linear.
    """
    require_splits_layout(Splits(row_splits, total))
    size = len(row_splits) - 1
    if isinstance(key, slice):
        start, stop, step = key.indices(size)
        if step == 1:
            stop = max(start, stop)
            splits = row_splits[start : stop + 1]
            first, last = int(splits[0]), int(splits[-1])
            if not 0 <= first <= last <= total:
                require_sound_splits(Splits(to_host(row_splits), total))
            return slice(start, stop), slice(first, last), splits - first
        rows = namespace(row_splits).arange(start, stop, step, dtype=np.int64)
    elif isinstance(key, tuple | str) or key is None or key is Ellipsis:
        raise TypeError(f"an index must be an integer, a slice, a mask or indices, got {key!r}")
    else:
        rows = as_picks(key, "the index", size, device_of(row_splits), negative=True)
    starts, stops = row_splits[rows], row_splits[rows + 1]
    if is_cuda(starts):  # To refuse edited splits would take a wait, so they are made harmless.
        starts = starts.clip(0, total)
        stops = namespace(starts).maximum(starts, stops.clip(0, total))
    elif any_true((starts < 0) | (stops < starts) | (stops > total)):
        require_sound_splits(Splits(row_splits, total))
    return rows, *expand_ranges(starts, stops - starts)


@on_own_device
def take(array: Array, positions: Array | slice) -> Array:
    """Rows of `array`. NumPy's `take` is several times as fast as indexing for (N, 3)."""
    if isinstance(positions, slice):
        return array[positions]
    require_room_for_copies(array, positions.size)
    return array.take(positions, axis=0)


def _faults(splits: Array, total: int) -> Array:
    wrong_ends = (splits[:1] != 0) | (splits[-1:] != total)
    return (splits[1:] < splits[:-1]) | wrong_ends if len(splits) > 1 else wrong_ends


def _fault_in_splits(splits: Array, total: int) -> str:
    if splits[0] != 0:
        return f"row_splits must start at 0, got {splits[0]}. From counts: [0, *cumsum(counts)]"
    falls = np.flatnonzero(splits[1:] < splits[:-1])
    if len(falls):
        at = falls[0]
        return (
            f"row_splits must never decrease, but {splits[at]} at position {at} is followed by "
            f"{splits[at + 1]}"
        )
    return f"row_splits must end at the number of values, {total}, got {splits[-1]}"


def chunk_bounds(counts: Array, budget: int) -> Iterator[tuple[int, int]]:
    """Runs of rows whose host `counts` add up to at most `budget`. A larger row comes alone."""
    splits = splits_from_counts(counts)
    start = 0
    while start < len(counts):
        reach = min(int(splits[start]) + budget, int(splits[-1]))
        stop = max(int(np.searchsorted(splits, reach, side="right")) - 1, start + 1)
        yield start, stop
        start = stop
