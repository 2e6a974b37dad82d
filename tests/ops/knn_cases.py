"""The oracle and the inputs that the tests of kNN and its operations share."""

import numpy as np

from tests.backends import host


def brute_force(clouds, queries, k, limits=np.inf, exclude_self=False, metric="L2"):
    """For each query, its nearest points' global indices and their scores."""
    limits = iter(np.broadcast_to(limits, sum(map(len, queries))))
    start, found = 0, []
    for cloud, cloud_queries in zip(clouds, queries, strict=True):
        for row, query in enumerate(cloud_queries):
            with np.errstate(over="ignore"):
                x, y, z = np.abs(cloud - query).T
                scores = {
                    "L2": (x * x + y * y) + z * z,
                    "L1": (x + y) + z,
                    "Linf": np.maximum(np.maximum(x, y), z),
                }[metric]
            order = np.argsort(scores, kind="stable")
            order = order[scores[order] <= next(limits)]
            order = (order[order != row] if exclude_self else order)[:k]
            found.append((start + order, scores[order]))
        start += len(cloud)
    return found


def assert_rows(indices, row_splits, scores, expected):
    np.testing.assert_array_equal(np.diff(host(row_splits)), [len(row) for row, _ in expected])
    np.testing.assert_array_equal(host(indices), np.concatenate([row for row, _ in expected]))
    np.testing.assert_array_equal(host(scores), np.concatenate([row for _, row in expected]))


def _far_outlier(rng, size):
    points = rng.random((size, 3))
    points[size // 2] = 1e12
    return points


SHAPES = {
    "uniform": lambda rng, size: rng.random((size, 3)),
    "lattice": lambda rng, size: rng.integers(0, 4, (size, 3)).astype(float),
    "equal": lambda _, size: np.ones((size, 3)),
    "collinear": lambda _, size: np.outer(np.arange(size)[::-1], [1.0, 2.0, 0.0]),
    "heavy tail": lambda rng, size: rng.normal(size=(size, 3)) / rng.normal(size=(size, 1)),
    "far outlier": _far_outlier,
}


def make(shape, sizes, dtype=np.float32, seed=0):
    rng = np.random.default_rng(seed)
    return [SHAPES[shape](rng, size).astype(dtype) for size in sizes]
