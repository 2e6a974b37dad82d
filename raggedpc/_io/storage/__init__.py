"""The one place that opens files, on this machine or through fsspec.

A `Location` is a `pathlib.Path` or a `Url`. Both have `name`, `suffix`, `parent`, `/`,
`with_name`, `with_suffix`, `is_file`, `stat().st_size`, `read_bytes` and `open("rb")`, and both
are safe to print. Only a `Path` has a name that `os` or another library can open: `local_copy`
gives one for either.
"""

from raggedpc._io.storage.atomic import (
    atomic_write,
    new_file,
    publish,
    require_writable,
    whole_file,
)
from raggedpc._io.storage.locations import (
    Location,
    PathLike,
    StorageOptions,
    as_location,
    common_folder,
    exists,
    name_below,
    remove_tree,
)
from raggedpc._io.storage.opening import local_copy, open_for_arrow, open_range, size_of
from raggedpc._io.storage.overlapping import map_overlapped
from raggedpc._io.storage.url import Url

__all__ = [
    "Location",
    "PathLike",
    "StorageOptions",
    "Url",
    "as_location",
    "atomic_write",
    "common_folder",
    "exists",
    "local_copy",
    "map_overlapped",
    "name_below",
    "new_file",
    "open_for_arrow",
    "open_range",
    "publish",
    "remove_tree",
    "require_writable",
    "size_of",
    "whole_file",
]
