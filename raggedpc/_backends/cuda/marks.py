"""Where flags are set, in two launches around one wait: see ``kernels/marks.cu``."""

import numpy as np

from raggedpc._backends.cuda.launcher import WARP_SIZE, Kernel
from raggedpc._basics.devices import Array, namespace

# Each warp adds up the counts of all before it, so their number is bounded.
_MAX_WARPS = 4096
_LEAST_SHARE = 8 * WARP_SIZE

_count_marks = Kernel("marks.cu", "count_marks")
_list_marks = Kernel("marks.cu", "list_marks")


class Marks:
    """From 1 to 2**31 bools, which must not change between counting and listing."""

    def __init__(self, flags: Array, total: Array) -> None:
        """Add their count to `total`, one int64 on the device, for the caller's wait to read."""
        share = max(_LEAST_SHARE, WARP_SIZE * -(-len(flags) // (WARP_SIZE * _MAX_WARPS)))
        self._counts = namespace(flags).empty(-(-len(flags) // share), np.int32)
        self._arguments = (flags, len(flags), share, self._counts)
        _count_marks(*self._arguments, total.view(np.uint64), warps=len(self._counts))

    def positions(self, total: int, runs: Array | None = None) -> Array:
        """As `flatnonzero`. The int32 `runs` gets `cumsum(flags) - 1`."""
        positions = namespace(self._counts).empty(total, np.int64)
        _list_marks(*self._arguments, positions, runs, warps=len(self._counts))
        return positions
