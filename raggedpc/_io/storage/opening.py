"""Ways to read a file, beside its `open("rb")` and `read_bytes()`."""

from __future__ import annotations

import io
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from raggedpc._basics.errors import require
from raggedpc._io.storage.atomic import new_file
from raggedpc._io.storage.download import Download
from raggedpc._io.storage.locations import Location

_COPY_BYTES = 1 << 23


def size_of(stream: BinaryIO) -> int:
    """The size of an open file."""
    if isinstance(stream, Download):
        return stream.size
    return os.fstat(stream.fileno()).st_size


@contextmanager
def open_range(location: Location, start: int, size: int) -> Iterator[io.BufferedIOBase]:
    """A stream from which these bytes can be read. For a URL that is one request."""
    if isinstance(location, Path):
        with location.open("rb") as stream:
            stream.seek(start)
            yield stream
    else:
        yield io.BytesIO(location.read_range(start, start + size))


@contextmanager
def local_copy(location: Location) -> Iterator[Path]:
    """The file itself if it is local, or else a copy that lasts as long as the block."""
    if isinstance(location, Path):
        yield location
        return
    with tempfile.TemporaryDirectory(prefix="raggedpc-", ignore_cleanup_errors=True) as folder:
        copy = Path(folder, f"copy{location.suffix}")
        with location.open("rb") as source, new_file(copy, sync=False) as stream:
            shutil.copyfileobj(source, stream, _COPY_BYTES)
        yield copy


@contextmanager
def open_for_arrow(location: Location) -> Iterator[Any]:
    """A `pyarrow.NativeFile`, which several threads may read at once."""
    arrow = require("pyarrow", "io")
    if isinstance(location, Path):
        with arrow.OSFile(str(location)) as file:
            yield file
    else:
        with location.open("rb") as stream, arrow.PythonFile(stream, "r") as file:
            yield file
