"""Keeping the points with the highest default priorities."""

import numpy as np

from raggedpc._basics.devices import Array, ArrayLike, namespace
from raggedpc._basics.masks import all_true, true_positions
from raggedpc._basics.priorities import as_seed, default_priorities
from raggedpc._basics.row_splits import counts_from_splits, positions_in_rows, spread
from raggedpc._ops.group_keys import group_keys
from raggedpc._ops.per_point import per_point
from raggedpc._ops.sample_sizes import sample_sizes
from raggedpc._types.ragged_array import RaggedArray
from raggedpc._types.sound_points import on_sound_points

# Priorities are uniform, so the share of n points that outrank a given priority is known to within
# about 0.5 / sqrt(n). Only those within `_MARGIN / sqrt(n)` of the likely cut are sorted, unless
# counting shows that the cut lies elsewhere.
_MARGIN = 3.0


@on_sound_points
def random_mask(points: RaggedArray, num_samples: ArrayLike, seed: int) -> Array:
    sizes, seed = sample_sizes(num_samples, points), as_seed(seed)
    xp, row_splits = namespace(sizes), points.row_splits
    priorities = default_priorities(positions_in_rows(row_splits, len(points.values)), seed)
    # As int64, these fall as the priorities rise.
    priorities ^= np.uint64(2**63 - 1)
    keys = priorities.view(np.int64)
    for margin in (_MARGIN, np.inf):
        keep, doubtful = _presort(keys, sizes, points, margin)
        splits = xp.searchsorted(doubtful, row_splits)
        missing = sizes - counts_from_splits(xp.searchsorted(true_positions(keep), row_splits))
        if all_true((missing >= 0) & (missing <= counts_from_splits(splits))):
            break
    order, total = group_keys(keys[doubtful][None], splits).indices, len(doubtful)
    keep[doubtful[order]] = positions_in_rows(splits, total) < spread(missing, splits, total)
    return keep


def _presort(keys: Array, sizes: Array, points: RaggedArray, margin: float) -> tuple[Array, Array]:
    """A mask of the keys well below their cloud's likely cut, and the rows of those near it."""
    xp = namespace(keys)
    counts = xp.maximum(points.counts, 1)
    cuts, slack = (sizes / counts - 0.5) * 2.0**64, margin * 2.0**64 / xp.sqrt(counts)
    rounded = keys.astype(np.float64)
    below = rounded < per_point(cuts - slack, points)
    return below, true_positions(~below & (rounded <= per_point(cuts + slack, points)))
