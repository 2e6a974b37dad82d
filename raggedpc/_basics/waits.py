"""Reading sizes from a GPU, and with them the verdicts of the checks that ran there.

A check on a GPU leaves a verdict instead of waiting. The next `read_sizes` within the outermost
`on_device` or `on_own_device` reads it. If none comes, the verdict is dropped, so a check must also
make its data safe to use.
"""

from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np

from raggedpc._basics.devices import Array, is_cuda, namespace, to_host, unread_checks

SPARE_WORDS = 8
_Built = TypeVar("_Built")


class ForAnyStream(Generic[_Built]):
    """Something that has just been built for the array `like`, and is kept for later calls."""

    def __init__(self, built: _Built, like: Array) -> None:
        self._built = built
        self._cuda = namespace(like).cuda if is_cuda(like) else None
        self._is_built = self._cuda and self._cuda.get_current_stream().record()

    def get(self) -> _Built:
        """On a GPU, the current stream waits for the one that builds it. The host does not."""
        if self._cuda:
            self._cuda.get_current_stream().wait_event(self._is_built)
        return self._built


class _Check:
    def __init__(self, words: Array, explain: Callable[[], None]) -> None:
        self.words, self.explain = words, explain
        self.spare: Array | None = None


def check_at_next_wait(words: Array, explain: Callable[[], None]) -> None:
    """`words` is int64: `SPARE_WORDS` zeros, then verdicts. If any is set, `explain` raises."""
    checks = unread_checks.get()
    if checks is not None:
        checks.append(_Check(words, explain))


def shared_verdict(like: Array, explain: Callable[[], None]) -> Array:
    """An int64 on the current device, for a kernel to set. If it does, the next wait `explain`s.

    After another check it is that one's word, and costs no call.
    """
    checks = unread_checks.get()
    if not checks:
        words = namespace(like).zeros(SPARE_WORDS + 1, np.int64)
        check_at_next_wait(words, explain)
        return words[SPARE_WORDS:]
    earlier = checks[-1].explain

    def explain_both() -> None:
        earlier()
        explain()

    checks[-1].explain = explain_both
    return checks[-1].words[SPARE_WORDS:]


def spare_words(like: Array) -> Array:
    """`SPARE_WORDS` int64 zeros on the current device, for kernels to leave sizes in.

    After a check, the first such array costs no call to make, and none to join for `read_sizes`.
    """
    checks = unread_checks.get()
    if checks and checks[-1].spare is None and is_cuda(like):
        checks[-1].spare = checks[-1].words[:SPARE_WORDS]
        return checks[-1].spare
    return namespace(like).zeros(SPARE_WORDS, np.int64)


def read_sizes(*sizes: Array) -> list[int]:
    """The integers in `sizes`, which are scalars or flat arrays, end to end.

    On a GPU this is one wait, which also raises what the checks so far have found.
    """
    if not is_cuda(sizes[0]):
        return [int(number) for size in sizes for number in np.ravel(size)]
    unread = unread_checks.get() or []
    checks = unread[::-1]
    unread.clear()
    count = sum(size.size for size in sizes)
    in_place = bool(checks) and sizes[-1] is checks[0].spare
    parts = [*sizes[: len(sizes) - in_place], *(check.words for check in checks)]
    if len(parts) > 1:
        parts = [namespace(sizes[0]).concatenate([part.reshape(-1) for part in parts])]
    numbers = to_host(parts[0]).reshape(-1).tolist()
    stop = len(numbers)
    for check in reversed(checks):
        start = stop - len(check.words)
        if any(numbers[start + SPARE_WORDS : stop]):
            check.explain()
        stop = start
    return [int(number) for number in numbers[:count]]
