"""Row reduction in four launches, without a wait for the device."""

from typing import Any

import numpy as np

from raggedpc._backends.cuda.launcher import INDICES, REALS, Kernel
from raggedpc._backends.cuda.partials import slots_by_span
from raggedpc._backends.protocol.reduce_rows import CHUNK, REDUCTIONS, accumulator
from raggedpc._basics.devices import Array, namespace

_VALUES = (*REALS, np.int64)
_fold_pieces = Kernel("reduce_rows.cu", "fold_pieces", _VALUES, INDICES)
_finish_rows = Kernel("reduce_rows.cu", "finish_rows", _VALUES, INDICES)


def reduce_rows(
    values: Array, row_splits: Array, indices: Array | None, how: str, dtype: np.dtype[Any]
) -> Array:
    xp = namespace(values)
    rows, channels = len(row_splits) - 1, values.shape[1]
    entries = len(values if indices is None else indices)
    if entries == 0:
        return xp.zeros((rows, channels), dtype)
    types = (values.dtype, np.int64 if indices is None else indices.dtype)
    source = (values, indices, row_splits, rows, entries, channels)
    code = REDUCTIONS.index(how)

    slots = slots_by_span(entries, CHUNK)
    partials = xp.empty((sum(slots.values()), channels), accumulator(values.dtype))
    for span, count in slots.items():
        _fold_pieces[types](*source, code, partials, span, threads=count * channels)

    out = xp.empty((rows, channels), dtype)
    outputs = (out, None) if dtype == values.dtype else (None, out)
    _finish_rows[types](*source, code, partials, *outputs, threads=out.size)
    return out
