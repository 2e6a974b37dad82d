"""Feather, which is Arrow's own file: a table with a row per point."""

from __future__ import annotations

from collections.abc import Iterator

from raggedpc._io.scan import Scan, Source
from raggedpc._io.storage import open_for_arrow
from raggedpc._io.tables import columns
from raggedpc._io.tables.rows import scan_of


def read(source: Source, max_points: int | None) -> Iterator[Scan]:
    pa = columns.arrow()
    with columns.arrow_errors("Feather of version 2"), open_for_arrow(source.path) as stream:
        try:
            table = pa.ipc.open_file(stream).read_all()
        except pa.ArrowMemoryError as error:
            raise ValueError(f"the file is damaged, or too large for memory ({error})") from error
        # Arrow trusts a file's offsets and lengths until it is asked to check them.
        table.validate(full=True)
        scan = scan_of(table, source.pick, source.path)
    yield scan
