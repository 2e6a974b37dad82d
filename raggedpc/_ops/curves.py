"""Numbering and ordering points along the Morton and Hilbert curves of their voxels."""

import functools

import numpy as np

from raggedpc._backends import implementation
from raggedpc._backends.protocol.voxelize import FusedVoxelize
from raggedpc._basics.devices import Array, ArrayLike, is_cuda, namespace, to_host
from raggedpc._basics.memory import cached_runs
from raggedpc._basics.row_splits import rows_of
from raggedpc._basics.validation import as_choice
from raggedpc._ops.group_keys import group_keys
from raggedpc._ops.per_point import per_point
from raggedpc._ops.voxelize import Lattice
from raggedpc._types.ragged_array import RaggedArray
from raggedpc._types.reduce_rows import reduce_rows
from raggedpc._types.sound_points import on_sound_points

CURVES = ("morton", "hilbert")
_BITS_PER_WORD = 21  # of each axis: three such fields fill a non-negative int64
# Each step halves the runs of bits and moves them apart, until two zeros separate any two bits.
_SPREAD_STEPS = (
    (32, 0x001F00000000FFFF),
    (16, 0x001F0000FF0000FF),
    (8, 0x100F00F00F00F00F),
    (4, 0x10C30C30C30C30C3),
    (2, 0x1249249249249249),
)
# Three levels of the Hilbert curve at a time. Three empty ones leave it turned as it began, so the
# codes do not depend on how many such steps are skipped.
_STEP_BITS = 9
_STEP_MASK = 2**_STEP_BITS - 1


@on_sound_points
def morton_order(points: RaggedArray, voxel_size: ArrayLike) -> Array:
    """The rows of the batch, with each cloud's in Morton order."""
    offsets, width = _offsets(points, Lattice.for_points(points, voxel_size, 0.0))
    return group_keys(_morton_words(offsets, width), points.row_splits).indices


@on_sound_points
def curve_codes(points: RaggedArray, voxel_size: ArrayLike, curve: str) -> Array:
    is_hilbert = as_choice(curve, "curve", CURVES) == "hilbert"
    lattice, values = Lattice.for_points(points, voxel_size, 0.0), points.values
    if is_cuda(values):
        fused: FusedVoxelize = implementation("voxelize", values)
        lowest = reduce_rows(values, points.row_splits, "min")
        codes = fused.curve_codes(values, points.row_splits, lattice.sizes, lowest, is_hilbert)
        if codes is not None:
            return codes
    offsets, width = _offsets(points, lattice)  # A GPU gets here only to find the fault.
    if width > _BITS_PER_WORD:
        raise _too_wide(offsets, points)
    (codes,) = _morton_words(offsets, width)
    for run in cached_runs(codes) if is_hilbert else ():
        codes[run] = _to_hilbert(codes[run], width)
    return codes


def _offsets(points: RaggedArray, lattice: Lattice) -> tuple[Array, int]:
    """Each voxel less its cloud's lowest coordinates, as (3, N) uint64, and the widest's bits."""
    coords = lattice.coords(points)
    for axis in coords:
        axis -= per_point(reduce_rows(axis, points.row_splits, "min"), points)
    offsets = coords.view(np.uint64)  # a difference that wraps in int64 is right in uint64
    return offsets, int(offsets.max()).bit_length() if offsets.size else 0


def _too_wide(offsets: Array, points: RaggedArray) -> ValueError:
    offsets = to_host(offsets)
    axis, row = np.unravel_index(offsets.argmax(), offsets.shape)
    return ValueError(
        f"with this voxel_size, cloud {rows_of(to_host(points.row_splits), row)} spans "
        f"{int(offsets[axis, row]) + 1:,} voxels along {'xyz'[axis]}, and a code holds "
        f"{2**_BITS_PER_WORD:,}. Use a larger voxel_size, crop far points first, or use "
        "morton_sort, which has no such limit."
    )


def _morton_words(offsets: Array, width: int) -> Array:
    """(words, N) int64, the most significant word first."""
    shifts = range(0, max(width, 1), _BITS_PER_WORD)[::-1]
    codes = namespace(offsets).zeros((len(shifts), offsets.shape[1]), np.uint64)
    for run in cached_runs(offsets[0]):
        for word, shift in zip(codes[:, run], shifts, strict=True):
            for axis in offsets[:, run]:
                word <<= np.uint64(1)
                word |= _spread_bits(axis >> np.uint64(shift), width - shift)
    return codes.view(np.int64)


def _spread_bits(values: Array, width: int) -> Array:
    """Move bit i to bit 3 i, in place, for those of the `width` bits that fit a word."""
    values &= np.uint64(2**_BITS_PER_WORD - 1)
    for distance, mask in _SPREAD_STEPS:
        if width > distance // 2:  # the lowest bit that this step moves
            values |= values << np.uint64(distance)
            values &= np.uint64(mask)
    return values


def _to_hilbert(morton: Array, width: int) -> Array:
    table, codes, entries = _hilbert_table(), np.zeros_like(morton), np.zeros_like(morton)
    for shift in range(0, 3 * width, _STEP_BITS)[::-1]:
        entries = table.take(entries & ~_STEP_MASK | morton >> shift & _STEP_MASK)
        codes <<= _STEP_BITS
        codes |= entries & _STEP_MASK
    return codes


@functools.cache
def _hilbert_table() -> Array:
    """From a state above a step's bits of a Morton code, to the next above the Hilbert code's.

    By Skilling's method ("Programming the Hilbert curve", 2004), each level mirrors or swaps the
    axes of those below, and the bits that result are a Gray code. A state is what it has made of
    each octant's three bits, and the last bit so far.
    """
    states, moves = [(tuple(np.ndindex(2, 2, 2)), 0)], []
    for octants, last in states:
        for bits in octants:
            turned: Array = np.array(octants)
            digit, bit = 0, last
            for axis in range(3):
                if bits[axis]:
                    turned[:, 0] ^= 1
                else:
                    turned[:, [0, axis]] = turned[:, [axis, 0]]
                bit ^= bits[axis]
                digit = digit << 1 | bit
            if (state := (tuple(map(tuple, turned.tolist())), bit)) not in states:
                states.append(state)
            moves.append((states.index(state), digit))
    successors, digits = np.array(moves, np.int64).T
    current, steps = np.divmod(np.arange(len(states) << _STEP_BITS), 1 << _STEP_BITS)
    codes = np.zeros_like(steps)
    for shift in range(0, _STEP_BITS, 3)[::-1]:
        move = current << 3 | steps >> shift & 7
        current, codes = successors[move], codes << 3 | digits[move]
    return current << _STEP_BITS | codes
