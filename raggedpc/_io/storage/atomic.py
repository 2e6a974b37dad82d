"""Writing a file so that it is either whole or absent."""

from __future__ import annotations

import io
import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, cast

from raggedpc._io.storage.locations import Location, PathLike, as_location, exists
from raggedpc._io.storage.url import Url


@contextmanager
def atomic_write(path: PathLike, *, overwrite: bool = False) -> Iterator[BinaryIO]:
    """A seekable stream whose bytes appear under `path` only if the block ends without an error.

    Until then they are in a hidden `.partial` file beside it, or for a URL in the temporary folder,
    which is all that a killed process leaves. Without `overwrite`, a file that exists, or appears
    meanwhile, raises FileExistsError.
    """
    target = as_location(path)
    require_writable(target, overwrite)
    with whole_file(target, overwrite=overwrite) as stream:
        yield stream


@contextmanager
def whole_file(
    target: Location, *, overwrite: bool, beside: Location | None = None
) -> Iterator[BinaryIO]:
    """As `atomic_write`, without its early checks. The `.partial` file may lie `beside` another."""
    if isinstance(target, Url) and target.bucket is not None:
        with _uploaded(target, target, overwrite) as stream:
            yield stream
        return
    partial = (beside or target).with_name(f".{uuid.uuid4().hex}.partial")
    with new_file(partial, target) as stream:
        yield stream
    publish(partial, target, overwrite=overwrite)


def require_writable(target: Location, overwrite: bool) -> None:
    """Raise now what would otherwise be raised once the work is done."""
    if isinstance(target, Url):
        target.require_write_access()
    elif not target.parent.is_dir():
        raise FileNotFoundError(f"{target}: the folder {target.parent} does not exist")
    if target.is_dir():
        raise IsADirectoryError(f"{target} is a folder; give the path of a file")
    if not overwrite:
        _refuse_existing(target)


@contextmanager
def new_file(
    location: Location, shown: Location | None = None, *, sync: bool = True
) -> Iterator[BinaryIO]:
    """A file with an unused name, which is stored when the block ends, or removed if that raises.

    A failure to write is an OSError that names `shown`, whatever a library has made of it.
    """
    shown = shown or location
    if isinstance(location, Url):
        with _uploaded(location, shown, overwrite=True) as stream:
            yield stream
        return
    with _errors_naming(shown):
        file = _WatchedFile(location, "x+")
    stream = cast(BinaryIO, io.BufferedRandom(file))
    try:
        try:
            yield stream
        except Exception:
            if file.failure is None:
                raise
        with _errors_naming(shown):
            if file.failure is not None:
                raise file.failure
            stream.flush()
            if sync:
                os.fsync(stream.fileno())
            stream.close()
    except BaseException:
        with suppress(OSError):
            stream.close()
        location.unlink(missing_ok=True)
        raise


def publish(partial: Location, target: Location, *, overwrite: bool) -> None:
    """Give a finished file its name in one step. `partial` is gone afterwards, even on an error."""
    try:
        if isinstance(partial, Url):
            if not overwrite:
                _refuse_existing(target)
            partial.replace(cast(Url, target))
        elif overwrite:
            os.replace(partial, cast(Path, target))
        else:
            _publish_new(partial, cast(Path, target))
    except BaseException:
        with suppress(OSError):
            partial.unlink(missing_ok=True)
        raise


class _WatchedFile(io.FileIO):
    """Remembers a failure to write, as lazrs reports a full disk without its cause."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            self.failure = error
            raise


@contextmanager
def _uploaded(url: Url, shown: Location, overwrite: bool) -> Iterator[BinaryIO]:
    """The bytes wait in a local file, since writers go back to finish their headers."""
    with tempfile.TemporaryDirectory(prefix="raggedpc-") as folder:
        local = Path(folder, f"upload{url.suffix}")
        try:
            with new_file(local, sync=False) as stream:
                yield stream
        except OSError as error:
            if error.filename != str(local):
                raise
            raise OSError(error.errno, f"{error.strerror} in {folder}", str(shown)) from None
        try:
            with _errors_naming(shown):
                url.upload(local, overwrite=overwrite)
        except FileExistsError:
            _refuse_existing(url)
            raise
        except BaseException:
            if url.bucket is None:
                with suppress(OSError):
                    url.unlink(missing_ok=True)
            raise


@contextmanager
def _errors_naming(location: Location) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(location)) from None


def _publish_new(partial: Path, target: Path) -> None:
    try:
        # Unlike a rename, a link fails if another writer got there first.
        os.link(partial, target)
    except OSError:
        _refuse_existing(target)
        os.replace(partial, target)  # The file system has no hard links.
    else:
        partial.unlink()


def _refuse_existing(target: Location) -> None:
    if exists(target):
        raise FileExistsError(f"{target} exists; pass overwrite=True to replace it")
