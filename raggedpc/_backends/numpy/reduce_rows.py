"""Row reduction. NumPy's own sums are pairwise, so the order is spelled out here."""

from typing import Any

import numpy as np

from raggedpc._backends.chunks import cut_into_chunks
from raggedpc._backends.protocol.reduce_rows import CHUNK, accumulator
from raggedpc._basics.devices import Array


def reduce_rows(
    values: Array, row_splits: Array, indices: Array | None, how: str, dtype: np.dtype[Any]
) -> Array:
    if (row_splits[1:] < row_splits[:-1]).any() or (indices is not None and (indices < 0).any()):
        raise IndexError("a row or an index is out of range")  # `take` refuses those too high
    counts = np.diff(row_splits)
    with np.errstate(all="ignore"):
        while np.diff(row_splits).max(initial=0) > CHUNK:
            starts, stops, row_splits = cut_into_chunks(row_splits[:-1], row_splits[1:])
            values, indices = _fold(values, indices, starts, stops, how), None
        totals = _fold(values, indices, row_splits[:-1], row_splits[1:], how)
        if how == "mean":
            totals /= np.maximum(counts, 1)[:, None]
        return totals.astype(dtype, copy=False)


def find_winners(values: Array, row_splits: Array, indices: Array, extremes: Array) -> Array:
    counts = np.diff(row_splits)
    winners = np.full(extremes.shape, -1)
    filled = np.flatnonzero(counts)
    for channel in range(values.shape[1]):
        entries = values[indices, channel]
        wins = (entries == np.repeat(extremes[:, channel], counts)) | np.isnan(entries)
        candidates = np.where(wins, indices.astype(np.int64), len(values))
        winners[filled, channel] = np.minimum.reduceat(candidates, row_splits[filled])
    return winners


def _fold(values: Array, indices: Array | None, starts: Array, stops: Array, how: str) -> Array:
    """Fold every range at once: step k takes in entry k of the ranges that have one."""
    totals = np.zeros((len(starts), values.shape[1]), accumulator(values.dtype))
    active = np.flatnonzero(starts < stops)
    for step in range(int((stops - starts).max(initial=0))):
        active = active[starts[active] + step < stops[active]]
        positions = starts[active] + step
        entries = values.take(positions if indices is None else indices[positions], axis=0)
        totals[active] = _combine(totals.take(active, axis=0), entries, how) if step else entries
    return totals


def _combine(totals: Array, entries: Array, how: str) -> Array:
    if how in ("sum", "mean"):
        return totals + entries
    beats = entries < totals if how == "min" else entries > totals
    return np.where(beats | np.isnan(entries), entries, totals)
