"""Points by voxel, with one wait for the voxels' bounds and one for their number."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from raggedpc._backends.cuda.group_keys import KEYS, group_keys, group_packed
from raggedpc._backends.cuda.launcher import REALS, Kernel
from raggedpc._backends.protocol.group_keys import Groups
from raggedpc._backends.protocol.voxelize import Limits, VoxelGroups
from raggedpc._basics.devices import Array, is_cuda, namespace
from raggedpc._basics.waits import read_sizes, spare_words

# As in the kernels.
_ONE_VOXEL = 2**32
_POINTS_PER_THREAD = 8
_OVERFLOWS, _IS_VAST = 1, 2

_fill_coords = Kernel("voxelize.cu", "fill_coords", REALS)
_bound_voxels = Kernel("voxelize.cu", "bound_voxels", REALS)
_pack_voxels = Kernel("voxelize.cu", "pack_voxels", REALS, KEYS)
_locate_groups = Kernel("voxelize.cu", "locate_groups", REALS)
_mark_first_points = Kernel("voxel_limits.cu", "mark_first_points", KEYS)
_tally_kept = Kernel("voxel_limits.cu", "tally_kept", KEYS)
_list_kept = Kernel("voxel_limits.cu", "list_kept", REALS, KEYS)
_pick_nearest = Kernel("voxel_picks.cu", "pick_nearest", REALS)
_pick_random = Kernel("voxel_picks.cu", "pick_random")
_fill_codes = Kernel("curves.cu", "fill_codes", REALS)


def voxel_coords(points: Array, row_splits: Array, origins: Array, sizes: Array) -> Array | None:
    coords, words = namespace(points).empty((3, len(points)), np.int64), spare_words(points)
    lattice = _lattice(points, row_splits, origins, sizes)
    _fill_coords[points.dtype](*lattice, coords, words.view(np.uint64), threads=len(points))
    return None if read_sizes(words)[0] else coords


def group_voxels(
    points: Array, row_splits: Array, origins: Array, sizes: Array
) -> VoxelGroups | None:
    lattice, words = _lattice(points, row_splits, origins, sizes), spare_words(points)
    lows, spans, remarks = _bounds(lattice, words)
    if remarks & _OVERFLOWS:
        return None
    if (keys := _packed(lattice, lows, spans)) is None:
        groups = group_keys(voxel_coords(points, row_splits, origins, sizes), row_splits)
    else:
        groups = group_packed(keys, row_splits, words[7:])
    return VoxelGroups(groups, may_overflow=bool(remarks & _IS_VAST))


def group_coords(
    points: Array, row_splits: Array, origins: Array, sizes: Array, groups: Groups
) -> Array:
    count = len(groups.row_splits) - 1
    coords = namespace(points).empty((count, 3), np.int64)
    lattice = _lattice(points, row_splits, origins, sizes)
    _locate_groups[points.dtype](
        *lattice, groups.indices, groups.row_splits, count, coords, threads=count
    )
    return coords


def limited_voxels(
    points: Array, row_splits: Array, origins: Array, sizes: Array, limits: Limits
) -> tuple[Groups, Array] | None:
    xp, total, lattice = (
        namespace(points),
        len(points),
        _lattice(points, row_splits, origins, sizes),
    )
    if limits.shape is None:
        lows, spans, remarks = _bounds(lattice, spare_words(points))
    else:
        lows, spans, remarks = [0, 0, 0], [min(side, 2**63) for side in limits.shape], 0
    if remarks & _OVERFLOWS or (keys := _packed(lattice, lows, spans)) is None:
        return None
    order, firsts = xp.argsort(keys, kind="stable"), None
    if limits.max_voxels is not None:
        firsts = xp.empty(total, np.int64)
        _mark_first_points[keys.dtype](keys, order, total, firsts, threads=total)
        firsts = xp.cumsum(firsts)
    sums, caps = xp.empty(total, np.int64), (limits.max_points or total, limits.max_voxels or total)
    _tally_kept[keys.dtype](
        keys, order, total, row_splits, len(sizes), firsts, *caps, sums, threads=total
    )
    sums = xp.cumsum(sums)
    num_voxels, num_kept = divmod(read_sizes(sums[-1:])[0], _ONE_VOXEL)
    groups = Groups(*(xp.empty(n, np.int64) for n in (num_kept, num_voxels + 1, len(row_splits))))
    coords, cells = xp.empty((num_voxels, 3), np.int64), np.uint64(math.prod(spans))
    _list_kept[points.dtype, keys.dtype](
        *lattice, keys, order, sums, cells, *groups, coords, threads=max(total, len(row_splits))
    )
    return groups, coords


def pick_nearest(points: Array, means: Array, groups: Groups) -> Array:
    return _pick(_pick_nearest[points.dtype], (points, means), groups)


def pick_random(row_splits: Array, seed: int, groups: Groups) -> Array:
    return _pick(_pick_random, (row_splits, len(row_splits) - 1, np.uint64(seed)), groups)


def curve_codes(
    points: Array, row_splits: Array, sizes: Array, lowest: Array, is_hilbert: bool
) -> Array | None:
    codes, words = namespace(points).empty(len(points), np.int64), spare_words(points)
    lattice = _lattice(points, row_splits, np.zeros((1, 3)), sizes)
    _fill_codes[points.dtype](
        *lattice, lowest, is_hilbert, codes, words.view(np.uint64), threads=len(points)
    )
    return None if read_sizes(words)[0] else codes


class _Lattice(NamedTuple):
    """What `LATTICE_PARAMETERS` declares."""

    points: Array
    num_points: int
    row_splits: Array
    num_clouds: int
    origins: Array | None
    origin_x: np.float64
    origin_y: np.float64
    origin_z: np.float64
    sizes: Array | None
    size_x: np.float64
    size_y: np.float64
    size_z: np.float64


def _lattice(points: Array, row_splits: Array, origins: Array, sizes: Array) -> _Lattice:
    def triples(each: Array) -> tuple[Any, ...]:
        return (each, *np.zeros(3)) if is_cuda(each) else (None, *np.resize(each[:1], 3))

    return _Lattice(points, len(points), row_splits, len(sizes), *triples(origins), *triples(sizes))


def _bounds(lattice: _Lattice, words: Array) -> tuple[list[int], list[int], int]:
    """The lowest voxel, the number of voxels along each axis, and remarks. This waits."""
    threads = -(-lattice.num_points // _POINTS_PER_THREAD)
    _bound_voxels[lattice.points.dtype](*lattice, words.view(np.uint64), threads=threads)
    *bounds, remarks = read_sizes(words)[:7]
    lows = [2**63 - 1 - word % 2**64 for word in bounds[:3]]
    spans = [word % 2**64 - 2**63 - low + 1 for word, low in zip(bounds[3:], lows, strict=True)]
    return lows, spans, remarks


def _packed(lattice: _Lattice, lows: list[int], spans: list[int]) -> Array | None:
    """One key for each point, unless there are no points, or too many voxels for 64 bits."""
    points, num_keys = lattice.points, lattice.num_clouds * math.prod(spans)
    if not len(points) or num_keys >= 2**64:
        return None
    keys = namespace(points).empty(len(points), np.uint32 if num_keys < 2**32 else np.uint64)
    _pack_voxels[points.dtype, keys.dtype](
        *lattice, *lows, *map(np.uint64, spans), keys, threads=len(points)
    )
    return keys


def _pick(launch: Callable[..., None], scoring: tuple[Any, ...], groups: Groups) -> Array:
    count = len(groups.row_splits) - 1
    best = namespace(groups.indices).full((2, count), -1, np.int64)
    arguments = (*scoring, groups.indices, groups.row_splits, count)
    for has_scores in (False, True):
        launch(*arguments, has_scores, best.view(np.uint64), threads=len(groups.indices))
    return best[1]
