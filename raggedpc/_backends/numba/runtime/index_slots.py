"""One compiled signature for int32 indices, int64 indices and none."""

from typing import Any

import numpy as np

from raggedpc._backends.numba.runtime.compiling import helper, readonly
from raggedpc._basics.devices import Array

IndexSlots = tuple[Array, Array]
_UNUSED = (readonly(np.empty(0, np.int32)), readonly(np.empty(0, np.int64)))


def index_slots(indices: Array | None) -> IndexSlots:
    """An int32 and an int64 array, empty where unused."""
    narrow, wide = _UNUSED
    if indices is None:
        return narrow, wide
    return (readonly(indices), wide) if indices.dtype == np.int32 else (narrow, readonly(indices))


@helper
def index_at(slots: IndexSlots, position: int) -> Any:
    """The index there, or the position itself. Unsigned, which spares Numba's test for < 0."""
    narrow, wide = slots
    at = np.uint64(position)
    if len(narrow):
        return np.uint64(narrow[at])
    return np.uint64(wide[at]) if len(wide) else at


@helper
def index_count(slots: IndexSlots) -> int:
    return len(slots[0]) + len(slots[1])
