"""Finding files to read, and writing one so that it is either whole or absent."""

from __future__ import annotations

import glob
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeGuard, cast

from raggedpc._io.formats import READ_SUFFIXES

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]


def as_path(path: PathLike) -> Path:
    """One path, with `~` expanded."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be a str or a Path, got {type(path).__name__}")
    return Path(os.path.expanduser(path))


def is_one_path(paths: Paths) -> TypeGuard[PathLike]:
    """Whether `paths` is no list. What is no path either is left for `as_path` to refuse."""
    return isinstance(paths, str | bytes | os.PathLike) or not isinstance(paths, Iterable)


def expand_paths(paths: Paths) -> list[Path]:
    """The files that `paths` names, in the order given.

    A glob (`**` descends) and a folder give their files sorted by name; a folder gives only
    those directly in it that have a known extension and are not hidden. A name that exists is
    never taken for a pattern.
    """
    if is_one_path(paths):
        return _expand(as_path(paths))
    files = [file for path in cast("Iterable[PathLike]", paths) for file in _expand(as_path(path))]
    if not files:
        raise ValueError("paths is empty; give at least one file, glob or folder")
    return files


def _expand(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if path.is_dir():
        files = [
            file
            for file in path.iterdir()
            if file.suffix.lower() in READ_SUFFIXES and not file.name.startswith(".")
        ]
        problem = f"the folder has no file that ends in {', '.join(READ_SUFFIXES)}"
    else:
        files = [Path(match) for match in glob.glob(str(path), recursive=True)]
        problem = "no file has this name or matches it as a pattern"
    files = sorted(file for file in files if file.is_file())
    if not files:
        raise FileNotFoundError(f"{path}: {problem}")
    return files


@contextmanager
def atomic_write(path: PathLike, *, overwrite: bool = False) -> Iterator[BinaryIO]:
    """A binary stream whose bytes appear under `path` only if the block ends without an error.

    Until then they are in a hidden `.partial` file beside it, which is all that a killed process
    leaves. Without `overwrite`, a file that exists, or appears meanwhile, raises FileExistsError.
    """
    target = as_path(path)
    require_writable(target, overwrite)
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    with synced_new_file(partial) as stream:
        yield stream
    publish(partial, target, overwrite=overwrite)


def require_writable(target: Path, overwrite: bool) -> None:
    """Raise now what would otherwise be raised once the work is done."""
    if target.is_dir():
        raise IsADirectoryError(f"{target} is a folder; give the path of a file")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"{target}: the folder {target.parent} does not exist")
    if not overwrite:
        _refuse_existing(target)


@contextmanager
def synced_new_file(path: Path) -> Iterator[BinaryIO]:
    """A file that is on the disk when the block ends, or removed if that raises."""
    try:
        with open(path, "x+b") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
    except BaseException:
        path.unlink(missing_ok=True)
        raise


def publish(partial: Path, target: Path, *, overwrite: bool) -> None:
    """Give a finished file its name in one step. `partial` is gone afterwards, even on an error."""
    try:
        if overwrite:
            os.replace(partial, target)
        else:
            _publish_new(partial, target)
    finally:
        partial.unlink(missing_ok=True)


def _publish_new(partial: Path, target: Path) -> None:
    try:
        # Unlike a rename, a link fails if another writer got there first.
        os.link(partial, target)
    except OSError:
        _refuse_existing(target)
        os.replace(partial, target)  # The file system has no hard links.


def _refuse_existing(target: Path) -> None:
    if os.path.lexists(target):
        raise FileExistsError(f"{target} exists; pass overwrite=True to replace it")
