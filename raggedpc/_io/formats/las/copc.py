"""COPC: a LAZ file whose chunks are the nodes of an octree, so that a window needs only some."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from raggedpc._io import records
from raggedpc._io.formats.las import laz
from raggedpc._io.formats.las.header import Header
from raggedpc._io.scan import Array
from raggedpc._io.window import Window

_INFO_RECORD = ("copc", 1)
# The cube's centre and half its side, a spacing, and where the first page of entries is.
_INFO = struct.Struct("<4d8xQQ")
# A node's level and cell, where its bytes are, and its number of points.
_ENTRY = struct.Struct("<4iQIi")
_PAGE = -1
_MOST_LEVELS = 64
_GROUP_BYTES = 1 << 24


class _Node(NamedTuple):
    offset: int
    size: int
    num_points: int


def is_copc(header: Header) -> bool:
    """Programs that know nothing of COPC keep its record when they write the points anew."""
    is_claimed = header.fixed.are_points_compressed and header.data_of(*_INFO_RECORD)
    return bool(is_claimed) and laz.has_free_chunks(header)


def read_records(
    stream: BinaryIO, header: Header, dtype: np.dtype[Any], window: Window, max_points: int | None
) -> Iterator[Array]:
    """The records of the nodes that touch the window, in the file's order."""
    nodes = sorted(_nodes(stream, header, window))
    if sum(node.num_points for node in nodes) > header.fixed.point_count:
        raise ValueError("the COPC hierarchy claims more points than the header")
    if not nodes:
        yield np.empty(0, dtype)
    for group in _groups(nodes):
        chunks = [(node.num_points, _bytes_of(stream, node)) for node in group]
        part, count = laz.joined_chunks(header, chunks), sum(count for count, _ in chunks)
        laz.check_chunks(part, header, count)
        yield from laz.decompress(part, header, dtype, count, max_points)


def _nodes(stream: BinaryIO, header: Header, window: Window) -> Iterator[_Node]:
    *centre, reach, offset, size = _INFO.unpack_from(header.data_of(*_INFO_RECORD)[0])
    if not (np.isfinite([*centre, reach]).all() and reach >= 0):
        raise ValueError(f"the COPC cube has the centre {centre} and half a side of {reach}")
    corner, pages = np.array(centre) - reach, [_Node(offset, size, _PAGE)]
    stream.seek(0)
    unclaimed = records.bytes_left(stream)
    while pages:
        page = pages.pop()
        unclaimed -= page.size
        for level, x, y, z, *place in _ENTRY.iter_unpack(_bytes_of(stream, page)):
            node = _Node(*place)
            if not 0 <= level < _MOST_LEVELS or node.num_points < _PAGE:
                raise ValueError("the COPC hierarchy is damaged")
            side = reach * 2.0 ** (1 - level)
            low = corner + side * np.array([x, y, z])
            # Writers sort points into nodes before they round them to the scale.
            if not window.touches(low, low + side, margin=header.fixed.scales):
                continue
            if node.num_points == _PAGE:
                pages.append(node)
            elif node.num_points:
                unclaimed -= node.size
                yield node
        if unclaimed < 0:
            raise ValueError("the COPC hierarchy has a loop, or claims more bytes than the file")


def _groups(nodes: list[_Node]) -> Iterator[list[_Node]]:
    start, size = 0, 0
    for stop, node in enumerate(nodes, 1):
        size += node.size
        if size >= _GROUP_BYTES or stop == len(nodes):
            yield nodes[start:stop]
            start, size = stop, 0


def _bytes_of(stream: BinaryIO, node: _Node) -> bytes:
    stream.seek(0)
    records.check_fits(node.size, 1, records.bytes_left(stream) - node.offset, "bytes of a node")
    stream.seek(node.offset)
    return stream.read(node.size)
