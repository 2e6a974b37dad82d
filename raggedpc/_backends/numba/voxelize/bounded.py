"""The voxels of a bounded grid, with caps: one pass through a hash table, then a sort of voxels.

A word has two halves. A voxel's are its key, which numbers the grid from 1, and its id, which
numbers a cloud's voxels as they are met. A point's are its row, and its voxel's key or id.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import uint64

from raggedpc._backends.numba.runtime.allocation import empty_together
from raggedpc._backends.numba.runtime.compiling import helper, kernel, readonly
from raggedpc._backends.numba.runtime.interrupts import allow_interrupt
from raggedpc._backends.numba.runtime.threads import for_row_spans
from raggedpc._backends.numba.simd import leading_zeros
from raggedpc._backends.numba.sorting.by_counting import sort_by_digit
from raggedpc._backends.numba.voxelize.keys import FIRST_NUMBER, Triple, coords_of, triple
from raggedpc._backends.protocol.group_keys import Groups
from raggedpc._backends.protocol.voxelize import Limits
from raggedpc._basics.devices import Array
from raggedpc._basics.row_splits import counts_from_splits, splits_from_counts

_HALF, _LOW_HALF = np.uint64(32), np.uint64(2**32 - 1)
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_BLOCK = 1024  # points, whose keys stay in an L1 cache
_SLOTS_PER_VOXEL = 6  # at least, so that a first probe seldom misses
_MAX_DIGIT_BITS = 11


class _Found(NamedTuple):
    """The first three have room for every point, and a cloud's entries start at its row split."""

    voxels: Array  # words, in the order of their keys
    sizes: Array  # by id
    points: Array  # words of the kept points, ascending
    num_voxels: Array  # (B,)
    num_points: Array  # (B,)


class _Room(NamedTuple):
    table: Array  # each id plus one, or zero
    spare: Array  # the same memory, as words
    numbers: Array
    block: Array  # the same memory, as words
    counters: Array


def limited_voxels(
    points: Array, row_splits: Array, origins: Array, sizes: Array, limits: Limits
) -> tuple[Groups, Array] | None:
    shape, total = limits.shape, len(points)
    if shape is None or math.prod(shape) >= 2**32:
        return None
    caps = limits.max_points or total, min(limits.max_voxels or total, math.prod(shape))
    inputs = tuple(map(readonly, (points.reshape(-1), row_splits, origins, sizes)))
    per_point = (((total,), dtype) for dtype in (np.uint64, np.uint32, np.uint64))
    found = _Found(*empty_together(*per_point), *np.zeros((2, len(sizes)), np.int64))

    def collect(first: int, last: int) -> None:
        most = min(int(counts_from_splits(row_splits[first : last + 1]).max(initial=0)), caps[1])
        table = np.empty(1 << (_SLOTS_PER_VOXEL * most + 1).bit_length(), np.uint32)
        numbers, counters = np.empty(_BLOCK), np.empty(2 << _MAX_DIGIT_BITS, np.uint32)
        room = _Room(table, table.view(np.uint64), numbers, numbers.view(np.uint64), counters)
        _collect(*inputs, shape, *caps, room, found, first, last)

    for_row_spans(collect, row_splits, total)
    cloud_splits, starts = map(splits_from_counts, (found.num_voxels, found.num_points))
    indices, coords = np.empty(starts[-1], np.int64), np.empty((cloud_splits[-1], 3), np.int64)
    groups = Groups(indices, np.empty(len(coords) + 1, np.int64), cloud_splits)
    groups.row_splits[-1] = len(indices)

    def lay_out(first: int, last: int) -> None:
        _lay_out(found, inputs[1], starts, shape, groups, coords, first, last)

    for_row_spans(lay_out, starts, len(indices))
    return groups, coords


@kernel
def _collect(
    flat: Array,
    row_splits: Array,
    origins: Array,
    sizes: Array,
    shape: tuple[int, int, int],
    max_points: int,
    max_voxels: int,
    room: _Room,
    found: _Found,
    first: int,
    last: int,
) -> None:
    """Owns whole clouds, and their entries of `found`."""
    for cloud in range(first, last):
        begin, end = row_splits[cloud], row_splits[cloud + 1]
        origin, size = triple(origins[cloud], 0), triple(sizes[cloud], 0)
        voxels, counts, kept = (
            found.voxels[begin:end],
            found.sizes[begin:end],
            found.points[begin:end],
        )
        bits = _bit_length(_SLOTS_PER_VOXEL * min(end - begin, max_voxels))
        table, shift = room.table[: 1 << bits], uint64(64 - bits)
        for slot in range(len(table)):
            table[slot] = 0
        num_voxels = num_kept = uint64(0)
        for start in range(begin, end, _BLOCK):
            stop = min(start + _BLOCK, end)
            allow_interrupt(stop - start)
            _number(flat[3 * start : 3 * stop], origin, size, shape, room.numbers)
            for at in range(_keep_inside(room.block[: stop - start], start)):
                point = room.block[at]
                key = point & _LOW_HALF
                slot = _slot_of(key, table, shift, voxels)
                if table[slot]:
                    voxel = uint64(table[slot]) - uint64(1)
                    if counts[voxel] == max_points:
                        continue
                    counts[voxel] += 1
                elif num_voxels < uint64(max_voxels):
                    voxel, num_voxels = num_voxels, num_voxels + uint64(1)
                    table[slot], voxels[voxel], counts[voxel] = num_voxels, key << _HALF | voxel, 1
                else:
                    continue
                kept[num_kept] = point ^ key | voxel
                num_kept += uint64(1)
        key_bits = _bit_length(shape[0] * shape[1] * shape[2])
        _sort(voxels[:num_voxels], room.spare[:num_voxels], room.counters, key_bits)
        found.num_voxels[cloud], found.num_points[cloud] = num_voxels, num_kept


@kernel
def _lay_out(
    found: _Found,
    row_splits: Array,
    starts: Array,
    shape: tuple[int, int, int],
    groups: Groups,
    coords: Array,
    first: int,
    last: int,
) -> None:
    """Owns whole clouds. Each voxel's size becomes the place of its next point."""
    _, ny, nz = shape
    for cloud in range(first, last):
        begin, place, row = row_splits[cloud], starts[cloud], groups.group_row_splits[cloud]
        voxels, places, kept = found.voxels[begin:], found.sizes[begin:], found.points[begin:]
        allow_interrupt(found.num_points[cloud])
        for at in range(found.num_voxels[cloud]):
            cell, voxel = np.int64(voxels[at] >> _HALF) - 1, voxels[at] & _LOW_HALF
            x, column, own = _quotient(cell, ny * nz), _quotient(cell, nz), uint64(row + at)
            coords[own, 0], coords[own, 1], coords[own, 2] = x, column - x * ny, cell - column * nz
            groups.row_splits[own] = place
            places[voxel], place = place, place + places[voxel]
        # Clearing in order brings the result into the cache far sooner than scattering would.
        result = groups.indices[starts[cloud] : place]
        for at in range(len(result)):
            result[at] = 0
        for point in kept[: len(result)]:
            slot = places[point & _LOW_HALF]
            places[point & _LOW_HALF] = slot + 1
            groups.indices[slot] = point >> _HALF


@helper
def _number(
    flat: Array, origin: Triple, size: Triple, shape: tuple[int, int, int], numbers: Array
) -> None:
    """The low half of a number's bits is the key, or zero outside the grid."""
    nx, ny, nz = float(shape[0]), float(shape[1]), float(shape[2])
    for at in range(len(flat) // 3):
        x, y, z = coords_of(triple(flat, at), origin, size)
        is_inside = (x >= 0) & (y >= 0) & (z >= 0) & (x < nx) & (y < ny) & (z < nz)
        numbers[at] = (x * ny + y) * nz + z + (FIRST_NUMBER + 1) if is_inside else 0.0


@helper
def _keep_inside(block: Array, first_row: int) -> int:
    """Move the words of the points that have keys to the front, and count them."""
    count = uint64(0)
    for at in range(len(block)):
        key = block[at] & _LOW_HALF
        block[count] = uint64(first_row + at) << _HALF | key
        count += uint64(key != 0)
    return int(np.int64(count))


@helper
def _slot_of(key: np.uint64, table: Array, shift: np.uint64, voxels: Array) -> np.uint64:
    """The slot that holds the key, or the empty one that would."""
    slot = key * _GOLDEN_RATIO >> shift
    while table[slot] and voxels[uint64(table[slot]) - uint64(1)] >> _HALF != key:
        slot = slot + uint64(1) & uint64(len(table) - 1)
    return slot


@helper
def _sort(words: Array, spare: Array, counters: Array, key_bits: int) -> None:
    digit_bits = min(_bit_length(len(words)), _MAX_DIGIT_BITS)
    passes = -(-key_bits // digit_bits) if len(words) > 1 else 0
    source, target = words, spare
    for at in range(passes):
        allow_interrupt(len(words))
        low, high = key_bits * at // passes, key_bits * (at + 1) // passes
        sort_by_digit(source, target, counters[: 2 << (high - low)], 32 + low)
        source, target = target, source
    for at in range(len(words) if passes % 2 else 0):
        words[at] = spare[at]


@helper
def _quotient(value: int, divisor: int) -> int:
    """Exact below 2**32, and quicker than a division of integers."""
    return int((value + 0.5) * (1 / divisor))


@helper
def _bit_length(value: int) -> int:
    return 64 - leading_zeros(uint64(value))
