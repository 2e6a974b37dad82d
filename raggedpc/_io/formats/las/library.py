"""Calling laspy and lazrs safely."""

from __future__ import annotations

import multiprocessing
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any, BinaryIO

from raggedpc._basics.errors import require
from raggedpc._basics.settings import get_num_threads

_IMPORTING_PROCESS = os.getpid()


def laspy() -> ModuleType:
    return require("laspy", "io")


@contextmanager
def library_errors() -> Iterator[None]:
    """Report what the libraries raise on a damaged file, a Rust panic included, as ValueError."""
    kinds = (laspy().LaspyException, struct.error, ArithmeticError, LookupError, TypeError)
    try:
        yield
    except BaseException as error:
        if isinstance(error, kinds) or type(error).__name__ in ("LazrsError", "PanicException"):
            raise ValueError(f"the file is truncated, damaged or not LAS ({error!r})") from error
        raise


def use_threads() -> bool:
    """Whether lazrs may use its thread pool, which hangs after a fork and crowds out workers."""
    is_child = os.getpid() != _IMPORTING_PROCESS or multiprocessing.parent_process() is not None
    return not is_child and get_num_threads() > 1


def unpack_at(stream: BinaryIO, position: int, layout: struct.Struct) -> tuple[Any, ...]:
    if not 0 <= position <= stream.seek(0, os.SEEK_END) - layout.size:
        raise ValueError("the file is truncated, or its header points outside it")
    stream.seek(position)
    return layout.unpack(stream.read(layout.size))
