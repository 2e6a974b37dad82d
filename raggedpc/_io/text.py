"""Text files: their lines and headers, and what a single cell holds."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Sequence
from typing import BinaryIO

from raggedpc._basics.errors import require
from raggedpc._io.scan import Array, runs
from raggedpc._io.storage import Location

NUMBER = r"[+-]?((\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?|nan|inf|infinity)"
MISSING = frozenset({"", "na", "n/a", "#n/a", "null", "none", "-"})
_NUMBER = re.compile(NUMBER, re.I | re.A)
# A spreadsheet's error, such as #N/A or #DIV/0!, starts like a comment but is a cell.
_COMMENT = re.compile(r"\s*(#(?!N/A|[A-Z/0]+[!?])|//|%|```)")
_WHOLE = re.compile(r"\d{1,18}", re.A)
_TRAILING_COMMENT = re.compile(r"\s#(\s|$)")

_WRITE_LINES = 16384
# No header of a real file comes near this.
_HEADER_BYTES = 1 << 17


def decode(data: bytes) -> str:
    """UTF-8, or what a byte-order mark says."""
    text: str = require("webencodings", "io").decode(data, "utf-8")[0]
    return text


def read_lines(path: Location) -> list[str]:
    return decode(path.read_bytes()).removesuffix("\x1a").splitlines()


def read_text(path: Location) -> str:
    """A file with line feeds for line ends, and without the mark that DOS put after it."""
    content = decode(path.read_bytes()).removesuffix("\x1a")
    return io.IncrementalNewlineDecoder(None, translate=True).decode(content, final=True)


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


def is_word(cell: str) -> bool:
    """Neither a number nor a missing value."""
    return not is_number(cell) and cell.lower() not in MISSING


def may_have_comments(lines: str) -> bool:
    return any(mark in lines for mark in "#/%`")


def without_remark(line: str) -> str:
    """A line without a comment at its end."""
    return _TRAILING_COMMENT.split(line, maxsplit=1)[0] if "#" in line and '"' not in line else line


def is_comment(line: str) -> bool:
    return _COMMENT.match(line) is not None


def excerpt(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


def split(line: str, delimiter: str | None) -> list[str]:
    """The cells of one line, to tell a header or to explain a fault. None is any white space."""
    if '"' in line:
        if delimiter is None:
            line = " ".join(line.split())
        try:
            cells = next(csv.reader([line], delimiter=delimiter or " ", skipinitialspace=True))
        except csv.Error as error:
            raise ValueError(f"cannot split {excerpt(line)}: {error}") from None
        return [cell.strip() for cell in cells]
    return line.split() if delimiter is None else [cell.strip() for cell in line.split(delimiter)]


def content_line_numbers(lines: Sequence[str], start: int = 0) -> list[int]:
    """The numbers, counted from 1, of the lines that are neither blank nor comments."""
    numbered = enumerate(lines[start:], start + 1)
    return [number for number, line in numbered if line.strip() and not is_comment(line)]


def write_rows(stream: BinaryIO, columns: Sequence[Array], delimiter: str) -> None:
    """Numbers get the fewest digits that read back, as float64, to the same value."""
    row_format = delimiter.join(["%s"] * len(columns)) + "\n"
    for run in runs(len(columns[0]), _WRITE_LINES):
        rows = zip(*(column[run].tolist() for column in columns), strict=True)
        stream.write("".join(row_format % row for row in rows).encode())
