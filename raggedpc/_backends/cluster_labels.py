"""Numbering clusters with array calls, for the back ends that find them in another order."""

import numpy as np

from raggedpc._basics.devices import Array, namespace
from raggedpc._basics.row_splits import splits_from_counts, spread


def numbered_by_first_member(clusters: Array, row_splits: Array) -> Array:
    """`clusters` has -1 for noise, and else an int32 below N that only the point's cluster has."""
    xp, total = namespace(clusters), len(clusters)
    rows, is_member = xp.arange(total, dtype=np.int32), clusters >= 0
    slots = xp.where(is_member, clusters, rows)  # noise offers `total`, which changes nothing
    firsts = xp.full(total, total, np.int32)
    xp.minimum.at(firsts, slots, xp.where(is_member, rows, np.int32(total)))
    firsts = firsts.take(slots)
    clusters_before = splits_from_counts(is_member & (firsts == rows))
    in_earlier_clouds = clusters_before.take(row_splits[:-1])
    if len(in_earlier_clouds) > 1:
        in_earlier_clouds = spread(in_earlier_clouds, row_splits, total)
    return xp.where(is_member, clusters_before.take(firsts) - in_earlier_clouds, -1)
