"""The softmax, from row reductions and array calls, without a wait for the device."""

from raggedpc._backends import softmax_rows
from raggedpc._backends.cuda.reduce_rows import reduce_rows
from raggedpc._basics.devices import Array


def softmax(values: Array, row_splits: Array) -> Array:
    return softmax_rows.softmax(reduce_rows, values, row_splits)


def gradient(outer: Array, weights: Array, row_splits: Array) -> Array:
    return softmax_rows.gradient(reduce_rows, outer, weights, row_splits)
