"""Text files: their lines, and rows of numbers in them."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from raggedpc._basics.errors import require
from raggedpc._io.fields import Layout, assemble, columns_of, exactly, used_columns
from raggedpc._io.scan import Array, Scan, runs
from raggedpc._io.storage import Location

_NUMBER = re.compile(r"[+-]?((\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?|nan|inf|infinity)", re.I | re.A)
_MISSING = frozenset({"", "na", "n/a", "#n/a", "null", "none", "-"})
# A spreadsheet's error, such as #N/A or #DIV/0!, starts like a comment but is a cell.
_COMMENT = re.compile(r"\s*(#(?!N/A|[A-Z/0]+[!?])|//|%|```)")
_WHOLE = re.compile(r"\d{1,18}", re.A)
_TRAILING_COMMENT = re.compile(r"\s#(\s|$)")

# One untidy line sends only its own block down the slow path.
_BLOCK_LINES = 16384
# The lines of a piece fit in the cache.
_PIECE_CHARACTERS = 1 << 18
# Fewer lines do not repay the start of Arrow's parser.
_LEAST_ARROW_LINES = 1024
# No header of a real file comes near this.
_HEADER_BYTES = 1 << 17
_LARGEST_EXACT_INTEGER = 2**53


def decode(data: bytes) -> str:
    """UTF-8, or what a byte-order mark says."""
    text: str = require("webencodings", "io").decode(data, "utf-8")[0]
    return text


def read_lines(path: Location) -> list[str]:
    return decode(path.read_bytes()).splitlines()


def read_in_pieces(path: Location) -> Iterator[list[str]]:
    """A file's lines in at least one run, as all of them at once take several times its size."""
    text = decode(path.read_bytes())
    start, stop = 0, -1
    while stop < len(text):
        stop = text.find("\n", start + _PIECE_CHARACTERS) + 1 or len(text)
        yield text[start:stop].splitlines()
        start = stop


def read_header(stream: BinaryIO, last_line: str) -> list[list[str]]:
    """The words of each line up to the one that starts with `last_line`.

    Leaves the stream after that line, where binary data starts.
    """
    head = stream.read(_HEADER_BYTES)
    end = re.search(rf"[\r\n][ \t]*{last_line}\b[^\r\n]*(\r\n|\r|\n|$)".encode(), head, re.I)
    if end:
        # After a header with bare carriage returns, a line feed is the data's first byte.
        overshoot = end[1] == b"\r\n" and head[end.start()] == ord("\r")
        head = head[: end.end() - overshoot]
    stream.seek(len(head))
    header = []
    for line in decode(head).splitlines():
        header.append(line.split())
        if header[-1] and header[-1][0].lower() == last_line.lower():
            return header
    raise ValueError(f"the header has no {last_line} line; the file is truncated or another format")


def parse_count(word: str, what: str) -> int:
    if not is_count(word):
        raise ValueError(f"{what} must be a whole number, got {excerpt(word)}")
    return int(word)


def is_count(word: str) -> bool:
    return _WHOLE.fullmatch(word) is not None


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def is_comment(line: str) -> bool:
    return _COMMENT.match(line) is not None


def excerpt(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


def split(line: str, delimiter: str | None) -> list[str]:
    """The cells of a line, unquoted. None splits at runs of white space."""
    if "#" in line and '"' not in line:
        line = _TRAILING_COMMENT.split(line, maxsplit=1)[0]
    if '"' in line:
        if delimiter is None:
            line = " ".join(line.split())
        try:
            cells = next(csv.reader([line], delimiter=delimiter or " ", skipinitialspace=True))
        except csv.Error as error:
            raise ValueError(f"cannot split {excerpt(line)}: {error}") from None
        return [cell.strip() for cell in cells]
    return line.split() if delimiter is None else [cell.strip() for cell in line.split(delimiter)]


@dataclass(frozen=True)
class Rows:
    """Lines that hold `width` cells each, among blank lines and comments."""

    lines: Sequence[str]
    line_numbers: Sequence[int]
    width: int
    delimiter: str | None = None
    decimal_comma: bool = False

    def numbers(self, columns: Iterable[int]) -> dict[int, Array]:
        """These columns as float64. A missing value is NaN."""
        wanted = list(columns)
        blocks = [self._block(run, wanted) for run in runs(len(self.lines), _BLOCK_LINES)]
        table = np.concatenate(blocks) if len(blocks) > 1 else blocks[0]
        return dict(zip(wanted, table.T, strict=True))

    def integers(self, column: int, numbers: Array, dtype: np.dtype[Any]) -> Array | None:
        """A column from `numbers` in an integer dtype, or None if it does not fit."""
        if not np.abs(numbers).max(initial=0) >= _LARGEST_EXACT_INTEGER:
            return exactly(numbers, dtype)
        # Time stamps in nanoseconds have more digits than float64 keeps.
        try:
            return np.array([int(cells[column]) for _, cells in self.cells(slice(None))], dtype)
        except (ValueError, OverflowError):
            return None

    def typed(self, dtypes: Sequence[np.dtype[Any]]) -> list[Array]:
        """Every column, in the dtype that a header declares for it."""
        columns = []
        for column, numbers in self.numbers(range(self.width)).items():
            dtype = dtypes[column]
            with np.errstate(over="ignore"):
                values = (
                    numbers.astype(dtype)
                    if dtype.kind == "f"
                    else self.integers(column, numbers, dtype)
                )
            if values is None:
                raise ValueError(f"column {column + 1} has a value that is not {dtype}, its type")
            columns.append(values)
        return columns

    def cells(self, run: slice) -> Iterable[tuple[int, list[str]]]:
        """The line number and the cells of each row in a run of lines."""
        for number, line in zip(self.line_numbers[run], self.lines[run], strict=True):
            cells = [] if is_comment(line) else split(line, self.delimiter)
            if not any(cells):
                continue
            if len(cells) != self.width and self.delimiter == "\t":
                cells = line.split() if len(line.split()) == self.width else cells
            if len(cells) < self.width or any(cells[self.width :]):
                hint = "; a quoted cell cannot span lines" if line.count('"') % 2 else ""
                raise ValueError(
                    f"line {number} has {len(cells)} values where {self.width} are expected: "
                    f"{excerpt(line)}{hint}"
                )
            yield number, cells

    def _block(self, run: slice, wanted: list[int]) -> Array:
        table = self._tidy_block(self.lines[run])
        if table is not None:
            return table if wanted == list(range(self.width)) else table[:, wanted]
        rows = [
            [self._number(cells[column], number, column) for column in wanted]
            for number, cells in self.cells(run)
        ]
        return np.array(rows, np.float64).reshape(-1, len(wanted))

    def _tidy_block(self, lines: Sequence[str]) -> Array | None:
        """All cells of lines that hold nothing but numbers, or None."""
        if not any(line.strip() for line in lines):
            return None
        if self.decimal_comma:
            text = "\n".join(lines)
            if "." in text or self.delimiter == ",":
                return None
            lines = text.replace(",", ".").split("\n")
        if self.delimiter is not None and len(lines) >= _LEAST_ARROW_LINES:
            table = _parse_with_arrow("\n".join(lines), self.delimiter, self.width)
            if table is not None:
                return table
        try:
            table = np.loadtxt(lines, delimiter=self.delimiter, comments=None, ndmin=2)
        except ValueError:
            return None
        return table if table.shape[1] == self.width else None

    def _number(self, cell: str, line_number: int, column: int) -> float:
        mark, other = ",." if self.decimal_comma else ".,"
        if is_number(cell) and other not in cell:
            return float(cell.replace(",", "."))
        if is_missing(cell):
            return np.nan
        raise ValueError(
            f"line {line_number}, column {column + 1}: {excerpt(cell)} is not a number; write it "
            f"like -1234{mark}5: in ASCII, with {mark!r} as the decimal mark and no thousands "
            "separator"
        )


def _parse_with_arrow(text: str, delimiter: str, width: int) -> Array | None:
    """What `np.loadtxt` gives, several times as fast, or None to leave the text to it."""
    if not text.isascii() or "(" in text:
        return None  # Arrow would skip a byte-order mark, and take nan(1) for a number.
    arrow, parser = require("pyarrow", "io"), require("pyarrow.csv", "io")
    types = {str(column): arrow.float64() for column in range(width)}
    try:
        table = parser.read_csv(
            arrow.py_buffer(text.encode()),
            parser.ReadOptions(use_threads=False, column_names=list(types)),
            parser.ParseOptions(delimiter=delimiter, quote_char=False),
            parser.ConvertOptions(column_types=types, null_values=[]),
        )
    except arrow.ArrowInvalid:
        return None
    return np.array([column.to_numpy() for column in table.columns]).T


def declared_rows(
    lines: Sequence[str], start: int, count: int, width: int, *, last: bool = False
) -> Rows:
    """The `count` rows that a header promises from `lines[start]` on. `last`: none may follow."""
    taken = lines[start : start + count]
    numbers: Sequence[int] = range(start + 1, start + 1 + len(taken))
    if not all(map(str.strip, taken)) or any(mark in "".join(taken) for mark in "#/%`"):
        numbers = content_line_numbers(lines, start)[:count]
        taken = [lines[number - 1] for number in numbers]
    if len(taken) < count:
        raise ValueError(
            f"the header claims {count:,} rows, but {len(taken):,} follow; the file is truncated "
            "or its header is wrong"
        )
    if last and (extra := content_line_numbers(lines, numbers[-1] if numbers else start)):
        raise ValueError(f"the header claims {count:,} rows, but more follow at line {extra[0]}")
    return Rows(taken, numbers, width)


def content_line_numbers(lines: Sequence[str], start: int = 0) -> list[int]:
    """The numbers, counted from 1, of the lines that are neither blank nor comments."""
    numbered = enumerate(lines[start:], start + 1)
    return [number for number, line in numbered if line.strip() and not is_comment(line)]


def scan_of(rows: Rows, layout: Layout) -> Scan:
    """Read rows whose types are not declared.

    An attribute written in whole numbers throughout is int64, or for colours the smallest of
    uint8 and uint16 that holds it. Everything else is float64.
    """
    columns = rows.numbers(used_columns(layout))
    first = next((cells for _, cells in rows.cells(slice(None))), None)
    for name, entry in layout.items():
        group = columns_of(entry)
        if name in ("points", "normals") or first is None:
            continue
        is_whole = all(first[column].lstrip("+-").isdigit() for column in group)
        # A colour of 255.0 is no fraction of 1, however it is written.
        if not is_whole and not (name == "colors" and any((columns[c] > 1).any() for c in group)):
            continue
        for dtype in ("u1", "u2", "i8") if name in ("colors", "alpha") else ("i8", "u8"):
            whole = {c: rows.integers(c, columns[c], np.dtype(dtype)) for c in group}
            if all(values is not None for values in whole.values()):
                columns.update(whole)  # type: ignore[arg-type]
                break
    return assemble(layout, columns)


def write_rows(stream: BinaryIO, columns: Sequence[Array], delimiter: str) -> None:
    """Numbers get the fewest digits that read back, as float64, to the same value."""
    row_format = delimiter.join(["%s"] * len(columns)) + "\n"
    for run in runs(len(columns[0]), _BLOCK_LINES):
        rows = zip(*(column[run].tolist() for column in columns), strict=True)
        stream.write("".join(row_format % row for row in rows).encode())
