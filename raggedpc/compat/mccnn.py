"""MCCNN's Poisson sampling and the steps around it, without TensorFlow or a compiler.

They take NumPy arrays, CuPy arrays or PyTorch tensors, and return the same kind.

Examples
--------
>>> import numpy as np
>>> from raggedpc.compat import mccnn
>>> points, ids = np.float32([[0, 0, 0], [0.1, 0, 0], [1, 0, 0]]), np.zeros((3, 1), np.int32)
>>> low, high = mccnn.compute_aabb(points, ids, 1)
>>> mccnn.poisson_sampling(points, ids, None, low, high, 0.25, 1, True)[2].tolist()
[0, 2]
"""

from raggedpc.compat._mccnn_cells import (
    compute_aabb,
    sort_points_step1,
    sort_points_step2,
    transform_indexs,
)
from raggedpc.compat._mccnn_sampling import (
    get_sampled_features,
    get_sampled_features_grad,
    poisson_sampling,
)

__all__ = [
    "compute_aabb",
    "get_sampled_features",
    "get_sampled_features_grad",
    "poisson_sampling",
    "sort_points_step1",
    "sort_points_step2",
    "transform_indexs",
]
