"""Leica's PTX: for each scan, ten lines of header and then a line for each cell of its grid."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import BinaryIO, NamedTuple

import numpy as np

from raggedpc._basics.errors import require
from raggedpc._io import fields, records, text
from raggedpc._io.formats.scanners.poses import posed
from raggedpc._io.rows import Rows
from raggedpc._io.scan import Array, Scan, Source, Summary, join
from raggedpc._io.storage import size_of
from raggedpc._ops.viewpoints import moved_viewpoints

_POSE_LINES = 8
_LEAST_CELL_BYTES = len("0 0 0")
_PIECE_BYTES = 1 << 20
_NAMES = {
    3: ("x", "y", "z"),
    4: ("x", "y", "z", "intensity"),
    6: ("x", "y", "z", "red", "green", "blue"),
    7: ("x", "y", "z", "intensity", "red", "green", "blue"),
    10: ("x", "y", "z", "intensity", "red", "green", "blue", "nx", "ny", "nz"),
}
_AT_ORIGIN = {"viewpoint": [0, 0, 0, 1, 0, 0, 0]}


class _Section(NamedTuple):
    """Lines that are neither blank nor comments, with their numbers."""

    lines: Sequence[str]
    numbers: Sequence[int]

    def cut(self, start: int, stop: int | None = None) -> _Section:
        return _Section(self.lines[start:stop], self.numbers[start:stop])

    def select(self, mask: Sequence[bool]) -> _Section:
        lines = list(itertools.compress(self.lines, mask))
        return _Section(lines, list(itertools.compress(self.numbers, mask)))

    def rows(self, width: int) -> Rows:
        joined = "\n".join(self.lines)
        return Rows(joined, self.numbers, width, decimal_comma="," in joined and "." not in joined)

    def matrix(self, width: int) -> Array:
        return np.column_stack(list(self.rows(width).numbers(range(width)).values()))


class _Cursor:
    """Hands out a file's lines a few at a time, as a PTX file may take gigabytes."""

    def __init__(self, stream: BinaryIO) -> None:
        self._pieces = _pieces(stream)
        self._waiting = _Section([], [])

    def at_end(self) -> bool:
        if not self._waiting.lines:
            self._waiting = next(self._pieces, self._waiting)
        return not self._waiting.lines

    def take(self, count: int) -> Iterator[_Section]:
        left = count
        while left:
            if self.at_end():
                raise ValueError(
                    f"a scan needs {count:,} more lines, but {count - left:,} follow; the file is "
                    "truncated or its header is wrong"
                )
            taken, self._waiting = self._waiting.cut(0, left), self._waiting.cut(left)
            left -= len(taken.lines)
            yield taken

    def header(self) -> tuple[int, _Section]:
        """The number of the next scan's cells, and the lines of its pose."""
        count = 1
        for part in self.take(2):
            for line, number in zip(*part, strict=True):
                what = f"line {number}, the number of a scan's columns or rows,"
                count *= text.parse_count(" ".join(text.split(line, None)), what)
        pairs = [pair for part in self.take(_POSE_LINES) for pair in zip(*part, strict=True)]
        return count, _Section(*zip(*pairs, strict=True))


def summarize(source: Source) -> Summary:
    return Summary(tuple(count for count, _, _ in _scans(source)))


def read_clouds(source: Source, clouds: Sequence[int] | None) -> Iterator[Scan]:
    for cloud, (count, pose, body) in enumerate(_scans(source)):
        if clouds is None or cloud in clouds:
            yield _registered(_parse(body, count, source), pose)
        if clouds is not None and cloud >= max(clouds, default=0):
            return


def _pieces(stream: BinaryIO) -> Iterator[_Section]:
    blocks = iter(lambda: stream.read(_PIECE_BYTES), b"")
    decoded = require("webencodings", "io").iter_decode(blocks, "utf-8")[0]
    rest, before = "", 0
    for piece in itertools.chain(decoded, [None]):
        lines = (rest + (piece or "")).removesuffix("\x1a").splitlines(keepends=True)
        rest = lines.pop() if piece is not None and lines else ""
        if len(rest) > _PIECE_BYTES:
            raise ValueError(f"line {before + len(lines) + 1} is too long for a PTX file")
        lines = [line.rstrip() for line in lines]
        is_plain = all(lines) and not text.may_have_comments("\n".join(lines))
        kept = range(1, len(lines) + 1) if is_plain else text.content_line_numbers(lines)
        if kept:
            yield _Section([lines[at - 1] for at in kept], [before + at for at in kept])
        before += len(lines)


def _scans(source: Source) -> Iterator[tuple[int, _Section, Iterator[_Section]]]:
    """Each scan's count, pose and cells. Cells that are not asked for are passed over."""
    with source.path.open("rb") as stream:
        cursor = _Cursor(stream)
        if cursor.at_end():
            raise ValueError("the file has no scan")
        while not cursor.at_end():
            count, pose = cursor.header()
            records.check_fits(count, _LEAST_CELL_BYTES, size_of(stream))
            body = cursor.take(count)
            yield count, pose, body
            collections.deque(body, maxlen=0)


def _parse(body: Iterator[_Section], count: int, source: Source) -> Scan:
    """The cells with a return in their order. The others are rows of NaN."""
    parts: list[Scan] = []
    names: Sequence[str] = ()
    for part in body:
        # Some writers give a cell without a return no colour.
        filled = [not _is_empty_cell(line) for line in part.lines]
        if any(filled):
            part = part.select(filled)
            width = len(names) or len(text.split(part.lines[0], None))
            names = _NAMES.get(width) or fields.unnamed_columns(width, source)
            parts.append(part.rows(width).scan(fields.picked_layout(names, source)))
    model = parts[0] if parts else Scan(np.empty((0, 3)), {})
    missing = count - sum(map(len, parts))
    blanks = {n: np.zeros((missing, *v.shape[1:]), v.dtype) for n, v in model.attributes.items()}
    scan = join([*parts, Scan(np.zeros((missing, 3)), blanks)])
    scan.points[~scan.points.any(axis=1)] = np.nan
    return scan if parts else scan[:0]


def _registered(scan: Scan, pose: _Section) -> Scan:
    scanner, matrix = pose.cut(0, 4).matrix(3), pose.cut(4).matrix(4)
    if matrix[:, 3].tolist() != [0, 0, 0, 1]:
        raise ValueError(
            f"the matrix at line {pose.numbers[4]} must have its translation in the last line, "
            f"and lines that end in 0, 0, 0 and 1, got {matrix[:, 3].tolist()}"
        )
    return posed(replace(scan, metadata=_viewpoint(scanner)), matrix[:3, :3].T, matrix[3, :3])


def _is_empty_cell(line: str) -> bool:
    words = line.split() if line.startswith("0") else ()
    return len(words) == 4 and not "".join(words[:3]).strip("0.,")


def _viewpoint(scanner: Array) -> dict[str, list[float]]:
    """From the scanner's position and its three axes."""
    if not np.isfinite(scanner).all():
        return {}
    pose = np.eye(4)
    pose[:3] = scanner[[1, 2, 3, 0]].T
    return dict(moved_viewpoints([_AT_ORIGIN], pose, "cpu")[0])
