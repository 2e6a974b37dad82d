"""An open Parquet file."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from raggedpc._basics.settings import get_num_threads
from raggedpc._io.formats.parquet import schema
from raggedpc._io.recent import MOST_BYTES, Recent
from raggedpc._io.scan import Array
from raggedpc._io.storage import Location, open_for_arrow
from raggedpc._io.tables.columns import arrow, arrow_errors

# About how much larger a footer is in memory than in the file.
_FOOTER_GROWTH = 8


class File:
    """Several threads can decode its row groups at once."""

    def __init__(self, stream: Any, recent: Recent, *, is_local: bool) -> None:
        self.recent = recent
        self._new_reader = partial(
            schema.parquet().ParquetFile,
            stream,
            page_checksum_verification=True,
            pre_buffer=not is_local,
        )
        self.metadata = recent.get("footer", lambda: self._new_reader().metadata, _footer_size)
        self.reader = self._new_reader(metadata=self.metadata)

    def read_groups(self, groups: Array, columns: list[str]) -> Any:
        """One reader shares out only columns, and the points' column is most of the work."""
        shares = min(get_num_threads(), len(groups))

        def read_share(share: Array, reader: Any = None) -> Any:
            reader = reader or self._new_reader(metadata=self.metadata)  # It serves one thread.
            return reader.read_row_groups(share.tolist(), columns, use_threads=False)

        if shares > 1:
            first, *others = np.array_split(groups, shares)
            # No thread can start once the interpreter is exiting.
            with suppress(RuntimeError), ThreadPoolExecutor(len(others)) as pool:
                tables = pool.map(read_share, others)
                return arrow().concat_tables([read_share(first, self.reader), *tables])
        return read_share(groups, self.reader)


@contextmanager
def open_file(location: Location, *, keep: bool = False) -> Iterator[File]:
    """With `keep`, what is decoded for all clouds is kept for the next time."""
    with arrow_errors("Parquet"):
        recent = Recent(location if keep else None)
        with open_for_arrow(location) as stream:
            yield File(stream, recent, is_local=isinstance(location, Path))


def _footer_size(footer: Any) -> int:
    # However large, it is kept: each cloud would otherwise cost as much as the footer.
    return min(int(footer.serialized_size) * _FOOTER_GROWTH, MOST_BYTES // 4)
