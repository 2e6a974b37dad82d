"""Calling laspy and lazrs safely: both take a file's counts and offsets on trust."""

from __future__ import annotations

import multiprocessing
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any, BinaryIO

from raggedpc._basics.errors import require
from raggedpc._basics.settings import get_num_threads
from raggedpc._io import records
from raggedpc._io.storage import size_of

_HEADER_START = struct.Struct("<4s21xB68xHII")
_EXTENDED_RECORD = struct.Struct("<20xQ32x")
_RECORD_HEADER_BYTES = 54
_CHUNK_TABLE = struct.Struct("<II")
# How many layers the standard fields of each newer point format compress into.
_LAYERS = {6: 9, 7: 10, 8: 11, 9: 10, 10: 12}
_OFFSET = struct.Struct("<q")
# The parallel decompressor reserves a whole chunk at once. Writers use 50,000 points.
_MOST_PARALLEL_CHUNK_POINTS = 1 << 20
_IMPORTING_PROCESS = os.getpid()


def laspy() -> ModuleType:
    return require("laspy", "io")


@contextmanager
def library_errors() -> Iterator[None]:
    """Report what the libraries raise on a damaged file, a Rust panic included, as ValueError."""
    kinds = (laspy().LaspyException, struct.error, ArithmeticError, LookupError, TypeError)
    try:
        yield
    except BaseException as error:
        if isinstance(error, kinds) or type(error).__name__ in ("LazrsError", "PanicException"):
            raise ValueError(f"the file is truncated, damaged or not LAS ({error!r})") from error
        raise


def use_threads() -> bool:
    """Whether lazrs may use its thread pool, which hangs after a fork and crowds out workers."""
    is_child = os.getpid() != _IMPORTING_PROCESS or multiprocessing.parent_process() is not None
    return not is_child and get_num_threads() > 1


def read_header(stream: BinaryIO) -> Any:
    """laspy's header, with its counts checked against the size of the file."""
    size = records.bytes_left(stream)
    signature, minor, header_size, points_start, num_records = _unpack(stream, 0, _HEADER_START)
    if signature != b"LASF":
        raise ValueError("a LAS or LAZ file starts with 'LASF'")
    records.check_fits(points_start, 1, size, "bytes of header")
    records.check_fits(num_records, _RECORD_HEADER_BYTES, points_start - header_size, "records")
    stream.seek(0)
    header = laspy().LasHeader.read_from(stream)
    if minor >= 4:
        position = header.start_of_first_evlr
        for _ in range(header.number_of_evlrs):
            position += _EXTENDED_RECORD.size + _unpack(stream, position, _EXTENDED_RECORD)[0]
            records.check_fits(position, 1, size, "bytes up to the end of an extended record")
        header.read_evlrs(stream)
    if not header.are_points_compressed:
        end = header.start_of_first_evlr if header.number_of_evlrs else size
        records.check_fits(header.point_count, header.point_format.size, end - points_start)
        stream.seek(points_start)
        waveforms = header.start_of_waveform_data_packet_record or end
        records.check_no_more(
            stream, header.point_count, header.point_format.size, min(end, waveforms)
        )
    elif header.point_count or size > points_start + _OFFSET.size:
        _check_chunks(stream, header, size)
    stream.seek(points_start)
    return header


def decompressor(stream: BinaryIO, header: Any) -> Any:
    lazrs, description = require("lazrs", "io"), _compression_record(header)
    is_modest = lazrs.LazVlr(description).chunk_size() <= _MOST_PARALLEL_CHUNK_POINTS
    parallel = use_threads() and is_modest
    return (lazrs.ParLasZipDecompressor if parallel else lazrs.LasZipDecompressor)(
        stream, description
    )


def _compression_record(header: Any) -> bytes:
    return bytes(header.vlrs.get("LasZipVlr")[0].record_data)


def _check_chunks(stream: BinaryIO, header: Any, size: int) -> None:
    """Check a LAZ file's table of chunks, which bounds the points that it can hold."""
    lazrs = require("lazrs", "io")
    layout = lazrs.LazVlr(_compression_record(header))
    if layout.item_size() != header.point_format.size:
        raise ValueError("the compressed points have another size than the header says")
    start = header.offset_to_point_data
    (table_start,) = _unpack(stream, start, _OFFSET)
    if table_start <= start:  # A writer that could not seek puts the offset last.
        (table_start,) = _unpack(stream, size - _OFFSET.size, _OFFSET)
    _, num_chunks = _unpack(stream, table_start, _CHUNK_TABLE)
    # Each chunk but an empty last one opens with one point as it is.
    records.check_fits(num_chunks - 1, layout.item_size(), table_start - start, "chunks")
    stream.seek(start)
    chunks = lazrs.read_chunk_table(stream, layout)
    records.check_fits(sum(length for _, length in chunks), 1, size - start, "compressed bytes")
    if header.point_format.id in _LAYERS:
        _check_layers(stream, header, [length for _, length in chunks])
    room = sum(points for points, _ in chunks)
    filled = [points for points, length in chunks if points and length > layout.item_size()]
    least = sum(filled[:-1]) + bool(filled)  # Only the last chunk may be partly full.
    if not least <= header.point_count <= room:
        raise ValueError(
            f"the header claims {header.point_count:,} points, but the compressed chunks hold "
            f"from {least:,} to {room:,}"
        )


def _check_layers(stream: BinaryIO, header: Any, chunk_lengths: list[int]) -> None:
    """After its first point and a count, a chunk lists its layers' sizes, which lazrs allocates."""
    point_format = header.point_format
    sizes = struct.Struct(f"<4x{_LAYERS[point_format.id] + point_format.num_extra_bytes}I")
    position = header.offset_to_point_data + _OFFSET.size
    for length in chunk_lengths:
        if length > point_format.size:
            claimed = sum(_unpack(stream, position + point_format.size, sizes))
            records.check_fits(claimed, 1, length, "bytes in a compressed chunk")
        position += length


def _unpack(stream: BinaryIO, position: int, layout: struct.Struct) -> tuple[Any, ...]:
    if not 0 <= position <= size_of(stream) - layout.size:
        raise ValueError("the file is truncated, or its header points outside it")
    stream.seek(position)
    return layout.unpack(stream.read(layout.size))
