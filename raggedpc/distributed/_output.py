"""The one file that a tiled operation writes. Only the caller's process touches it."""

from __future__ import annotations

import itertools
from collections.abc import Iterable

from raggedpc._basics.validation import as_flag
from raggedpc._io import STREAM_SUFFIXES, WRITE_SUFFIXES, stream_writer, write
from raggedpc._io.bulk.jobs import require_writer
from raggedpc._io.scan import Array, Scan, join
from raggedpc._io.storage import (
    Location,
    PathLike,
    StorageOptions,
    Url,
    as_location,
    require_writable,
)
from raggedpc.distributed._rows import as_cloud


class Output:
    """A path that is checked now, before the work, and written at the end."""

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
        self.scratch = self.path.parent
        if scratch is not None:
            self.scratch = as_location(scratch, storage_options, name="scratch")
        if isinstance(self.scratch, Url):
            self.scratch.require_write_access()
        elif not self.scratch.is_dir():
            raise FileNotFoundError(f"scratch must be a folder that exists, got {str(scratch)!r}")

    def write(self, form: Scan, blocks: Iterable[Scan], bounds: Array | None) -> Location:
        """Write one cloud with the dtypes and metadata of `form`, even if there is no block."""
        if self.path.suffix.lower() in STREAM_SUFFIXES:
            with stream_writer(self.path, overwrite=self._overwrite, bounds=bounds) as append:
                for rows in itertools.chain([form], blocks):
                    append(as_cloud(rows, form))
        else:
            write(self.path, as_cloud(join([form, *blocks]), form), overwrite=self._overwrite)
        return self.path
