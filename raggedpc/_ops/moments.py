"""Each cloud's sums for a least-squares fit, in float64 and in one fixed order.

They come to the host, where NumPy solves the small systems alike for every back end.
"""

from collections.abc import Sequence

import numpy as np

from raggedpc._basics.devices import Array, namespace, to_host
from raggedpc._basics.row_splits import spread
from raggedpc._types.reduce_rows import reduce_rows

_PRODUCTS_AT_ONCE = 1 << 18
_LEAST_PAIRS_AT_ONCE = 6


def centred(points: Array, row_splits: Array) -> tuple[Array, Array]:
    """The (B, 3) means of (N, 3) points, and the points' float64 offsets from them as (3, N)."""
    means = reduce_rows(points, row_splits, "mean", unrounded=True)
    return means, columns(points, means, row_splits)


def columns(points: Array, origins: Array, row_splits: Array) -> Array:
    """(3, N) float64: x, y and z, from the origin of each point's cloud."""
    result = points.T.astype(np.float64, order="C")
    for axis in range(3):
        result[axis] -= each(origins[:, axis], row_splits, len(points))
    return result


def each(per_cloud: Array, row_splits: Array, total: int) -> Array:
    """As `per_point`, for plain splits."""
    return per_cloud if len(per_cloud) == 1 else spread(per_cloud, row_splits, total)


def product_sums(pairs: Sequence[tuple[Array, Array]], row_splits: Array) -> Array:
    """(B, K) on the host: each cloud's sum of the products of each pair of (N,) arrays."""
    xp, total = namespace(row_splits), len(pairs[0][0])
    step = min(max(_PRODUCTS_AT_ONCE // max(total, 1), _LEAST_PAIRS_AT_ONCE), len(pairs))
    # The products of several pairs lie end to end, as so many more rows.
    starts = xp.arange(step, dtype=np.int64)[:, None] * total + row_splits[:-1]
    splits = xp.concatenate([starts.reshape(-1), row_splits[-1:] * step])
    products, sums, clouds = xp.empty((step, total)), [], len(row_splits) - 1
    for first in range(0, len(pairs), step):
        some = pairs[first : first + step]
        for at, (left, right) in enumerate(some):
            xp.multiply(left, right, out=products[at])
        rows = splits[: len(some) * clouds + 1]
        sums.append(reduce_rows(products[: len(some)].reshape(-1), rows, "sum"))
    return to_host(xp.concatenate(sums)).reshape(len(pairs), clouds).T.copy()


def gram(
    vectors: Sequence[Array], row_splits: Array, others: Sequence[tuple[Array, Array]] = ()
) -> tuple[Array, Array]:
    """The (B, V, V) `product_sums` of each vector with each, and in the same pass of `others`."""
    rows, cols = np.triu_indices(len(vectors))
    pairs = [(vectors[int(row)], vectors[int(col)]) for row, col in zip(rows, cols, strict=True)]
    sums = product_sums([*pairs, *others], row_splits)
    matrices = np.empty((len(sums), len(vectors), len(vectors)))
    matrices[:, rows, cols] = matrices[:, cols, rows] = sums[:, : len(pairs)]
    return matrices, sums[:, len(pairs) :]


def eigen(matrices: Array) -> tuple[Array, Array]:
    """As `np.linalg.eigh`. A matrix that has overflowed counts as zero."""
    is_finite = np.isfinite(matrices).all(axis=(1, 2), keepdims=True)
    return np.linalg.eigh(np.where(is_finite, matrices, 0))


def cross(a: Sequence[Array], b: Sequence[Array]) -> list[Array]:
    """Of vectors that are given as their x, y and z."""
    return [a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1))]


def dot(a: Sequence[Array], b: Sequence[Array]) -> Array:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
