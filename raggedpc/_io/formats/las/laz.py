"""Compressed point records, through lazrs, which takes a file's counts and offsets on trust."""

from __future__ import annotations

import io
import os
import struct
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np

from raggedpc._basics.errors import require
from raggedpc._io import records
from raggedpc._io.formats.las.header import Header
from raggedpc._io.formats.las.library import unpack_at, use_threads
from raggedpc._io.scan import Array, runs

RECORD = ("laszip encoded", 22204)

_CHUNK_TABLE = struct.Struct("<II")
_OFFSET = struct.Struct("<q")
# The compression record ends with the type, size and version of each part of a point.
_ITEM = struct.Struct("<HHH")
# How many layers the standard fields of each newer point format compress into.
_LAYERS = {6: 9, 7: 10, 8: 11, 9: 10, 10: 12}
# The parallel decompressor reserves a whole chunk at once. Writers use 50,000 points.
_MOST_PARALLEL_CHUNK_POINTS = 1 << 20
# Real data compresses to more than this. A file that claims less is believed a step at a time.
_LEAST_BYTES_PER_POINT = 0.5
_LEAST_STEP_POINTS = 1 << 18


def has_free_chunks(header: Header) -> bool:
    """Whether each chunk has its own number of points, as COPC's nodes do."""
    return bool(_layout(header).uses_variable_size_chunks())


def check_chunks(stream: BinaryIO, header: Header, count: int) -> None:
    """Check the table of the chunks that start here, which bounds the points that they hold."""
    start, size, layout = stream.tell(), stream.seek(0, os.SEEK_END), _layout(header)
    point_format = header.fixed.point_format
    if layout.item_size() != point_format.size:
        raise ValueError("the compressed points have another size than the header says")
    (table_start,) = unpack_at(stream, start, _OFFSET)
    if table_start <= start:  # A writer that could not seek puts the offset last.
        (table_start,) = unpack_at(stream, size - _OFFSET.size, _OFFSET)
    _, num_chunks = unpack_at(stream, table_start, _CHUNK_TABLE)
    # Each chunk but an empty last one opens with one point as it is.
    records.check_fits(num_chunks - 1, layout.item_size(), table_start - start, "chunks")
    stream.seek(start)
    chunks = _lazrs().read_chunk_table(stream, layout)
    records.check_fits(sum(length for _, length in chunks), 1, size - start, "compressed bytes")
    if point_format.id in _LAYERS:
        _check_layers(stream, start, point_format, [length for _, length in chunks])
    room = sum(points for points, _ in chunks)
    filled = [points for points, length in chunks if points and length > layout.item_size()]
    least = sum(filled[:-1]) + bool(filled)  # Only the last chunk may be partly full.
    if not least <= count <= room:
        raise ValueError(
            f"the header claims {count:,} points, but the compressed chunks hold "
            f"from {least:,} to {room:,}"
        )
    stream.seek(start)


def decompress(
    stream: BinaryIO, header: Header, dtype: np.dtype[Any], count: int, max_points: int | None
) -> Iterator[Array]:
    """The records of the checked chunks that start here."""
    start, size = stream.tell(), stream.seek(0, os.SEEK_END)
    stream.seek(start)
    credible = max(int((size - start) / _LEAST_BYTES_PER_POINT), _LEAST_STEP_POINTS)
    layout = _layout(header)
    is_parallel = use_threads() and layout.chunk_size() <= _MOST_PARALLEL_CHUNK_POINTS
    kind = _lazrs().ParLasZipDecompressor if is_parallel else _lazrs().LasZipDecompressor
    decompressor = kind(stream, header.data_of(*RECORD)[0])
    for run in runs(count, min(max_points or count, credible)):
        data = np.empty((run.stop - run.start) * dtype.itemsize, np.uint8)
        decompressor.decompress_many(data)
        yield data.view(dtype)


def joined_chunks(header: Header, chunks: Sequence[tuple[int, bytes]]) -> BinaryIO:
    """Free chunks, each with its number of points, laid out as if they were all of a file's."""
    stream = io.BytesIO()
    stream.write(_OFFSET.pack(_OFFSET.size + sum(len(data) for _, data in chunks)))
    stream.writelines(data for _, data in chunks)
    table = [(count, len(data)) for count, data in chunks]
    _lazrs().write_chunk_table(stream, table, _layout(header))
    stream.seek(0)
    return stream


def mend_wave_packet_version(stream: BinaryIO, written: Any) -> None:
    """lazrs calls the wave packets of formats 4 and 5 version 2. LASzip knows them as version 1."""
    if written.point_format.id in (4, 5):
        items_after = bool(written.point_format.num_extra_bytes)
        position = written.offset_to_point_data - _ITEM.size * (1 + items_after)
        kind, size, _ = unpack_at(stream, position, _ITEM)
        stream.seek(position)
        stream.write(_ITEM.pack(kind, size, 1))


def _lazrs() -> Any:
    return require("lazrs", "io")


def _layout(header: Header) -> Any:
    return _lazrs().LazVlr(header.data_of(*RECORD)[0])


def _check_layers(stream: BinaryIO, start: int, point_format: Any, lengths: list[int]) -> None:
    """After its first point and a count, a chunk lists its layers' sizes, which lazrs allocates."""
    sizes = struct.Struct(f"<4x{_LAYERS[point_format.id] + point_format.num_extra_bytes}I")
    position = start + _OFFSET.size
    for length in lengths:
        if length > point_format.size:
            claimed = sum(unpack_at(stream, position + point_format.size, sizes))
            records.check_fits(claimed, 1, length, "bytes in a compressed chunk")
        position += length
