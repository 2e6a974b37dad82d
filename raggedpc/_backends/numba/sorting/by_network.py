"""Sorting each lane of int32 vectors by itself, with Batcher's networks, which never branch.

Keys stand vector after vector in a flat array, and are taken a *block* of vectors at a time.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from numba.core import cgutils
from numba.extending import intrinsic

from raggedpc._backends.numba.runtime.compiling import helper
from raggedpc._backends.numba.simd import LANES, load, minimum, store
from raggedpc._basics.devices import Array

BLOCK = 8
"""Two blocks fill the registers."""
_Steps = Iterator[tuple[int, int]]


@helper
def keep_lowest(lowest: Array, kept: int, merged: int, block: tuple[Any, ...]) -> None:
    """Merge a block into `lowest`, which has had `merged` vectors so far.

    Its first `kept` + 1 vectors stay sorted, where `kept` is a multiple of `BLOCK`. They begin with
    a key above all others.
    """
    carried = _sorted(block)
    for at in range(0, min(merged, kept), BLOCK):
        both = _merged(_load_block(lowest, at) + carried)
        _store_block(lowest, at, both[:BLOCK])
        carried = both[BLOCK:]
    if merged < kept:
        _store_block(lowest, merged, carried)
    else:
        store(lowest, kept * LANES, minimum(carried[0], load(lowest, kept * LANES)))


def block_of(vector_at: Any) -> Any:
    """A helper that gives a block, from the helper `vector_at(source, number)`."""

    @helper
    def block(source: Any, at: int) -> tuple[Any, ...]:
        return (
            vector_at(source, at),
            vector_at(source, at + 1),
            vector_at(source, at + 2),
            vector_at(source, at + 3),
            vector_at(source, at + 4),
            vector_at(source, at + 5),
            vector_at(source, at + 6),
            vector_at(source, at + 7),
        )

    return block


@helper
def _vector_at(keys: Array, number: int) -> Any:
    return load(keys, number * LANES)


_load_block = block_of(_vector_at)


@helper
def _store_block(keys: Array, at: int, block: tuple[Any, ...]) -> None:
    for number in range(BLOCK):
        store(keys, (at + number) * LANES, block[number])


def _merging_steps(rows: Sequence[int]) -> _Steps:
    """The pairs of rows to put in order, so that two sorted halves become one."""
    if len(rows) == 2:
        yield rows[0], rows[1]
        return
    yield from _merging_steps(rows[::2])
    yield from _merging_steps(rows[1::2])
    yield from zip(rows[1:-1:2], rows[2::2], strict=True)


def _sorting_steps(rows: Sequence[int]) -> _Steps:
    if len(rows) > 1:
        yield from _sorting_steps(rows[: len(rows) // 2])
        yield from _sorting_steps(rows[len(rows) // 2 :])
        yield from _merging_steps(rows)


def _network(steps: Callable[[Sequence[int]], _Steps]) -> Any:
    @intrinsic
    def run(_: Any, vectors: Any) -> tuple[Any, Callable[..., Any]]:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            rows = cgutils.unpack_tuple(builder, args[0])
            for low, high in steps(range(len(rows))):
                a, b = rows[low], rows[high]
                rows[low] = builder.select(builder.icmp_signed("<", a, b), a, b)
                rows[high] = builder.select(builder.icmp_signed(">", a, b), a, b)
            return context.make_tuple(builder, vectors, rows)

        return vectors(vectors), generate

    return run


_sorted, _merged = _network(_sorting_steps), _network(_merging_steps)
