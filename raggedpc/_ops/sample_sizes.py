"""Checks that the samplers share."""

import numpy as np

from raggedpc._basics.devices import Array, ArrayLike, namespace
from raggedpc._basics.validation import as_integer, as_integers
from raggedpc._types.ragged_array import RaggedArray


def as_count_per_cloud(value: ArrayLike, name: str, points: RaggedArray) -> Array:
    """One non-negative integer, or one per cloud, as (B,) int64."""
    xp = namespace(points.values)
    if np.isscalar(value) or value is None:
        return xp.full(len(points), min(as_integer(value, name), 2**63 - 1), np.int64)
    counts = as_integers(value, name, points.device)
    if counts.shape not in ((), (len(points),)):
        raise ValueError(
            f"{name} must be one integer or one per cloud, shape ({len(points)},), "
            f"got shape {counts.shape}"
        )
    if (counts < 0).any():
        raise ValueError(f"{name} must be at least 0, got {int(counts.min())}")
    return counts + xp.zeros(len(points), np.int64)


def sample_sizes(num_samples: ArrayLike, points: RaggedArray) -> Array:
    """How many points each cloud gives: (B,) int64."""
    wanted = as_count_per_cloud(num_samples, "num_samples", points)
    return namespace(wanted).minimum(wanted, points.counts)
