"""Poisson-disk sampling."""

from typing import Any

import numpy as np

from raggedpc._backends import implementation
from raggedpc._backends.cells import cell_sizes
from raggedpc._backends.protocol.poisson_sample import PoissonSample
from raggedpc._basics.devices import Array, ArrayLike, as_array, namespace, on_own_device
from raggedpc._basics.priorities import as_seed, default_priorities, sortable_bits
from raggedpc._basics.row_splits import positions_in_rows
from raggedpc._basics.validation import (
    as_flag,
    as_one_or_each,
    require_flat,
    require_rows,
    require_searchable,
)
from raggedpc._ops.queries import score_limits
from raggedpc._types.ragged_array import RaggedArray


@on_own_device
def poisson_mask(
    points: RaggedArray, radius: ArrayLike, seed: Any, priority: ArrayLike | None, relative: Any
) -> Array:
    """(N,) bool: the points of the sample."""
    values, xp = points.values, namespace(points.values)
    require_searchable(len(values))
    radii = as_one_or_each(radius, "radius", len(points), "cloud", points.device, sign="positive")
    priorities = _priorities(points, as_seed(seed), priority)
    sides = _longest_sides(points) if as_flag(relative, "relative") else xp.ones(len(points))
    if len(values) == 0:
        return xp.zeros(0, np.bool_)
    with np.errstate(over="ignore", under="ignore"):
        radii = radii * sides
    # However small the radius, equal points are too close.
    limits = xp.maximum(score_limits(radii, values.dtype), np.finfo(values.dtype).tiny)
    backend: PoissonSample = implementation("poisson_sample", values)
    sizes = cell_sizes(radii, values.dtype)
    return backend.keep_mask(values, points.row_splits, limits, sizes, priorities)


def _priorities(points: RaggedArray, seed: int, priority: ArrayLike | None) -> Array:
    total = len(points.values)
    if priority is None:
        return default_priorities(positions_in_rows(points.row_splits, total), seed)
    priority = as_array(priority, "priority", points.device)
    if priority.dtype.kind not in "biuf" or priority.dtype.itemsize > 8:
        raise TypeError(f"priority must be real numbers of at most 64 bits, got {priority.dtype}")
    require_rows(priority, "priority", total, "point")
    require_flat(priority, "priority")
    xp = namespace(priority)
    if priority.dtype.kind == "f" and xp.isnan(priority).any():
        raise ValueError(
            f"priority is NaN at row {int(xp.argmax(xp.isnan(priority)))}. Replace it, for "
            "instance with -inf to visit that point last."
        )
    return sortable_bits(priority)


def _longest_sides(points: RaggedArray) -> Array:
    with np.errstate(over="ignore"):
        return (points.max().astype(np.float64) - points.min().astype(np.float64)).max(axis=1)
