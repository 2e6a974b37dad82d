"""Sharing a batch between threads, where one cloud or row may be most of it."""

import functools
import itertools
from collections.abc import Callable, Iterable

import numpy as np

from raggedpc._backends.numba.runtime.compiling import kernel
from raggedpc._backends.numba.runtime.threads import for_each
from raggedpc._backends.numba.sorting.by_counting import sort_into_buckets
from raggedpc._basics.devices import Array

# A part is put together from a piece of each span, so neither may be very many.
_MOST_SHARES = 256
_GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples fall in step with no scanner's rows


def share_size(total: int, threads: int, largest: int) -> int:
    """The size of equal shares, as many for each thread, and if possible up to `largest`."""
    rounds = min(-(-total // (threads * largest)), _MOST_SHARES // threads)
    return max(total // (threads * max(rounds, 1)), 1)


def cut_batch(row_splits: Array, size: int, cut: bool = True) -> list[tuple[int, int, int]]:
    """Runs of rows with about `size` entries: each one's first row, its stop and its pieces.

    With `cut`, a row that is nearer two such sizes than one is a run of its own, in several pieces.
    """
    rows, total = len(row_splits) - 1, int(row_splits[-1])
    least_cut = 2 * size - size // 2
    if rows == 1 or total < least_cut:
        return [(0, rows, max((total + size // 2) // size, 1) if cut else 1)]
    counts = row_splits[1:] - row_splits[:-1]
    large = set((counts >= least_cut).nonzero()[0].tolist() if cut else ())
    shares = row_splits.searchsorted(np.arange(size, total, size)).tolist()
    cuts = sorted({0, rows, *shares, *large, *(row + 1 for row in large)})
    return [
        (first, stop, (int(counts[first]) + size // 2) // size if first in large else 1)
        for first, stop in itertools.pairwise(cuts)
    ]


def even_spans(start: int, stop: int, count: int) -> list[tuple[int, int]]:
    return list(itertools.pairwise(start + (stop - start) * at // count for at in range(count + 1)))


def sample_positions(total: int, count: int) -> Array:
    turns = np.arange(count) * _GOLDEN_RATIO
    return ((turns - np.floor(turns)) * total).astype(np.int64)


class Parts:
    """The positions in some spans, dealt into `count` parts by `deal`.

    `label(start, stop, out)` writes the part of each position of a span.
    """

    def __init__(
        self, spans: list[tuple[int, int]], count: int, label: Callable[[int, int, Array], None]
    ) -> None:
        self.spans, self._label = spans, label
        self._positions = np.empty(spans[-1][1] - spans[0][0], np.int32)
        self._splits = np.empty((len(spans), count + 1), np.int32)

    def deal_span(self, span: int) -> None:
        start, stop = self.spans[span]
        labels, offset = np.empty(stop - start, np.int32), start - self.spans[0][0]
        self._label(start, stop, labels)
        _deal(labels, start, offset, self._splits[span], self._positions)

    def span_of(self, part: int) -> tuple[int, int]:
        """Where it would lie, with the parts end to end in place of the spans."""
        first, start, stop = self._splits[:, [0, part, part + 1]].sum(axis=0).tolist()
        return self.spans[0][0] + start - first, self.spans[0][0] + stop - first

    def pieces(self, part: int) -> list[Array]:
        """End to end, they are the part's positions in ascending order."""
        bounds = self._splits[:, part : part + 2].tolist()
        return [self._positions[start:stop] for start, stop in bounds]


def deal(all_parts: Iterable[Parts], threads: int) -> None:
    jobs = [
        functools.partial(parts.deal_span, span)
        for parts in all_parts
        for span in range(len(parts.spans))
    ]
    for_each(lambda job: job(), jobs, threads)


@kernel
def _deal(labels: Array, start: int, offset: int, splits: Array, positions: Array) -> None:
    """Owns as many `positions`, from `offset` on, as there are labels."""
    sort_into_buckets(len(splits) - 1, labels, splits)
    for at in range(len(labels)):
        positions[np.uint64(offset + labels[at])] = start + at
    for part in range(len(splits)):
        splits[part] += offset
