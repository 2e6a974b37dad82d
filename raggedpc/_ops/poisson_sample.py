"""Poisson-disk sampling."""

from typing import Any

import numpy as np

from raggedpc._backends import implementation
from raggedpc._backends.cells import cell_sizes
from raggedpc._backends.protocol.poisson_sample import PoissonSample
from raggedpc._basics.devices import (
    CPU,
    Array,
    ArrayLike,
    as_array,
    is_array,
    namespace,
    on_own_device,
)
from raggedpc._basics.masks import any_true
from raggedpc._basics.priorities import as_seed, sortable_bits
from raggedpc._basics.validation import (
    as_flag,
    as_one_or_each,
    require_flat,
    require_rows,
    require_searchable,
)
from raggedpc._ops.queries import score_limits
from raggedpc._types.jagged import flattened
from raggedpc._types.ragged_array import RaggedArray
from raggedpc._types.sound_points import sound_points


@on_own_device
def poisson_rows(
    points: RaggedArray, radius: ArrayLike, seed: Any, priority: ArrayLike | None, relative: Any
) -> RaggedArray:
    """Each cloud's samples, as ascending rows of the batch."""
    require_searchable(len(points.values))
    seed, relative = as_seed(seed), as_flag(relative, "relative")
    # Host numbers stay there, since each step of arithmetic on a GPU is a launch.
    source = points.device if relative or is_array(radius) else CPU
    radii = as_one_or_each(radius, "radius", len(points), "cloud", source, sign="positive")
    priorities = None if priority is None else _as_priorities(priority, points)
    points = sound_points(points)
    values, row_splits, xp = points.values, points.row_splits, namespace(points.values)
    if len(values) == 0:
        return RaggedArray._trusted(xp.empty(0, np.int64), xp.zeros_like(row_splits))
    if source == points.device:
        with np.errstate(over="ignore", under="ignore"):
            radii = radii * (_longest_sides(points) if relative else xp.ones(len(points)))
    # However small the radius, equal points are too close.
    tiny = np.finfo(values.dtype).tiny
    limits = namespace(radii).maximum(score_limits(radii, values.dtype), tiny)
    sizes = cell_sizes(radii, values.dtype)
    backend: PoissonSample = implementation("poisson_sample", values)
    rows = backend.kept_rows(values, row_splits, limits, sizes, priorities, seed)
    return RaggedArray._trusted(rows, xp.searchsorted(rows, row_splits))


def _as_priorities(priority: ArrayLike, points: RaggedArray) -> Array:
    priority = as_array(flattened(priority, "priority", points), "priority", points.device)
    if priority.dtype.kind not in "biuf" or priority.dtype.itemsize > 8:
        raise TypeError(f"priority must be real numbers of at most 64 bits, got {priority.dtype}")
    require_rows(priority, "priority", len(points.values), "point")
    require_flat(priority, "priority")
    xp = namespace(priority)
    if priority.dtype.kind == "f" and any_true(xp.isnan(priority)):
        raise ValueError(
            f"priority is NaN at row {int(xp.argmax(xp.isnan(priority)))}. Replace it, for "
            "instance with -inf to visit that point last."
        )
    return sortable_bits(priority)


def _longest_sides(points: RaggedArray) -> Array:
    with np.errstate(over="ignore"):
        return (points.max().astype(np.float64) - points.min().astype(np.float64)).max(axis=1)
