"""`SoftmaxRows` in array code, for NumPy and CuPy, given the back end's `reduce_rows`."""

from collections.abc import Callable

import numpy as np

from raggedpc._backends.single_exp import single_exp
from raggedpc._basics.devices import Array, namespace
from raggedpc._basics.row_splits import row_ids


@np.errstate(all="ignore")
def softmax(reduce_rows: Callable[..., Array], values: Array, row_splits: Array) -> Array:
    xp, rows = namespace(values), row_ids(row_splits, len(values))
    powers = reduce_rows(values, row_splits, None, "max", values.dtype).take(rows, axis=0)
    exp = single_exp if xp is np and values.dtype == np.float32 else xp.exp
    powers = exp(xp.subtract(values, powers, out=powers))
    powers /= reduce_rows(powers, row_splits, None, "sum", values.dtype).take(rows, axis=0)
    return powers


@np.errstate(all="ignore")
def gradient(
    reduce_rows: Callable[..., Array], outer: Array, weights: Array, row_splits: Array
) -> Array:
    means = reduce_rows(outer * weights, row_splits, None, "sum", outer.dtype)
    inner = means.take(row_ids(row_splits, len(outer)), axis=0)
    namespace(inner).subtract(outer, inner, out=inner)
    inner *= weights
    return inner
