"""Row splits for kernels to rely on. Users can write to the arrays of every batch and result."""

from raggedpc._backends import implementation
from raggedpc._basics.devices import Array, is_cuda
from raggedpc._basics.row_splits import Splits, require_sound_splits, require_splits_layout


def sound_splits(*given: Splits) -> list[Array]:
    """Private copies of one or two splits, which start at 0, never fall and end at their total.

    On the CPU a fault raises `ValueError` here. On a GPU, whose device must be current, one launch
    repairs the copies, and the operation's next `read_sizes` raises the same error.
    """
    for splits in given:
        require_splits_layout(splits)
    if is_cuda(given[0].array):
        return implementation("sound_splits", given[0].array).sound_splits(*given)
    copies = [splits._replace(array=splits.array.copy()) for splits in given]
    for splits in copies:
        require_sound_splits(splits)
    return [splits.array for splits in copies]
