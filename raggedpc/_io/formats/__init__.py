"""One module per file format, on plain arrays.

A module has `read(source, max_points)`, which yields at least one `Scan` and may ignore the bound
if it cannot stream. It may also have `summarize(source)`, where a header makes that cheap,
`write(stream, path, scan)`, and a `Writer` that takes one cloud in chunks.

A format that holds several clouds has `summarize`, and `read_clouds(source, clouds)`, which yields
a whole `Scan` for each of those ascending numbers, or for every cloud if they are None. It needs
`read` only to stream. Modules raise ValueError without the file's path: their caller adds it.
"""

from __future__ import annotations

import importlib
from types import ModuleType

from raggedpc._io.storage import Location

_MODULES = {
    ".asc": "delimited",
    ".bin": "sweep",
    ".csv": "delimited",
    ".las": "las",
    ".laz": "las",
    ".npy": "arrays.npy",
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
# Such files often lie beside scans, with poses or labels, so a folder gives them only if it has
# none of the above.
_SECOND_CHOICES = {
    ".arrow": "feather",
    ".e57": "scanners.e57",
    ".feather": "feather",
    ".h5": "arrays.hdf5",
    ".hdf5": "arrays.hdf5",
    ".label": "semantic_kitti",
    ".npz": "arrays.npz",
    ".ptx": "scanners.ptx",
}

FIRST_CHOICE_SUFFIXES = tuple(_MODULES)
WRITE_SUFFIXES = tuple(suffix for suffix in _MODULES if suffix not in (".obj", ".off"))
_MODULES |= _SECOND_CHOICES
READ_SUFFIXES = tuple(sorted(_MODULES))
STREAM_SUFFIXES = (".las", ".laz", ".parquet")
_BATCH_SUFFIXES = (".e57", ".h5", ".hdf5", ".npy", ".npz", ".parquet", ".ptx")


def format_of(path: Location, suffixes: tuple[str, ...] = READ_SUFFIXES) -> ModuleType:
    """The module for a file's extension, which must be among `suffixes`."""
    suffix = path.suffix.lower()
    if suffix not in suffixes:
        raise ValueError(f"the extension must be one of {', '.join(suffixes)}, got {suffix!r}")
    return importlib.import_module(f"{__name__}.{_MODULES[suffix]}")


def holds_batches(path: Location) -> bool:
    """Whether such a file may have any number of clouds."""
    return path.suffix.lower() in _BATCH_SUFFIXES


def stores_batches(path: Location) -> bool:
    """Whether this is our own format, the one to which we write whole batches."""
    return path.suffix.lower() == ".parquet"
