"""What one tile can decide of a Poisson sample, without knowing the fate of its halo.

The tile samples its own points as if it were alone, and then follows the doubt inward from the
halo. A sample is in doubt if a doubtful point near it outranks it, since that point may turn out
to be kept. A dropped point is in doubt if all the samples near it that outrank it are. Every other
verdict is that of the whole survey, by induction on priority.

Only pairs with a sample at one end are listed, and few samples fit around a point, so the work
stays linear however many points lie within one radius.
"""

from __future__ import annotations

import numpy as np

from raggedpc import RaggedPointCloud
from raggedpc._io.scan import Array
from raggedpc.distributed._tiling import reach_of


def decide(points: Array, priorities: Array, owned: Array, radius: float) -> tuple[Array, Array]:
    """Masks of the owned points that are surely kept, and of those that stay undecided.

    No point may be within the radius of one that was kept earlier, and no two priorities equal.
    """
    own = np.flatnonzero(owned)
    alone = RaggedPointCloud(points.take(own, axis=0))
    samples = own[alone.poisson_sample(radius, priority=priorities[own]).source_indices]
    doubtful = ~owned
    if len(samples) and doubtful.any():
        _spread_doubt(doubtful, points, priorities, samples, radius)
    kept = np.zeros(len(points), np.bool_)
    kept[samples] = True
    return kept & ~doubtful, owned & doubtful


def covered(points: Array, kept: Array, radius: float) -> Array:
    """A mask of the points that are too close to one of `kept`."""
    mask = np.zeros(len(points), np.bool_)
    mask[_Nearby(kept, radius).pairs(points)[0]] = True
    return mask


def _spread_doubt(
    doubtful: Array, points: Array, priorities: Array, samples: Array, radius: float
) -> None:
    near_samples = _Nearby(points.take(samples, axis=0), radius)
    near_points = _Nearby(points, radius)

    def with_samples(rows: Array) -> tuple[Array, Array]:
        queries, found = near_samples.pairs(points[rows])
        return rows[queries], samples[found]

    front = np.flatnonzero(doubtful)
    while len(front):
        rivals, beside = with_samples(front)
        shaken = np.unique(beside[(priorities[rivals] > priorities[beside]) & ~doubtful[beside]])
        doubtful[shaken] = True
        around = near_points.pairs(points[shaken])[1]
        exposed = np.unique(around[~doubtful[around]])
        dropped, beside = with_samples(exposed)
        safe = dropped[(priorities[beside] > priorities[dropped]) & ~doubtful[beside]]
        front = exposed[~np.isin(exposed, safe, kind="table")]
        doubtful[front] = True


class _Nearby:
    """Finds the pairs that a Poisson sample forbids, which exclude those at the radius."""

    def __init__(self, points: Array, radius: float) -> None:
        self._points = points
        self._index = RaggedPointCloud(points).build_index(reach_of(radius, points.dtype))
        with np.errstate(over="ignore", under="ignore"):
            self._limit = max(np.square(points.dtype.type(radius)), np.finfo(points.dtype).tiny)

    def pairs(self, queries: Array) -> tuple[Array, Array]:
        """The row of the query and that of the point, for each pair."""
        found = self._index.radius_search(queries=queries, order="any")
        rows = np.repeat(np.arange(len(queries)), found.counts)
        with np.errstate(over="ignore", under="ignore"):
            offsets = queries.take(rows, axis=0) - self._points.take(found.indices, axis=0)
            x, y, z = np.square(offsets).T
            close = (x + y) + z < self._limit
        return rows[close], found.indices[close]
