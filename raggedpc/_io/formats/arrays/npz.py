"""NumPy's .npz: a zip archive of named arrays."""

from __future__ import annotations

import struct
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import BinaryIO, cast

from raggedpc._io.formats.arrays import named
from raggedpc._io.formats.arrays.stored_npy import StoredNpy
from raggedpc._io.scan import Scan, Source, Summary
from raggedpc._io.storage import size_of

_MOST_DEFLATION = 1032
# Of the record before a member's bytes: the lengths of its name and of its extra field.
_LOCAL_HEADER = struct.Struct("<26xHH")
_DAMAGE = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, RuntimeError)


def summarize(source: Source) -> Summary:
    with _arrays(source, in_part=False) as arrays:
        return named.summarize(arrays)


def read_clouds(source: Source, clouds: Sequence[int] | None) -> Iterator[Scan]:
    with _arrays(source, in_part=clouds is not None) as arrays:
        yield from named.read_clouds(arrays, source, clouds)


@contextmanager
def _arrays(source: Source, *, in_part: bool) -> Iterator[dict[str, StoredNpy]]:
    try:
        with source.path.open("rb") as stream, zipfile.ZipFile(stream) as archive:
            yield {
                entry.filename.removesuffix(".npy"): _member(stream, archive, entry, in_part)
                for entry in archive.infolist()
                if entry.filename.endswith(".npy")
            }
    except _DAMAGE as error:
        raise ValueError(f"the file is truncated, damaged or no .npz ({error})") from error


def _member(
    stream: BinaryIO, archive: zipfile.ZipFile, entry: zipfile.ZipInfo, in_part: bool
) -> StoredNpy:
    compressed = entry.compress_type == zipfile.ZIP_DEFLATED
    most = entry.compress_size * (_MOST_DEFLATION if compressed else 1)
    room = size_of(stream) - entry.compress_size
    is_known = compressed or entry.compress_type == zipfile.ZIP_STORED
    if not is_known or entry.file_size > most or not 0 <= entry.header_offset <= room:
        raise zipfile.BadZipFile(f"the entry of {entry.filename} is wrong")
    if compressed or not in_part:
        member = cast(BinaryIO, archive.open(entry))
        return StoredNpy(member, entry.file_size, compressed=compressed)
    # To seek in a member, zipfile reads all that comes before.
    stream.seek(entry.header_offset)
    stream.seek(sum(_LOCAL_HEADER.unpack(stream.read(_LOCAL_HEADER.size))), 1)
    return StoredNpy(stream, entry.file_size)
