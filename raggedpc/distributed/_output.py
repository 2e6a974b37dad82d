"""Writing a cloud that comes in blocks."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import BinaryIO

from raggedpc._basics.validation import as_flag
from raggedpc._io import STREAM_SUFFIXES, WRITE_SUFFIXES
from raggedpc._io.bulk.jobs import require_writer, staged_name
from raggedpc._io.scan import Array, Scan, join
from raggedpc._io.storage import (
    Location,
    PathLike,
    StorageOptions,
    Url,
    as_location,
    atomic_write,
    new_file,
    require_writable,
)
from raggedpc._io.writing import chunks_to, write_to
from raggedpc.distributed._rows import as_cloud


class Output:
    """The one file of a run, checked before the work. Only the caller writes it, at the end."""

    def __init__(
        self,
        output: PathLike,
        overwrite: bool,
        scratch: PathLike | None,
        storage_options: StorageOptions,
    ) -> None:
        self.path = as_location(output, storage_options, name="output")
        self._overwrite = as_flag(overwrite, "overwrite")
        if self.path.suffix.lower() not in WRITE_SUFFIXES:
            raise ValueError(
                f"output must be a file that ends in one of {', '.join(WRITE_SUFFIXES)}, got "
                f"{str(self.path)!r}"
            )
        require_writable(self.path, self._overwrite)
        require_writer(self.path.suffix)
        self.scratch = as_scratch(self.path.parent if scratch is None else scratch, storage_options)

    def write(self, form: Scan, blocks: Iterable[Scan], bounds: Array | None) -> Location:
        """Write one cloud with the dtypes and metadata of `form`, even if there is no block."""
        with atomic_write(self.path, overwrite=self._overwrite) as stream:
            _write_rows(stream, self.path, form, blocks, bounds)
        return self.path


def as_scratch(scratch: PathLike, storage_options: StorageOptions) -> Location:
    folder = as_location(scratch, storage_options, name="scratch")
    if isinstance(folder, Url):
        folder.require_write_access()
    elif not folder.is_dir():
        raise FileNotFoundError(f"scratch must be a folder that exists, got {str(scratch)!r}")
    return folder


def stage_rows(
    form: Scan, blocks: Iterable[Scan], bounds: Array | None, output: Location, staging: Location
) -> Location:
    """As `Output.write`, but under a new name in `staging`."""
    staged = staged_name(staging)
    with new_file(staged, output) as stream:
        _write_rows(stream, output, form, blocks, bounds)
    return staged


def _write_rows(
    stream: BinaryIO, path: Location, form: Scan, blocks: Iterable[Scan], bounds: Array | None
) -> None:
    if path.suffix.lower() in STREAM_SUFFIXES:
        with chunks_to(stream, path, bounds) as append:
            for rows in itertools.chain([form], blocks):
                append(as_cloud(rows, form))
    else:
        write_to(stream, path, as_cloud(join([form, *blocks]), form))
