"""A LAS file's header and variable-length records, checked against the size of the file.

laspy parses the fixed part. The records are read here, as laspy takes their sizes on trust,
fails on labels that are not UTF-8, and uses only the first Extra Bytes record.
"""

from __future__ import annotations

import io
import struct
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO, NamedTuple

from raggedpc._io import records
from raggedpc._io.formats.las.library import laspy, unpack_at

_START = struct.Struct("<4s90xHII")
# The date, the header's size, where the points start, and the number of records.
_LAYOUT, _LAYOUT_START = struct.Struct("<IHII"), 90
_RECORD = struct.Struct("<2x16sHH32s")
_EXTENDED_RECORD = struct.Struct("<2x16sHQ32s")
# Waveform samples and COPC's hierarchy may be much of a file.
_NOT_LOADED = (("LASF_Spec", 65535), ("copc", 1000))


class Record(NamedTuple):
    user_id: str
    record_id: int
    description: str
    data: bytes


@dataclass(frozen=True)
class Header:
    fixed: Any  # laspy's header, without records
    records: list[Record]

    def data_of(self, user_id: str, record_id: int) -> list[bytes]:
        return [record.data for record in self.records if record[:2] == (user_id, record_id)]


def read_header(stream: BinaryIO) -> Header:
    signature, header_size, points_start, num_records = unpack_at(stream, 0, _START)
    if signature != b"LASF":
        raise ValueError("a LAS or LAZ file starts with 'LASF'")
    size = stream.tell() + records.bytes_left(stream)
    records.check_fits(points_start, 1, size, "bytes of header")
    records.check_fits(num_records, _RECORD.size, points_start - header_size, "records")
    stream.seek(0)
    bare = bytearray(stream.read(header_size))
    _LAYOUT.pack_into(bare, _LAYOUT_START, 0, header_size, header_size, 0)
    fixed = laspy().LasHeader.read_from(io.BytesIO(bare))
    fixed.offset_to_point_data = points_start
    found = [
        *_read_records(stream, _RECORD, num_records, header_size, points_start),
        *_read_records(
            stream, _EXTENDED_RECORD, fixed.number_of_evlrs, fixed.start_of_first_evlr, size
        ),
    ]
    return Header(fixed, found)


def decode(label: bytes | str) -> str:
    """LAS allows only ASCII. Writers also use UTF-8 and Latin-1, and do not say which."""
    if isinstance(label, str):
        return label
    label = label.partition(b"\0")[0]
    try:
        return label.decode()
    except UnicodeDecodeError:
        return label.decode("latin-1")


def as_ascii(label: str) -> str:
    """Without accents and other letters, on which other programs fail."""
    return unicodedata.normalize("NFKD", label).encode("ascii", errors="ignore").decode()


def _read_records(
    stream: BinaryIO, layout: struct.Struct, count: int, position: int, end: int
) -> Iterator[Record]:
    for _ in range(count):
        room = end - position - layout.size
        # Some writers overstate the number of records or the last one's length. No point is lost.
        if layout is _RECORD and room < 0:
            return
        user_id, record_id, length, description = unpack_at(stream, position, layout)
        length = min(length, room) if layout is _RECORD else length
        position += layout.size + length
        records.check_fits(position, 1, end, "bytes up to the end of a record")
        if (decode(user_id), record_id) not in _NOT_LOADED:
            yield Record(decode(user_id), record_id, decode(description), stream.read(length))
