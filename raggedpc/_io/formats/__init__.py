"""One module per file format, on plain arrays.

A module has `read(source, max_points)`, which yields at least one `Scan` and may ignore the bound
if it cannot stream. It may also have `summarize(source)`, where a header makes that cheap,
`write(stream, path, scan)`, and a `Writer` that takes one cloud in chunks. Parquet alone holds
batches. Modules raise ValueError without the file's path: their caller adds it.
"""

from __future__ import annotations

import importlib
from pathlib import Path
from types import ModuleType

_MODULES = {
    ".asc": "delimited",
    ".bin": "sweep",
    ".csv": "delimited",
    ".las": "las",
    ".laz": "las",
    ".npy": "npy",
    ".obj": "obj",
    ".off": "off",
    ".parquet": "parquet",
    ".pcd": "pcd",
    ".ply": "ply",
    ".pts": "delimited",
    ".tsv": "delimited",
    ".txt": "delimited",
    ".xyz": "delimited",
}

READ_SUFFIXES = tuple(_MODULES)
WRITE_SUFFIXES = tuple(suffix for suffix in _MODULES if suffix not in (".obj", ".off"))
STREAM_SUFFIXES = (".las", ".laz", ".parquet")


def format_of(path: Path, suffixes: tuple[str, ...] = READ_SUFFIXES) -> ModuleType:
    """The module for a file's extension, which must be among `suffixes`."""
    suffix = path.suffix.lower()
    if suffix not in suffixes:
        raise ValueError(f"the extension must be one of {', '.join(suffixes)}, got {suffix!r}")
    return importlib.import_module(f"{__name__}.{_MODULES[suffix]}")


def holds_batches(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"
