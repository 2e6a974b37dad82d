"""Row splits for kernels to rely on, without a wait. See ``kernels/sound_splits.cuh``."""

import numpy as np

from raggedpc._backends.cuda.launcher import BLOCK_SIZE, Kernel
from raggedpc._basics.devices import Array, namespace, to_host
from raggedpc._basics.row_splits import Splits, require_sound_splits
from raggedpc._basics.waits import SPARE_WORDS, check_at_next_wait

# Enough to fill a GPU, and few enough for the host to read a word from each.
_MAX_BLOCKS = 1024

_repair_splits = Kernel("sound_splits.cu", "repair_splits")


def sound_splits(first: Splits, second: Splits | None = None) -> list[Array]:
    """Repaired copies, from one launch. A fault is raised by the operation's next wait."""
    given = [first] if second is None else [first, second]
    xp = namespace(first.array)
    copies = [xp.empty(len(splits.array), np.int64) for splits in given]
    blocks = min(-(-max(map(len, copies)) // BLOCK_SIZE), _MAX_BLOCKS)
    words = xp.empty(SPARE_WORDS + blocks, np.int64)
    each = [(s.array, len(copy) - 1, s.total, copy) for s, copy in zip(given, copies, strict=True)]
    other = (None, -1, 0, None) if second is None else each[1]
    _repair_splits(*each[0], *other, SPARE_WORDS, words, blocks=blocks)

    def explain() -> None:
        for splits in given:
            require_sound_splits(splits._replace(array=to_host(splits.array)))

    check_at_next_wait(words, explain)
    return copies
