"""Sorting rows in place, with no scratch memory for the pairs: see ``kernels/sort_rows.cu``."""

from typing import Any, NamedTuple, Self

import numpy as np

from raggedpc._backends.cuda.launcher import INDICES, REALS, Kernel
from raggedpc._backends.protocol.pairs import Pairs
from raggedpc._basics.devices import Array, device_of, namespace, on_device
from raggedpc._basics.waits import read_sizes, spare_words

# As in sort_rows.cuh.
_TILE_SIZE = 2048
_LONGEST_ROW_WORD, _LONG_ROWS_WORD = 0, 1

_sort_short_rows = Kernel("sort_rows.cu", "sort_short_rows", REALS, INDICES)
_list_long_rows = Kernel("sort_rows.cu", "list_long_rows")
_sort_tiles = Kernel("sort_rows.cu", "sort_tiles", REALS, INDICES)
_compare_tiles = Kernel("sort_rows.cu", "compare_tiles", REALS, INDICES)


class LongRows(NamedTuple):
    """What `report_if_long` has left in `words` about the rows that are too long for one warp."""

    words: Array
    longest: int
    num_rows: int
    num_tiles: int

    @classmethod
    def from_words(cls, words: Array, on_host: list[int]) -> Self:
        return cls(words, on_host[_LONGEST_ROW_WORD], *divmod(on_host[_LONG_ROWS_WORD], 2**32))


class MeasuredPairs(Pairs):
    """Pairs whose counting pass has reported the long rows, so that sorting needs no wait."""

    long_rows: LongRows

    @classmethod
    def of(cls, pairs: Pairs, long_rows: LongRows) -> Pairs:
        measured = cls(*pairs)
        measured.long_rows = long_rows
        return measured

    def _replace(self, **changes: Any) -> Pairs:  # type: ignore[override]
        pairs = Pairs(*self)._replace(**changes)
        return pairs if "row_splits" in changes else self.of(pairs, self.long_rows)


def sort_rows(pairs: Pairs, by_score: bool) -> Pairs:
    """Unless the pairs are `MeasuredPairs`, this waits once."""
    if len(pairs.indices) == 0:
        return pairs
    num_rows = len(pairs.row_splits) - 1
    arguments = pairs.indices, pairs.scores, pairs.row_splits, num_rows, by_score
    with on_device(device_of(pairs.indices)):
        if isinstance(pairs, MeasuredPairs):
            _sort_short_rows[_types(pairs)](*arguments, None, warps=num_rows)
            long_rows = pairs.long_rows
        else:
            words = spare_words(pairs.indices)
            _sort_short_rows[_types(pairs)](*arguments, words.view(np.uint64), warps=num_rows)
            long_rows = LongRows.from_words(words, read_sizes(words))
        sort_long_rows(pairs, by_score, long_rows)
    return pairs


def sort_long_rows(pairs: Pairs, by_score: bool, long_rows: LongRows) -> None:
    words, longest, num_long_rows, num_tiles = long_rows
    if not num_long_rows:
        return
    num_rows = len(pairs.row_splits) - 1
    listed = tuple(namespace(words).empty((2, num_long_rows), np.int64))
    _list_long_rows(pairs.row_splits, num_rows, words.view(np.uint64), *listed, threads=num_rows)
    types = _types(pairs)
    arguments = pairs.indices, pairs.scores, pairs.row_splits, by_score, *listed, num_long_rows

    span = _TILE_SIZE
    _sort_tiles[types](*arguments, span, blocks=num_tiles)
    while span < longest:
        distance, span = span, 2 * span
        while distance >= _TILE_SIZE:
            _compare_tiles[types](*arguments, span, distance, blocks=num_tiles)
            distance //= 2
        _sort_tiles[types](*arguments, span, blocks=num_tiles)


def _types(pairs: Pairs) -> tuple[Any, Any]:
    return np.float32 if pairs.scores is None else pairs.scores.dtype, pairs.indices.dtype
