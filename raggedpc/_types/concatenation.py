"""Joining ragged arrays, given as their values and their row lengths."""

from raggedpc._basics.devices import Array, namespace, on_own_device
from raggedpc._basics.row_splits import expand_ranges, splits_from_counts, take


@on_own_device
def append_rows(values: Array, counts: list[Array]) -> tuple[Array, Array]:
    """`values` holds the arrays end to end. All rows of the first, then all of the next."""
    return values, splits_from_counts(namespace(values).concatenate(counts))


@on_own_device
def join_matching_rows(values: Array, counts: list[Array]) -> tuple[Array, Array]:
    """`values` holds the arrays end to end. Row i is row i of the first, then of the next."""
    lengths = [len(each) for each in counts]
    if len(set(lengths)) > 1:
        raise ValueError(f"with axis=1, arrays must have equally many rows, got {lengths}")
    table = namespace(values).stack(counts)
    starts = splits_from_counts(table.reshape(-1))[:-1].reshape(table.shape)
    positions, piece_splits = expand_ranges(starts.T.reshape(-1), table.T.reshape(-1))
    return take(values, positions), piece_splits[:: len(counts)].copy()
