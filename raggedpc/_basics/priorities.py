"""The order in which samplers visit points. Users store seeds, so this never changes."""

from typing import Any

import numpy as np

from raggedpc._basics.devices import Array, namespace, on_own_device
from raggedpc._basics.row_splits import counts_from_splits, spread
from raggedpc._basics.validation import as_integer

GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)
_SIGN_BIT = np.uint64(1 << 63)


def as_seed(seed: Any) -> int:
    seed = as_integer(seed, "seed")
    if seed >= 2**64:
        raise ValueError(f"seed must be below 2**64, got {seed}")
    return seed


@on_own_device
def default_priorities(positions: Array, seed: int) -> Array:
    """The uint64 priority of the points at these positions within their clouds."""
    state = positions.astype(np.uint64)
    state *= GOLDEN_GAMMA
    state += first_state(seed)
    return _mix(state)


def first_state(seed: int) -> np.uint64:
    """What is mixed into the priority of a cloud's first point."""
    return np.uint64((_mix(np.array([seed], np.uint64)) + GOLDEN_GAMMA)[0])


def order_by_priority(row_splits: Array, seed: int) -> Array:
    """On the host: each cloud's rows, from the highest default priority down."""
    total, longest = int(row_splits[-1]), counts_from_splits(row_splits).max()
    by_rank = np.argsort(~default_priorities(np.arange(longest), seed))  # no two are equal
    ranks = np.empty_like(by_rank)
    ranks[by_rank] = np.arange(longest)
    starts = spread(row_splits[:-1], row_splits, total)
    keys = np.sort(starts << 32 | ranks[np.arange(total) - starts])
    return starts + by_rank[keys & 0xFFFFFFFF]


@on_own_device
def sortable_bits(values: Array) -> Array:
    """uint64 keys in the same order as `values`, which are real numbers other than NaN."""
    if values.dtype.kind in "bu":
        return values.astype(np.uint64)
    if values.dtype.kind == "i":
        return values.astype(np.int64).view(np.uint64) ^ _SIGN_BIT
    bits = (values.astype(np.float64) + 0.0).view(np.uint64)  # adding zero makes -0 equal to +0
    return namespace(values).where(bits >= _SIGN_BIT, ~bits, bits | _SIGN_BIT)


def _mix(state: Array) -> Array:
    """SplitMix64's finaliser, in place."""
    state ^= state >> np.uint64(30)
    state *= np.uint64(0xBF58476D1CE4E5B9)
    state ^= state >> np.uint64(27)
    state *= np.uint64(0x94D049BB133111EB)
    state ^= state >> np.uint64(31)
    return state
