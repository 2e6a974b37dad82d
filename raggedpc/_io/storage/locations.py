"""Where a file is: at a local path, or at a URL."""

from __future__ import annotations

import os
import posixpath
import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from raggedpc._io.storage.address import Address, parse
from raggedpc._io.storage.store import Store
from raggedpc._io.storage.url import Url

Location = Path | Url
PathLike = str | os.PathLike[str] | Url
StorageOptions = Mapping[str, Any] | None

# What pathlib makes of "s3://bucket".
_COLLAPSED_URL = re.compile(r"(?:\w+::)*([a-z][\w+.-]+):(?=[/\\])", re.I | re.A)


def as_location(
    path: PathLike, storage_options: StorageOptions = None, *, name: str = "path"
) -> Location:
    """A path with `~` expanded, or a URL with these options. A `Url` keeps its own."""
    if not isinstance(storage_options, Mapping | None):
        raise TypeError(
            "storage_options must be a dict, such as {'anon': True}, got "
            f"{type(storage_options).__name__}"
        )
    if isinstance(path, Url):
        return path
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"{name} must be a str or a Path, got {type(path).__name__}")
    text = os.fsdecode(path)
    if address := parse(text):
        return _as_url(address, storage_options or {})
    collapsed = _COLLAPSED_URL.match(text)
    if collapsed and not os.path.isdir(collapsed[0]) and _is_protocol(collapsed[1].lower()):
        raise ValueError(
            f"{name} starts with {collapsed[0]}/ where a URL has two slashes; give a URL as a str, "
            "since a Path drops one of them"
        )
    return Path(os.path.expanduser(text))


def _as_url(address: Address, options: Mapping[str, Any]) -> Location:
    if unknown := sorted(name for name in address.protocols() if not _is_protocol(name)):
        raise ValueError(
            f"{address}: fsspec knows no protocol {unknown[0]!r}; use one such as s3, gs, az, "
            "https or sftp"
        )
    if address.scheme in ("file", "local") and not address.layers:
        return Path(os.path.expanduser(address.chain().partition("://")[2]))
    return Url(address, Store(address, options))


def _is_protocol(name: str) -> bool:
    import fsspec

    return name in fsspec.registry or name in fsspec.available_protocols()


def exists(location: Location) -> bool:
    """Whether anything has this name, even a broken link."""
    if isinstance(location, Path):
        return os.path.lexists(location)
    with suppress(FileNotFoundError):
        location.stat()
        return True
    return False


def remove_tree(folder: Location) -> bool:
    """Remove what can be removed of a folder, and tell whether it is gone."""
    if isinstance(folder, Path):
        shutil.rmtree(folder, ignore_errors=True)
        return not os.path.lexists(folder)
    try:
        folder.remove_tree()
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return True


def name_below(location: Location, folder: Location) -> PurePosixPath | None:
    """The way down from `folder`, by names alone. None if there is none."""
    own, above = _parts(location), _parts(folder)
    is_below = len(own) > len(above) and own[: len(above)] == above
    return PurePosixPath(*own[len(above) :]) if is_below else None


def common_folder(locations: Sequence[Location]) -> Location | None:
    """The nearest folder above them all. None if they are in different stores."""
    folder = locations[0].parent
    for location in locations:
        while name_below(location, folder) is None:
            if folder == folder.parent:
                return None
            folder = folder.parent
    return None if isinstance(folder, Url) and not folder.address.path else folder


def _parts(location: Location) -> tuple[str, ...]:
    if isinstance(location, Path):
        return Path(os.path.abspath(location)).parts
    plain = location.resolve()
    # Without `..`, which a key may hold, and which would lead out of a local output folder.
    names = PurePosixPath(posixpath.normpath(f"/{plain.address.path.lstrip('/')}")).parts
    return (str(replace(plain.address, path="")), *names)
