"""Trilinear reading and writing through a small table of the voxels that a block of points touches.

A grid keeps a voxel's channels far apart, and nearby points share most of their corners. So each
block of points first gives every voxel that it touches a *slot*. Then, `LANES` channels at a time,
those voxels move between the grid and a table with one vector per slot, and a point costs eight
vector operations on that table. A grid of one channel is read without the table.
"""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from raggedpc._backends.numba import simd
from raggedpc._backends.numba.runtime.compiling import helper, kernel, readonly, subroutine
from raggedpc._backends.numba.runtime.interrupts import allow_interrupt
from raggedpc._backends.numba.runtime.threads import for_each, for_spans, threads_for
from raggedpc._backends.numba.simd import (
    LANES,
    bits,
    load,
    load_within,
    select,
    store,
    store_within,
)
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
# Up to this many voxels for each point of a block, all voxels get slots, and none is looked up.
_MOST_VOXELS_PER_POINT = 2


class _Block(NamedTuple):
    """One thread's scratch space."""

    cells: Array  # (points,) float64: the flat voxel of corner 0, which may lie outside the grid
    sides: Array  # (3, 2, points): on each axis, the weights of the lower voxel and the next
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
    where, planes = _for_kernels(placement), readonly(grid.reshape(*grid.shape[:2], -1))

    def read(start: int, stop: int) -> None:
        cloud = np.searchsorted(placement.row_splits, start, side="right") - 1
        _read(where, planes, cloud, start, stop, _new_block(stop - start, grid.dtype), out.ravel())

    for_spans(read, len(out), _work(out))
    return out


def splat(placement: Placement, values: Array) -> Array:
    num_clouds, channels = len(placement.origins), values.shape[1]
    planes = np.zeros((num_clouds, channels, math.prod(placement.shape)), values.dtype)
    where, flat = _for_kernels(placement), readonly(values.ravel())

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
    marks = [total * part // (2 * threads) for part in range(2 * threads)]
    cuts = row_splits.searchsorted(marks, side="right").tolist()
    bounds = sorted({len(row_splits) - 1, *cuts, *(cut - 1 for cut in cuts)})
    ranges = [(int(row_splits[b] - row_splits[a]), a, b) for a, b in itertools.pairwise(bounds)]
    shares = []
    for size, first_cloud, last_cloud in sorted(ranges, reverse=True):
        if size:
            step = LANES * math.ceil(tiles / math.ceil(size * threads / total))
            shares += [
                (first_cloud, last_cloud, first, min(first + step, channels))
                for first in range(0, channels, step)
            ]
    return shares


def _for_kernels(placement: Placement) -> Placement:
    points, row_splits, origins, sizes = map(readonly, placement[:4])
    require_finite(points, row_splits, "points")  # a NaN written since would be in no voxel
    # Only a constant stride lets the compiler read coordinates as vectors.
    flat = points.reshape(-1)
    return Placement(flat, row_splits, origins, sizes, placement.shape, placement.clamp)


def _new_block(points: int, dtype: np.dtype[Any]) -> _Block:
    points = min(points, _BLOCK)
    most_slots = CORNERS * points + 2
    table = np.empty((most_slots, LANES), dtype)
    table[_NOWHERE] = 0
    return _Block(
        cells=np.empty(points, np.float64),
        sides=np.empty((3, 2, points), dtype),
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
        if channels == 1:
            _read_directly(where.shape, planes[cloud, 0], end - start, block, own)
        else:
            _read_through_table(where.shape, planes[cloud], end - start, block, own)
        start = end


@helper
def _read_directly(shape: Any, plane: Array, count: int, block: _Block, out: Array) -> None:
    """A corner outside the grid reads some other voxel and drops it, which spares a branch."""
    zero, last = out.dtype.type(0), np.uint64(len(plane) - 1)
    for point in range(count):
        total, cell = zero, np.int64(block.cells[point])
        for corner in range(CORNERS):
            weight = block.weights[point, corner]
            term = plane[min(_voxel(shape, cell, corner), last)] * weight
            total += term if weight != 0 else zero
        out[point] = total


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
                allow_interrupt(CORNERS * (end - start))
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
    cells, sides = block.cells[: stop - start], block.sides
    for point in range(len(cells)):
        cells[point] = 0
    for axis in range(3):
        _weigh_axis(where, cloud, axis, where.points[3 * start + axis :], cells, sides[axis])
    corners = simd.lane_numbers()  # CORNERS is LANES
    for point in range(len(cells)):
        wx = select(corners & 4 != 0, simd.splat(sides[0, 1, point]), sides[0, 0, point])
        wy = select(corners & 2 != 0, simd.splat(sides[1, 1, point]), sides[1, 0, point])
        wz = select(corners & 1 != 0, simd.splat(sides[2, 1, point]), sides[2, 0, point])
        store(block.weights, (point, 0), (wx * wy) * wz)


@subroutine
def _give_slots(shape: Any, count: int, block: _Block) -> Any:
    """Fill the block's slots and voxels from its cells and weights. Return the slots in use."""
    num_voxels = shape[0] * shape[1] * shape[2]
    if num_voxels > _MOST_VOXELS_PER_POINT * count:
        return _look_up_slots(shape, count, block)
    for voxel in range(num_voxels):
        block.voxels[voxel + 1] = voxel
    steps = simd.splat(np.int32(0))
    for corner in range(CORNERS):
        steps = select(simd.lane_numbers() != corner, steps, _voxel(shape, 1, corner))
    for point in range(count):
        is_weighted = load(block.weights, (point, 0)) != 0
        slots = select(is_weighted, steps + np.int32(block.cells[point]), _NOWHERE)
        store(block.slots, (point, 0), slots)
    return num_voxels + 1


@helper
def _look_up_slots(shape: Any, count: int, block: _Block) -> Any:
    """Give slots to only those voxels that the block touches."""
    used = np.uint64(1)
    for point in range(count):
        cell, weighted = np.int64(block.cells[point]), bits(load(block.weights, (point, 0)) != 0)
        pattern = block.patterns[point] = np.uint64(cell << CORNERS | weighted)
        alike = block.last_alike[_hash(pattern)]
        block.last_alike[_hash(pattern)] = point
        if alike < point and block.patterns[alike] == pattern:
            store(block.slots, (point, 0), load(block.slots, (alike, 0)))
            continue
        for corner in range(CORNERS):
            slot = np.uint64(_NOWHERE)
            if weighted >> corner & 1:
                slot = _slot_of(_voxel(shape, cell, corner), used, block)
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
def _weigh_axis(
    where: Placement, cloud: int, axis: int, flat: Array, cells: Array, sides: Array
) -> None:
    """Add an axis to the cells. All is in floats, as AVX2 has no conversion of vectors to int64."""
    origin, size = where.origins[cloud, axis], where.sizes[cloud, axis]
    last, margin = where.shape[axis] - 1.0, 0.0 if where.clamp else 1.0
    for point in range(len(cells)):
        position = (flat[3 * point] - origin) / size - 0.5
        position = simd.minimum(simd.maximum(position, 0.0 - margin), last + margin)
        lower = simd.minimum(np.floor(position), last)
        fraction = position - lower
        cells[point] = cells[point] * (last + 1) + lower
        sides[0, point] = 1 - fraction if lower >= 0 else 0.0
        sides[1, point] = fraction if lower < last else 0.0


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
