"""Single array calls that the Numba back end shares between its threads."""

from raggedpc._backends import backend_name, implementation
from raggedpc._basics.devices import Array, namespace
from raggedpc._basics.memory import require_room_for_copies
from raggedpc._basics.row_splits import take
from raggedpc._basics.settings import get_num_threads

# Threads help where rows miss the cache, and there are enough of them.
_LEAST_SHARED_BYTES, _LEAST_SHARED_ROWS = 1 << 23, 1 << 16


def take_square_roots(scores: Array) -> None:
    """In place."""
    if backend_name(scores) == "numba":
        implementation("array_calls", scores).take_square_roots(scores)
    else:
        namespace(scores).sqrt(scores, out=scores)


def take_rows(array: Array, positions: Array | slice) -> Array:
    """`take`, for flat `positions`."""
    if isinstance(positions, slice) or len(positions) < _LEAST_SHARED_ROWS:
        return take(array, positions)
    # For each span, NumPy would copy the whole of a strided array.
    is_plain = array.flags.c_contiguous and array.dtype.kind in "biuf"
    is_worth_it = is_plain and array.nbytes >= _LEAST_SHARED_BYTES
    if not (is_worth_it and backend_name(array) == "numba" and get_num_threads() > 1):
        return take(array, positions)
    require_room_for_copies(array, len(positions))
    return implementation("array_calls", array).take_rows(array, positions)
