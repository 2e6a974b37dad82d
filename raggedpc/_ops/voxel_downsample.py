"""One point for each voxel, with its attributes reduced."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from raggedpc._backends import implementation
from raggedpc._backends.protocol.group_keys import Groups
from raggedpc._backends.protocol.voxelize import FusedVoxelize
from raggedpc._basics.devices import Array, ArrayLike, is_cuda, namespace, on_own_device
from raggedpc._basics.masks import all_true
from raggedpc._basics.priorities import as_seed, default_priorities
from raggedpc._basics.row_splits import counts_from_splits, spread, take
from raggedpc._basics.validation import as_choice
from raggedpc._ops import vectors
from raggedpc._ops.group_keys import group_keys
from raggedpc._ops.per_point import per_point
from raggedpc._ops.voxelize import Lattice, first_members
from raggedpc._types.ragged_array import RaggedArray
from raggedpc._types.reduce_rows import reduce_rows
from raggedpc._types.sound_points import sound_points

POSITIONS = ("mean", "nearest", "center", "random")
_PICKED = "picked"
REDUCTIONS = ("mean", "sum", "min", "max", "first", "mode", _PICKED)
_MEASUREMENTS = ("colors", "intensity")  # often integers, but not labels
_UNIT_MEAN = "unit mean"


class Downsampled(NamedTuple):
    points: Array
    row_splits: Array
    attributes: dict[str, Array]
    source_indices: Array | None


@on_own_device
def voxel_downsample(
    points: RaggedArray,
    attributes: Mapping[str, Array],
    voxel_size: ArrayLike,
    origin: ArrayLike,
    position: str,
    reduce: Mapping[str, str] | str | None,
    seed: int,
) -> Downsampled:
    position, seed = as_choice(position, "position", POSITIONS), as_seed(seed)
    reductions = _as_reductions(reduce, attributes, position)
    lattice = Lattice.for_points(points, voxel_size, origin)
    points = sound_points(points)
    groups, may_overflow = lattice.group(points)
    values, picks = points.values, None
    with np.errstate(over="ignore"):
        if position == "random":
            picks = _random(points, seed, groups)
        elif position == "center":
            coords = lattice.group_coords(points, groups)
            placed = lattice.centers(coords, groups.group_row_splits).astype(values.dtype)
        else:
            placed = reduce_rows(values, groups.row_splits, "mean", indices=groups.indices)
        if picks is None and may_overflow and not all_true(namespace(placed).isfinite(placed)):
            raise ValueError(
                f"position={position!r} overflows {values.dtype} with these points and this "
                "voxel_size. Scale both down, or crop far points first."
            )
        if position == "nearest":
            picks = _nearest(values, placed, groups)
    if picks is not None:
        placed = take(values, picks)
    reduced = {
        name: take(attributes[name], picks)
        if how == _PICKED
        else _reduce(attributes[name], groups, how)
        for name, how in reductions.items()
    }
    return Downsampled(placed, groups.group_row_splits, reduced, picks)


def _as_reductions(
    reduce: Mapping[str, str] | str | None, attributes: Mapping[str, Array], position: str
) -> dict[str, str]:
    if isinstance(reduce, str) and reduce == _PICKED:
        _require_picks("reduce", position)
        return dict.fromkeys(attributes, _PICKED)
    if not isinstance(reduce, Mapping | None):
        raise TypeError(
            'reduce must map attribute names to reductions, as {"labels": "mode"} does, or be '
            f'"picked", got {reduce!r}'
        )
    reductions = {name: _default_reduction(name, values) for name, values in attributes.items()}
    for name, how in (reduce or {}).items():
        if name not in attributes:
            raise ValueError(f"reduce names {name!r}, but the attributes are {list(attributes)}")
        reductions[name] = as_choice(how, f"reduce[{name!r}]", REDUCTIONS)
        if how == _PICKED:
            _require_picks(f"reduce[{name!r}]", position)
        elif how not in ("first", "mode") and not _is_real(attributes[name]):
            raise TypeError(
                f"reduce[{name!r}] is {how!r}, which needs real numbers of up to 64 bits. For "
                f"{attributes[name].dtype}, use 'first' or 'mode'."
            )
    return reductions


def _require_picks(name: str, position: str) -> None:
    if position not in ("nearest", "random"):
        raise ValueError(
            f'{name} is "picked", but position={position!r} picks no point. '
            'Use position="nearest" or "random".'
        )


def _is_real(values: Array) -> bool:
    return values.dtype.kind in "biuf" and values.dtype.itemsize <= 8


def _default_reduction(name: str, values: Array) -> str:
    if not _is_real(values):
        return "mode" if values.dtype.kind in "STU" else "first"
    if name == "normals" and vectors.is_vectors(values):
        return _UNIT_MEAN
    return "mean" if values.dtype.kind == "f" or name in _MEASUREMENTS else "mode"


def _reduce(values: Array, groups: Groups, how: str) -> Array:
    if how == "first":
        return take(values, first_members(groups))
    if how == "mode":
        return _mode(values, groups)
    if how == _UNIT_MEAN:
        sums = reduce_rows(values, groups.row_splits, "sum", indices=groups.indices, unrounded=True)
        return vectors.unit(sums).astype(values.dtype, copy=False)
    reduced = reduce_rows(values, groups.row_splits, how, indices=groups.indices)
    return _rounded(reduced, values) if how == "mean" and values.dtype.kind != "f" else reduced


def _rounded(means: Array, like: Array) -> Array:
    """To the nearest value of the integer or bool dtype of `like`, halves to the even one."""
    xp = namespace(means)
    if like.dtype.itemsize == 8:  # float64 rounds the largest 64-bit integers up, out of range
        means = xp.minimum(means, math.nextafter(np.iinfo(like.dtype).max + 1, 0))
    return xp.rint(means).astype(like.dtype)


def _nearest(points: Array, means: Array, groups: Groups) -> Array:
    if is_cuda(points):
        fused: FusedVoxelize = implementation("voxelize", points)
        return fused.pick_nearest(points, means, groups)
    offsets = take(points, groups.indices)
    offsets -= spread(means, groups.row_splits, len(points))
    return _winners(vectors.dot(offsets, offsets), groups, "min")


def _random(points: RaggedArray, seed: int, groups: Groups) -> Array:
    if is_cuda(points.values):
        fused: FusedVoxelize = implementation("voxelize", points.values)
        return fused.pick_random(points.row_splits, seed, groups)
    # A cloud's members fill the same span of `indices` as its points do of the batch.
    positions = groups.indices - per_point(points.row_splits[:-1], points)
    return _winners(default_priorities(positions, seed), groups, "max")


def _winners(scores: Array, groups: Groups, how: str) -> Array:
    """The lowest of each group's members whose score is its "min" or "max"."""
    best = spread(reduce_rows(scores, groups.row_splits, how), groups.row_splits, len(scores))
    tied = np.where(scores == best, groups.indices, len(scores))
    return reduce_rows(tied, groups.row_splits, "min")


def _mode(values: Array, groups: Groups) -> Array:
    """For each column, each group's most frequent value; of several, the one that comes first."""
    xp, total = namespace(values), len(values)
    table = values.reshape(total, math.prod(values.shape[1:]))
    modes = xp.empty((len(groups.row_splits) - 1, table.shape[1]), values.dtype)
    for channel in range(table.shape[1]):
        ordered = table[:, channel][groups.indices]
        runs = group_keys(_equality_keys(ordered)[None], groups.row_splits)
        ranks = first_members(runs) - counts_from_splits(runs.row_splits) * total
        modes[:, channel] = ordered[reduce_rows(ranks, runs.group_row_splits, "min") % total]
    return modes.reshape(len(modes), *values.shape[1:])


def _equality_keys(values: Array) -> Array:
    """int64 that are equal where `values` are. All NaNs count as one value."""
    xp = namespace(values)
    if not _is_real(values):
        return xp.unique(values, return_inverse=True)[1].astype(np.int64, copy=False)
    if values.dtype.kind != "f":
        return values.astype(np.int64, copy=False)
    return xp.where(xp.isnan(values), -1, (values.astype(np.float64) + 0.0).view(np.int64))
