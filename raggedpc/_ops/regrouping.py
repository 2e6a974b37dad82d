"""Cutting clouds into smaller ones, by label or by window."""

import math
from typing import Any, NamedTuple

import numpy as np

from raggedpc._backends.protocol.group_keys import Groups
from raggedpc._basics.devices import CPU, Array, ArrayLike, as_array, namespace, to_host
from raggedpc._basics.masks import all_true, true_positions
from raggedpc._basics.memory import require_memory
from raggedpc._basics.priorities import sortable_bits
from raggedpc._basics.row_splits import (
    counts_from_splits,
    expand_ranges,
    positions_in_rows,
    row_ids,
    splits_from_counts,
    take,
)
from raggedpc._basics.validation import as_integer, as_numbers, require_flat, require_rows
from raggedpc._ops.group_keys import group_keys
from raggedpc._types.jagged import flattened
from raggedpc._types.ragged_array import RaggedArray
from raggedpc._types.sound_points import on_sound_points

# Up to here float64 tells every window from the next.
_MOST_WINDOWS_ALONG = 2.0**52
# A copy of a point in a window takes this much while the copies are sorted.
_BYTES_PER_COPY = 80


class Windows(NamedTuple):
    """The window (i, j) starts at `(i, j) * stride`."""

    size: tuple[float, float]
    stride: tuple[float, float]


@on_sound_points
def label_groups(points: RaggedArray, labels: ArrayLike) -> Groups:
    labels = as_array(flattened(labels, "labels", points), "labels", points.device)
    require_rows(labels, "labels", len(points.values), "point")
    require_flat(labels, "labels")
    xp = namespace(labels)
    if labels.dtype.kind in "SUTM":
        labels = np.unique(labels, return_inverse=True)[1]
    if labels.dtype.kind not in "biuf" or labels.dtype.itemsize > 8:
        raise TypeError(f"labels must be real numbers, strings or dates, got {labels.dtype}")
    rows = true_positions(labels >= 0)
    keys = (sortable_bits(take(labels, rows)) ^ np.uint64(1 << 63)).view(np.int64)
    groups = group_keys(keys[None], xp.searchsorted(rows, points.row_splits))
    return groups._replace(indices=take(rows, groups.indices))


def as_windows(size: ArrayLike, stride: ArrayLike | None) -> Windows:
    return Windows(_as_pair(size, "size"), _as_pair(size if stride is None else stride, "stride"))


@on_sound_points
def window_groups(points: RaggedArray, windows: Windows, min_points: Any) -> tuple[Groups, Array]:
    """The points of each window that has enough of them, and its (i, j) as (2, G) int64."""
    min_points = as_integer(min_points, "min_points", minimum=1)
    values, xp = points.values, namespace(points.values)
    most = math.prod(size / stride + 1 for size, stride in zip(*windows, strict=True))
    if most > 4:
        wanted = int(min(most * _BYTES_PER_COPY, 2.0**62)) * len(values)
        what = f"About {most:,.0f} overlapping blocks around each of {len(values):,} points"
        require_memory(values, wanted, what, "Use a larger stride.")
    (first_x, along_x), (first_y, along_y) = (
        _windows_along(values[:, axis], windows.size[axis], windows.stride[axis]) for axis in (0, 1)
    )
    if windows.size == windows.stride:
        rows, row_splits, keys = None, points.row_splits, xp.stack([first_x, first_y])
    else:
        copies = splits_from_counts(along_x * along_y)
        total = int(copies[-1])
        rows, row_splits = row_ids(copies, total), take(copies, points.row_splits)
        nth, height = positions_in_rows(copies, total), take(along_y, rows)
        keys = xp.stack([take(first_x, rows) + nth // height, take(first_y, rows) + nth % height])
    groups = group_keys(keys, row_splits)
    if min_points > 1:
        groups = _large_enough(groups, min(min_points, len(values) + 1))
    corners = keys.take(take(groups.indices, groups.row_splits[:-1]), axis=1)
    return groups if rows is None else groups._replace(indices=take(rows, groups.indices)), corners


def _as_pair(value: ArrayLike, name: str) -> tuple[float, float]:
    numbers = to_host(as_numbers(value, name, CPU, sign="positive"))
    if numbers.shape not in ((), (2,)):
        raise ValueError(f"{name} must be a number, or one for x and one for y, got {value!r}")
    x, y = np.broadcast_to(numbers, 2).tolist()
    return x, y


def _windows_along(values: Array, size: float, stride: float) -> tuple[Array, Array]:
    """On one axis: the first window that holds each value, and how many do."""
    xp = namespace(values)
    with np.errstate(over="ignore"):
        strides = values.astype(np.float64) / stride
    if not all_true(xp.abs(strides) < _MOST_WINDOWS_ALONG):
        raise ValueError(
            f"a stride of {stride:g} is too small for a coordinate of "
            f"{float(xp.abs(values).max()):g}; use a larger one, or crop far points first"
        )
    last, span = xp.floor(strides), min(size / stride, _MOST_WINDOWS_ALONG)
    if math.isclose(span, round(span), rel_tol=1e-12):  # as 0.3 / 0.1 should be
        span = round(span)
    counts = (strides - last < span % 1).astype(np.int64) + int(span)
    return last.astype(np.int64) - counts + 1, counts


def _large_enough(groups: Groups, least: int) -> Groups:
    xp, counts = namespace(groups.indices), counts_from_splits(groups.row_splits)
    kept = true_positions(counts >= least)
    positions, row_splits = expand_ranges(take(groups.row_splits, kept), take(counts, kept))
    clouds = xp.searchsorted(kept, groups.group_row_splits)
    return Groups(take(groups.indices, positions), row_splits, clouds)
