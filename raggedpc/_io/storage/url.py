"""A file or folder that fsspec reaches."""

from __future__ import annotations

import errno
import glob
import posixpath
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, Literal, NamedTuple, cast

from raggedpc._io.storage.address import Address
from raggedpc._io.storage.download import Download
from raggedpc._io.storage.store import Result, Store

# These have buckets and no folders, and show an upload only once it is complete.
_OBJECT_STORES = ("s3", "s3a", "gs", "gcs", "az", "abfs", "abfss", "oci", "oss", "cos", "tos")
_SAME_SCHEMES = {"s3a": "s3", "gcs": "gs", "abfs": "az"}
# What changes with a file's content, as the file systems call it, with the surest first.
_TAG_KEYS = (
    *("ETag", "etag", "CRC", "sha", "blob_id"),
    *("Last-Modified", "mtime", "modify", "modificationTime", "modified", "created"),
)


class Status(NamedTuple):
    is_folder: bool
    st_size: int | None  # A web server need not tell.
    tag: str | None


@dataclass(frozen=True)
class Url:
    """A URL with its storage options, used like a `pathlib.Path`. It prints without credentials.

    It is no `os.PathLike`, so nothing can take it for a local path.
    """

    address: Address
    store: Store = field(compare=False)

    def __str__(self) -> str:
        return str(self.address)

    def __repr__(self) -> str:
        return f"Url({str(self)!r})"

    def __truediv__(self, name: str) -> Url:
        return self._at(posixpath.join(self.address.path, name))

    @property
    def name(self) -> str:
        return posixpath.basename(self.address.path)

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def parent(self) -> Url:
        return self._at(posixpath.dirname(self.address.path))

    @property
    def bucket(self) -> Url | None:
        """None unless this is in an object store."""
        is_object = self.address.scheme in _OBJECT_STORES
        return self._at(self.address.path.partition("/")[0]) if is_object else None

    def with_name(self, name: str) -> Url:
        return self.parent / name

    def with_suffix(self, suffix: str) -> Url:
        return self.with_name(self.stem + suffix)

    def absolute(self) -> Url:
        return self

    def resolve(self) -> Url:
        """What tells this file from others, without the way to it. For comparing only."""
        scheme = _SAME_SCHEMES.get(self.address.scheme, self.address.scheme)
        return Url(replace(self.address, layers="", scheme=scheme, login="", query=""), self.store)

    def stat(self) -> Status:
        info = self._call(lambda files, path: files.info(path))
        # To fsspec every page is a file, even one that lists a folder.
        is_index = info.get("mimetype") == "text/html" and not self.suffix[1:2].isalpha()
        is_folder = info["type"] == "directory" or (self.address.is_web and is_index)
        tag = next((str(info[key]) for key in _TAG_KEYS if info.get(key)), None)
        return Status(is_folder, info.get("size"), tag)

    def is_file(self) -> bool:
        with suppress(FileNotFoundError):
            return not self.stat().is_folder
        return False

    def is_dir(self) -> bool:
        with suppress(FileNotFoundError):
            return self.stat().is_folder
        return False

    def children(self) -> dict[Url, bool]:
        """What is directly in this folder, and whether each is a folder."""

        def list_folder(files: Any, path: str) -> list[Mapping[str, Any]]:
            entries = files.ls(path, detail=True)
            return [each for each in entries if each["name"].strip("/") != path.strip("/")]

        kinds = {
            posixpath.basename(entry["name"].rstrip("/")): entry["type"] == "directory"
            for entry in self._call(list_folder)
        }
        return {
            self / name: is_folder
            for name, is_folder in kinds.items()
            if not (self.address.is_web and name.startswith(("?", "#")))  # Links that sort a page.
        }

    def open(self, mode: Literal["rb"]) -> BinaryIO:
        """A seekable stream, which fetches only about what is read."""
        options = {} if self.address.layers else {"cache_type": "none"}  # It reads ahead itself.
        file = self._call(lambda files, path: files.open(path, mode, **options))
        stream = Download(file, lambda action: self.store.call(lambda _: action(), self.address))
        return cast(BinaryIO, stream)

    def read_bytes(self) -> bytes:
        return bytes(self._call(lambda files, path: files.cat_file(path)))

    def read_range(self, start: int, stop: int) -> bytes:
        """These bytes, in one request."""
        if start == stop:
            return b""
        return bytes(self._call(lambda files, path: files.cat_file(path, start=start, end=stop)))

    def mkdir(self, *, parents: Literal[True], exist_ok: Literal[True]) -> None:
        self._refuse_read_only()
        if self.bucket is None:  # Or fsspec would create a bucket whose name is misspelt.
            self._call(lambda files, path: files.makedirs(path, exist_ok=True))

    def upload(self, source: Path, *, overwrite: bool) -> None:
        """Only an object store hides the file until it is whole, and can refuse to overwrite."""
        options = {} if overwrite else {"mode": "create"}
        self.parent.mkdir(parents=True, exist_ok=True)
        self._call(lambda files, path: files.put_file(str(source), path, **options))

    def replace(self, target: Url) -> None:
        """Give this file another name in its store."""
        from fsspec import AbstractFileSystem

        def move(files: Any, path: str) -> None:
            if self.bucket is None and type(files).mv is not AbstractFileSystem.mv:
                files.mv(self._inner_path(), path)
            else:  # The general `mv` would take the name for a pattern.
                files.cp_file(self._inner_path(), path)
                with suppress(Exception):  # The target is whole by now.
                    files.rm_file(self._inner_path())

        target._call(move)

    def unlink(self, *, missing_ok: Literal[True]) -> None:
        with suppress(FileNotFoundError):
            self._call(lambda files, path: files.rm_file(path))

    def remove_tree(self) -> None:
        self._call(lambda files, path: files.rm(glob.escape(path), recursive=True))

    def require_write_access(self) -> None:
        """Raise if no file can be made here."""
        self._refuse_read_only()
        if self.bucket is not None:
            with suppress(PermissionError):  # One may be let into only a part of a bucket.
                if not self.store.call(self.bucket._is_found, self.address):
                    raise FileNotFoundError(f"{self}: the bucket {self.bucket} does not exist")

    def _is_found(self, files: Any) -> bool:
        with suppress(FileNotFoundError):  # The `exists` of fsspec takes any failure for a no.
            files.info(self._inner_path())
            return True
        return False

    def _refuse_read_only(self) -> None:
        if self.address.is_web or self.address.archive:
            raise OSError(errno.EROFS, "Web addresses and archives are only read", str(self))

    def _at(self, path: str) -> Url:
        return Url(replace(self.address, path=path), self.store)

    def _inner_path(self) -> str:
        """The name within the file system, which may hold credentials."""
        from fsspec.core import strip_protocol

        return str(strip_protocol(self.address.link()))

    def _call(self, action: Callable[[Any, str], Result]) -> Result:
        return self.store.call(lambda files: action(files, self._inner_path()), self.address)
