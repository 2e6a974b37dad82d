"""Grouping by stable radix sorts of packed keys: one sort, unless keys span over 64 bits."""

from collections.abc import Iterator

import numpy as np

from raggedpc._backends.cuda.launcher import Kernel
from raggedpc._backends.cuda.marks import Marks
from raggedpc._backends.protocol.group_keys import Groups
from raggedpc._basics.devices import Array, namespace, to_host
from raggedpc._basics.row_splits import row_ids
from raggedpc._basics.waits import read_sizes, spare_words

KEYS = (np.uint32, np.uint64)

_mark_starts = Kernel("group_keys.cu", "mark_starts", KEYS)
_pack_field = Kernel("group_keys.cu", "pack_field")


def group_keys(keys: Array, row_splits: Array) -> Groups:
    xp, total = namespace(keys), keys.shape[1]
    if total == 0:
        return Groups(xp.empty(0, np.int64), xp.zeros(1, np.int64), xp.zeros_like(row_splits))
    order = None
    for words in _packed(_fields(keys, row_splits)):
        if order is None:
            order = xp.argsort(words, kind="stable")
        else:
            order = order[xp.argsort(words[order], kind="stable")]
    if order is None:  # one row of equal keys
        order = xp.arange(total, dtype=np.int64)
    starts = _starts(keys.view(np.uint64), order)
    starts[row_splits] = True
    return _cut(order, starts, row_splits, spare_words(keys))


def group_packed(keys: Array, row_splits: Array, zero: Array) -> Groups:
    """Group N >= 1 entries by one of `KEYS` each, which rise from row to row. This waits once.

    `zero` is an int64 array on the device, whose first entry is zero and is overwritten.
    """
    order = namespace(keys).argsort(keys, kind="stable")
    return _cut(order, _starts(keys[None], order), row_splits, zero)


def _starts(keys: Array, order: Array) -> Array:
    """(N + 1,) bool: both ends of `order`, and where its keys change."""
    starts = namespace(keys).empty(len(order) + 1, np.bool_)
    _mark_starts[keys.dtype](keys, len(keys), order, len(order), starts, threads=len(starts))
    return starts


def _cut(order: Array, starts: Array, row_splits: Array, zero: Array) -> Groups:
    marks = Marks(starts, zero)
    group_splits = marks.positions(read_sizes(zero)[0])
    return Groups(order, group_splits, namespace(order).searchsorted(group_splits, row_splits))


def _fields(keys: Array, row_splits: Array) -> Iterator[tuple[Array, int]]:
    """Each key that varies, then the row, least significant first: uint64 from 0, and a width."""
    xp = namespace(keys)
    # A reduction over a whole array uses the whole device, which one along a long axis does not.
    bounds = to_host(xp.stack([bound for key in keys for bound in (key.min(), key.max())]))
    for column, (lowest, highest) in reversed(list(enumerate(bounds.reshape(-1, 2).tolist()))):
        if lowest < highest:
            offsets = keys[column].view(np.uint64) - np.uint64(lowest % 2**64)
            yield offsets, (highest - lowest).bit_length()
    last_row = len(row_splits) - 2
    if last_row:
        yield row_ids(row_splits, keys.shape[1]).view(np.uint64), last_row.bit_length()


def _packed(fields: Iterator[tuple[Array, int]]) -> Iterator[Array]:
    """Consecutive fields joined into as few uint64 as hold them. Overwrites the fields."""
    words, used = None, 0
    for field, width in fields:
        if words is not None and used + width <= 64:
            _pack_field(field, used, len(words), words, threads=len(words))
            used += width
            continue
        if words is not None:
            yield words
        words, used = field, width
    if words is not None:
        yield words
