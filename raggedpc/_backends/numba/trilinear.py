"""Trilinear reading and writing through a small table of the voxels that a block of points touches.

A grid keeps a voxel's channels far apart, and nearby points share most of their corners. So each
block of points first gives every voxel that it touches a *slot*. Then, `LANES` channels at a time,
those voxels move between the grid and a table with one vector per slot, and a point costs eight
vector operations on that table. A grid of few channels is read without the table.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from raggedpc._backends.numba.compiling import helper, kernel, readonly, subroutine
from raggedpc._backends.numba.simd import LANES, bits, load, store
from raggedpc._backends.numba.threads import for_each, for_spans, threads_for
from raggedpc._backends.numba.unpadded import load_within, store_within
from raggedpc._backends.protocol.trilinear import CORNERS, Placement
from raggedpc._basics.coordinates import require_finite
from raggedpc._basics.devices import Array

# Enough points to share many corners, and few enough for the table to stay in the L2 cache.
_BLOCK = 2048
# The hash table has an entry for each corner of a block.
_HASH_BITS = 14
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
# The slot of all corners without weight. It reads as zeros, and what is written to it is dropped.
_NOWHERE = 0
# Up to this many channels, reading the grid itself is quicker than filling the table.
_MOST_DIRECT = 3


class _Block(NamedTuple):
    """One thread's scratch space."""

    cells: Array  # (points,): the flat voxel of corner 0, which may lie outside the grid
    weights: Array  # (points, CORNERS)
    patterns: Array  # (points,): the cell, and which of its corners have weight
    last_alike: Array  # by a pattern's hash, the point that may have it
    slots: Array  # (points, CORNERS)
    voxels: Array  # the flat voxel of each slot
    recent: Array  # by a voxel's hash, the slot that may hold it
    table: Array  # (slots, LANES)
    spare: Array  # (LANES,): stands in where a whole vector would overrun an array


def devoxelize(placement: Placement, grid: Array) -> Array:
    out = np.empty((len(placement.points), grid.shape[1]), grid.dtype)
    where, planes = _read_only(placement), readonly(grid.reshape(*grid.shape[:2], -1))

    def read(start: int, stop: int) -> None:
        cloud = np.searchsorted(placement.row_splits, start, side="right") - 1
        _read(where, planes, cloud, start, stop, _new_block(stop - start, grid.dtype), out.ravel())

    for_spans(read, len(out), _work(out))
    return out


def splat(placement: Placement, values: Array) -> Array:
    num_clouds, channels = len(placement.origins), values.shape[1]
    planes = np.zeros((num_clouds, channels, math.prod(placement.shape)), values.dtype)
    where, flat = _read_only(placement), readonly(values.ravel())

    def write(share: tuple[int, int, int, int]) -> None:
        _write(where, flat, *share, _new_block(len(values), values.dtype), planes)

    threads = threads_for(_work(values))
    for_each(write, _shares(placement.row_splits, channels, threads), threads)
    return planes.reshape(num_clouds, channels, *placement.shape)


def _work(values: Array) -> int:
    return values.size + CORNERS * len(values)


def _shares(row_splits: Array, channels: int, threads: int) -> list[tuple[int, int, int, int]]:
    """Ranges of clouds and of channels that cover the grids, the largest first.

    A cloud is cut by channels only if it is too large for one thread, as each part locates it anew.
    """
    if threads == 1:
        return [(0, len(row_splits) - 1, 0, channels)]
    total, tiles = int(row_splits[-1]), -(-channels // LANES)
    cuts = np.searchsorted(row_splits, np.linspace(0, total, 2 * threads + 1), side="right")
    bounds = np.unique(np.clip([cuts - 1, cuts], 0, len(row_splits) - 1))
    sizes = np.diff(row_splits[bounds])
    shares = []
    for at in np.argsort(-sizes)[: np.count_nonzero(sizes)]:
        step = LANES * math.ceil(tiles / math.ceil(sizes[at] * threads / total))
        shares += [
            (int(bounds[at]), int(bounds[at + 1]), first, min(first + step, channels))
            for first in range(0, channels, step)
        ]
    return shares


def _read_only(placement: Placement) -> Placement:
    points, row_splits, origins, sizes = map(readonly, placement[:4])
    require_finite(points, row_splits, "points")  # a NaN written since would be in no voxel
    return Placement(points, row_splits, origins, sizes, placement.shape, placement.clamp)


def _new_block(points: int, dtype: np.dtype[Any]) -> _Block:
    points = min(points, _BLOCK)
    most_slots = CORNERS * points + 2
    table = np.empty((most_slots, LANES), dtype)
    table[_NOWHERE] = 0
    return _Block(
        cells=np.empty(points, np.int64),
        weights=np.empty((points, CORNERS), dtype),
        patterns=np.empty(points, np.uint64),
        last_alike=np.zeros(1 << _HASH_BITS, np.uint16),
        slots=np.empty((points, CORNERS), np.uint16),
        voxels=np.empty(most_slots, np.uint64),
        recent=np.zeros(1 << _HASH_BITS, np.uint16),
        table=table,
        spare=np.zeros(LANES, dtype),
    )


@kernel
def _read(
    where: Placement, planes: Array, cloud: int, start: int, stop: int, block: _Block, out: Array
) -> None:
    """Own the points from `start`, which is in `cloud`, to `stop`, in the flat `out`."""
    channels = planes.shape[1]
    while start < stop:
        while where.row_splits[cloud + 1] <= start:
            cloud += 1
        end = min(start + _BLOCK, where.row_splits[cloud + 1], stop)
        own = out[start * channels : end * channels]
        _weigh(where, cloud, start, end, block)
        if channels <= _MOST_DIRECT:
            _read_directly(where.shape, planes[cloud], end - start, block, own)
        else:
            _read_through_table(where.shape, planes[cloud], end - start, block, own)
        start = end


@helper
def _read_directly(shape: Any, planes: Array, count: int, block: _Block, out: Array) -> None:
    for channel in range(len(planes)):
        for point in range(count):
            total = out.dtype.type(0)
            for corner in range(CORNERS):
                weight = block.weights[point, corner]
                if weight != 0:
                    total += planes[channel, _voxel(shape, block.cells[point], corner)] * weight
            out[point * len(planes) + channel] = total


@helper
def _read_through_table(shape: Any, planes: Array, count: int, block: _Block, out: Array) -> None:
    channels, table, used = len(planes), block.table, _give_slots(shape, count, block)
    # The last tile goes first: if it is narrow, it spills into entries that are yet to come.
    for channel in range((channels - 1) // LANES * LANES, -1, -LANES):
        for lane in range(min(LANES, channels - channel)):
            plane = planes[channel + lane]
            for slot in range(1, used):
                table[np.uint64(slot), lane] = plane[block.voxels[np.uint64(slot)]]
        for point in range(count):
            total = load(table, (_NOWHERE, 0))
            for corner in range(CORNERS):
                entry = load(table, (block.slots[point, corner], 0))
                total += entry * block.weights[point, corner]
            store_within(out, point * channels + channel, total, block.spare)


@kernel
def _write(
    where: Placement,
    values: Array,
    first_cloud: int,
    last_cloud: int,
    first_channel: int,
    last_channel: int,
    block: _Block,
    planes: Array,
) -> None:
    """Own these channels of these clouds. Blocks count from a cloud's start, whatever the share."""
    channels, table = planes.shape[1], block.table
    for cloud in range(first_cloud, last_cloud):
        stop = where.row_splits[cloud + 1]
        for start in range(where.row_splits[cloud], stop, _BLOCK):
            end = min(start + _BLOCK, stop)
            _weigh(where, cloud, start, end, block)
            used = _give_slots(where.shape, end - start, block)
            for channel in range(first_channel, last_channel, LANES):
                width = min(LANES, channels - channel)
                for slot in range(used):
                    for lane in range(LANES):
                        table[slot, lane] = 0
                for point in range(end - start):
                    entry = load_within(values, (start + point) * channels + channel, block.spare)
                    for corner in range(CORNERS):
                        at = (block.slots[point, corner], 0)
                        store(table, at, load(table, at) + entry * block.weights[point, corner])
                for lane in range(width):
                    plane = planes[cloud, channel + lane]
                    for slot in range(1, used):
                        plane[block.voxels[np.uint64(slot)]] += table[np.uint64(slot), lane]


@subroutine
def _weigh(where: Placement, cloud: int, start: int, stop: int, block: _Block) -> None:
    """Fill the block's cells and weights for these points."""
    _, ny, nz = where.shape
    for point in range(stop - start):
        x, wx = _on_axis(where, cloud, start + point, 0, block.weights)
        y, wy = _on_axis(where, cloud, start + point, 1, block.weights)
        z, wz = _on_axis(where, cloud, start + point, 2, block.weights)
        block.cells[point] = (x * ny + y) * nz + z
        for corner in range(CORNERS):
            block.weights[point, corner] = (wx[corner >> 2] * wy[corner >> 1 & 1]) * wz[corner & 1]


@subroutine
def _give_slots(shape: Any, count: int, block: _Block) -> Any:
    """Fill the block's slots and voxels from its cells and weights. Return the slots in use."""
    used = np.uint64(1)
    for point in range(count):
        weighted = bits(load(block.weights, (point, 0)) != 0)  # CORNERS is LANES
        pattern = block.patterns[point] = np.uint64(block.cells[point] << CORNERS | weighted)
        alike = block.last_alike[_hash(pattern)]
        block.last_alike[_hash(pattern)] = point
        if alike < point and block.patterns[alike] == pattern:
            store(block.slots, (point, 0), load(block.slots, (alike, 0)))
            continue
        for corner in range(CORNERS):
            slot = np.uint64(_NOWHERE)
            if weighted >> corner & 1:
                slot = _slot_of(_voxel(shape, block.cells[point], corner), used, block)
                used += np.uint64(slot == used)
            block.slots[point, corner] = slot
    for taken in range(1, np.int64(used)):
        block.recent[_hash(block.voxels[taken])] = _NOWHERE
    return np.int64(used)


@helper
def _voxel(shape: Any, cell: int, corner: int) -> Any:
    _, ny, nz = shape
    return np.uint64(cell + ((corner >> 2) * ny + (corner >> 1 & 1)) * nz + (corner & 1))


@helper
def _on_axis(where: Placement, cloud: int, point: int, axis: int, like: Array) -> tuple[int, Any]:
    """The lower voxel, and its weight and the next one's in the dtype of `like`."""
    last = where.shape[axis] - 1
    margin = 0 if where.clamp else 1
    offset = where.points[point, axis] - where.origins[cloud, axis]
    position = min(max(offset / where.sizes[cloud, axis] - 0.5, -margin), last + margin)
    lower: Any = min(np.int64(np.floor(position)), last)
    fraction = position - lower
    below = like.dtype.type(1 - fraction if lower >= 0 else 0.0)
    return lower, (below, like.dtype.type(fraction if lower < last else 0.0))


@helper
def _slot_of(voxel: Any, used: Any, block: _Block) -> Any:
    """The voxel's slot, or the new slot `used`. A collision only gives a voxel a second slot."""
    key = _hash(voxel)
    slot = np.uint64(block.recent[key])
    block.voxels[used] = voxel
    slot = slot if (slot != _NOWHERE) & (block.voxels[slot] == voxel) else used
    block.recent[key] = slot
    return slot


@helper
def _hash(voxel: Any) -> Any:
    return (voxel * _GOLDEN_RATIO) >> np.uint64(64 - _HASH_BITS)
