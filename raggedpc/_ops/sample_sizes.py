"""Checks that the samplers share."""

import numpy as np

from raggedpc._basics.devices import Array, ArrayLike, is_array, is_cuda, namespace, to_device
from raggedpc._basics.masks import any_true
from raggedpc._basics.validation import as_integer, as_integers
from raggedpc._types.ragged_array import RaggedArray


def as_count_per_cloud(value: ArrayLike, name: str, points: RaggedArray) -> Array:
    """Non-negative int64: (B,), or (1,) for all. Python's numbers and lists stay on the host."""
    if np.isscalar(value) or value is None:
        return np.array([min(as_integer(value, name), 2**63 - 1)], np.int64)
    counts = as_integers(value, name, points.device if is_array(value) else None)
    if counts.shape not in ((), (len(points),)):
        raise ValueError(
            f"{name} must be one integer or one per cloud, shape ({len(points)},), "
            f"got shape {counts.shape}"
        )
    if any_true(counts < 0):
        raise ValueError(f"{name} must be at least 0, got {int(counts.min())}")
    if is_cuda(counts) and counts.ndim == 0:
        return np.array([int(counts)], np.int64)
    return counts.reshape(-1)


def sample_sizes(num_samples: ArrayLike, points: RaggedArray) -> Array:
    """How many points each cloud gives: (B,) int64."""
    wanted = to_device(as_count_per_cloud(num_samples, "num_samples", points), points.device)
    return namespace(wanted).minimum(wanted, points.counts)
