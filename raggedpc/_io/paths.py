"""Finding the files that paths, URLs, globs and folders name."""

from __future__ import annotations

import fnmatch
import functools
import glob
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeGuard, TypeVar, cast

from raggedpc._io.formats import FIRST_CHOICE_SUFFIXES, READ_SUFFIXES
from raggedpc._io.scan import warn
from raggedpc._io.storage import Location, PathLike, StorageOptions, Url, as_location

Paths = PathLike | Iterable[PathLike]
_File = TypeVar("_File", Path, Url)


def is_one_path(paths: Paths) -> TypeGuard[PathLike]:
    """Whether `paths` is no list. What is no path either is left for `as_location` to refuse."""
    return isinstance(paths, str | bytes | os.PathLike) or not isinstance(paths, Iterable)


def expand_paths(paths: Paths, storage_options: StorageOptions = None) -> list[Location]:
    """The files that `paths` names, in the order given.

    A glob (`**` descends) and a folder give their files sorted by name; a folder gives only
    those directly in it that have a known extension and are not hidden. A name that exists is
    never taken for a pattern.
    """
    files: list[Location] = []
    for path in [paths] if is_one_path(paths) else cast("Iterable[PathLike]", paths):
        location = as_location(path, storage_options)
        files += _expand_url(location) if isinstance(location, Url) else _expand_path(location)
    if not files:
        raise ValueError("paths is empty; give at least one file, glob or folder")
    return files


def file_or_files(paths: Paths, storage_options: StorageOptions) -> Location | list[Location]:
    """One file for its name. For a glob or a list, a list, whatever its length."""

    def named_by(path: PathLike) -> list[Location]:
        location = as_location(path, storage_options)
        return expand_paths(location) if glob.has_magic(str(location)) else [location]

    if is_one_path(paths):
        files = named_by(paths)
        return files[0] if files == [as_location(paths)] else files
    return [file for path in cast("Iterable[PathLike]", paths) for file in named_by(path)]


def _expand_path(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if path.is_dir():
        return sorted(_scans_among(path, filter(Path.is_file, path.iterdir())))
    files = sorted(filter(Path.is_file, map(Path, glob.glob(str(path), recursive=True))))
    if not files:
        raise FileNotFoundError(f"{path}: no file has this name or matches it as a pattern")
    return files


def _expand_url(url: Url) -> list[Url]:
    try:
        if not url.stat().is_folder:
            return [url]
    except FileNotFoundError:
        folder, parts = url, list[str]()
        while glob.has_magic(folder.address.path):
            folder, parts = folder.parent, [folder.name, *parts]
        files = set(_matches(folder, parts, functools.cache(_children))) if parts else set()
        if not files:
            raise
    else:
        children = url.children().items()
        files = set(_scans_among(url, (file for file, is_folder in children if not is_folder)))
    return sorted(files, key=lambda file: file.address.path.split("/"))


def _matches(
    folder: Url, parts: Sequence[str], children: Callable[[Url], dict[Url, bool]]
) -> Iterator[Url]:
    """As `glob.glob`. That of fsspec leaves out, in silence, a folder that it fails to list."""
    part, *rest = parts
    if rest and not glob.has_magic(part):
        yield from _matches(folder / part, rest, children)
        return
    if part == "**":
        yield from _matches(folder, rest or ["*"], children)
        part, rest = "*", list(parts)
    for child, is_folder in children(folder).items():
        is_hidden = child.name.startswith(".") and not part.startswith(".")
        if is_folder == bool(rest) and not is_hidden and fnmatch.fnmatchcase(child.name, part):
            yield from _matches(child, rest, children) if rest else [child]


def _children(folder: Url) -> dict[Url, bool]:
    with suppress(FileNotFoundError):
        return folder.children()
    return {}


def _scans_among(folder: _File, files: Iterable[_File]) -> list[_File]:
    known = [f for f in files if f.suffix.lower() in READ_SUFFIXES and not f.name.startswith(".")]
    if not known:
        raise FileNotFoundError(
            f"{folder}: the folder has no file that ends in {', '.join(READ_SUFFIXES)}"
        )
    others = sorted({file.suffix.lower() for file in known}.difference(FIRST_CHOICE_SUFFIXES))
    first_choices = [file for file in known if file.suffix.lower() not in others]
    if first_choices and others:
        warn(
            f"{folder}: left out the files that end in {', '.join(others)}, as the folder has "
            f"other scans; a pattern such as *{others[0]} reads them"
        )
    return first_choices or known
