"""Keeping the points with the highest default priorities."""

import numpy as np

from raggedpc._basics.devices import Array, ArrayLike, namespace, on_own_device
from raggedpc._basics.priorities import as_seed, default_priorities
from raggedpc._basics.row_splits import positions_in_rows
from raggedpc._ops.group_keys import group_keys
from raggedpc._ops.per_point import per_point
from raggedpc._ops.sample_sizes import sample_sizes
from raggedpc._types.ragged_array import RaggedArray


@on_own_device
def random_mask(points: RaggedArray, num_samples: ArrayLike, seed: int) -> Array:
    sizes, seed = sample_sizes(num_samples, points), as_seed(seed)
    positions = positions_in_rows(points.row_splits, len(points.values))
    # As int64, these fall as the priorities rise.
    keys = (default_priorities(positions, seed) ^ np.uint64(2**63 - 1)).view(np.int64)
    keep = namespace(keys).empty(len(keys), np.bool_)
    keep[group_keys(keys[None], points.row_splits).indices] = positions < per_point(sizes, points)
    return keep
