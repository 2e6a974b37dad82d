"""Device memory: who owns it, how much is in use, and the guards around it."""

import math

import numpy as np

from . import state
from .build import SANITIZING

NUM_DEVICES = 2
# As an index this is far out of range, and as a float it is huge.
POISON = 0x7B
# Guards would hide the sanitizer's own red zones.
_GUARD_BYTES = 0 if SANITIZING else 256
_GUARD = b"\xa5" * _GUARD_BYTES

used_bytes = [0] * NUM_DEVICES


class OutOfMemoryError(MemoryError):
    def __init__(self, size, total, limit=0):
        super().__init__(
            f"Out of memory allocating {size:,} bytes (allocated so far: {total:,} bytes)."
        )


def free_bytes(device):
    return max(0, state.emulator.memory_bytes - used_bytes[device])


def _require_room(nbytes, device):
    if nbytes > free_bytes(device):
        raise OutOfMemoryError(nbytes, used_bytes[device])


def owner_of(values):
    """Return the NumPy array that owns the bytes of `values`."""
    while isinstance(values.base, np.ndarray):
        values = values.base
    return values


class Memory:
    """One allocation, shared by an array and its views."""

    size = 0
    device = 0

    def __init__(self, owner, device, last_write=(0, 0), *, guarded=False):
        size = owner.nbytes - (2 * _GUARD_BYTES if guarded else 0)
        _require_room(size, device)
        self.owner = owner
        self.device = device
        self.last_write = last_write
        self.guarded = guarded and not SANITIZING
        self.size = size
        self._count(size)

    def __del__(self):
        if state is not None and used_bytes is not None:  # They go first when Python exits.
            self._count(-self.size)

    def _count(self, nbytes):
        used_bytes[self.device] += nbytes
        state.emulator.record_allocation(nbytes)

    def guards_are_intact(self):
        if not self.guarded:
            return True
        before, after = self.owner[:_GUARD_BYTES], self.owner[-_GUARD_BYTES:]
        return before.tobytes() == _GUARD == after.tobytes()


def allocate(shape, dtype, device):
    """Return poisoned values between two guards, and their `Memory`."""
    if min(shape, default=0) < 0:
        raise ValueError("Negative dimensions are not allowed")
    nbytes = math.prod(shape) * dtype.itemsize
    _require_room(nbytes, device)
    owner = np.full(nbytes + 2 * _GUARD_BYTES, POISON, np.uint8)
    owner[:_GUARD_BYTES] = owner[_GUARD_BYTES + nbytes :] = np.frombuffer(_GUARD, np.uint8)
    return np.ndarray(shape, dtype, owner, _GUARD_BYTES), Memory(owner, device, guarded=True)
