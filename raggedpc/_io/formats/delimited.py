"""Delimited text (.csv, .xyz, .txt, .pts and the like), as people and spreadsheets save it."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import BinaryIO

import numpy as np

from raggedpc._io import fields, text
from raggedpc._io.scan import Array, Scan, Source, join
from raggedpc._io.storage import Location

# In order of preference; None is any run of white space.
_DELIMITERS = (";", "|", "\t", ",", None)
_PTS_COLUMNS = {
    4: ("x", "y", "z", "intensity"),
    6: ("x", "y", "z", "red", "green", "blue"),
    7: ("x", "y", "z", "intensity", "red", "green", "blue"),
}
_UNIT = re.compile(r"(\([^()]*\)|\[[^\[\]\d]*\])$")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
# Titles and export details end long before this.
_MOST_PREAMBLE_LINES = 1000
# The rows from which the decimal mark and the columns of words are told.
_SAMPLE_ROWS = 32


@dataclass(frozen=True)
class _Table:
    start: int
    delimiter: str | None
    names: Sequence[str]


def read(source: Source, max_points: int | None) -> Iterator[Scan]:
    pieces = text.read_in_pieces(source.path)
    head = next(pieces)
    table = _find_table(head, source)
    layout = fields.picked_layout(table.names, source)
    counts: list[int] = []
    if source.path.suffix.lower() == ".pts":
        counts += _take_counts(head[: table.start])[-1:]
    scans, words, decimal_comma, line_number = [], None, None, table.start + 1
    for lines in itertools.chain([head[table.start :]], pieces):
        if counts:
            counts += _take_counts(lines)  # Each further scan in the file opens with its own.
        numbers = range(line_number, line_number + len(lines))
        line_number = numbers.stop
        rows = text.Rows(lines, numbers, len(table.names), table.delimiter)
        if words is None:
            words = _word_columns(layout, _sample(rows), source.path, table)
            layout = {name: entry for name, entry in layout.items() if name not in words}
        if decimal_comma is None:
            decimal_comma = _has_decimal_commas(rows, layout)
        scans.append(_scan_of(replace(rows, decimal_comma=bool(decimal_comma)), layout, words))
    # The types of a column are settled only by its last value, so the file is not streamed.
    scan = join([scan for scan in scans if len(scan)] or scans[:1])
    _check_complete(scan, counts)
    yield scan


def write(stream: BinaryIO, path: Location, scan: Scan) -> None:
    suffix = path.suffix.lower()
    delimiter = {".csv": ",", ".tsv": "\t"}.get(suffix, " ")
    columns = fields.flatten(scan)
    header = delimiter.join(columns) + "\n"
    if suffix == ".pts":
        for name in columns:
            if name not in _PTS_COLUMNS[7]:
                raise fields.cannot_hold(name, "it has only intensity and colors")
        columns = {name: columns[name] for name in _PTS_COLUMNS[7] if name in columns}
        header = f"{len(scan)}\n"
    elif suffix == ".xyz" and len(scan) and not scan.attributes:
        header = ""
    values = [_as_cells(name, column) for name, column in columns.items()]
    fields.warn_of_lost_metadata(scan, path)
    stream.write(header.encode())
    text.write_rows(stream, values, delimiter)


def _find_table(lines: list[str], source: Source) -> _Table:
    """Where the rows start, what separates their cells, and what the columns are called."""
    headers: list[_Table] = []
    first_row: int | None = None
    for at, line in enumerate(lines[:_MOST_PREAMBLE_LINES]):
        if header := _as_header(line, at):
            headers.append(header)
        elif not text.is_comment(line) and (found := _as_row(line)):
            if first_row is None or (headers and first_row < headers[-1].start):
                first_row = at
            # Export details may hold numbers too, so a row with words must also fit a header.
            if not _count_words(found[1]) or (headers and len(headers[-1].names) == len(found[1])):
                break
    row = None if first_row is None else _as_row(lines[first_row])
    for header in reversed(headers):
        if not text.is_comment(lines[header.start - 1]):
            return _below_header(lines, header, row)
        # A comment is the header only if it fits: it may be a sentence about x, y and z.
        if row is None or len(_trimmed(header.names, fields.SKIPPED)) == len(_trimmed(row[1], "")):
            return _below_header(lines, header, row)
    if first_row is not None and row is not None:
        return _without_header(lines, first_row, *row, source)
    content = [lines[number - 1] for number in text.content_line_numbers(lines)[:2]]
    if [line.strip() for line in content] == ["0"]:
        return _Table(len(lines), None, ("x", "y", "z"))
    raise ValueError(
        "no line names x, y and z, and none has three numbers apart by commas, semicolons, tabs "
        f"or spaces; the text starts with {[text.excerpt(line)[1:-1] for line in content]}"
    )


def _as_header(line: str, at: int) -> _Table | None:
    for delimiter in _DELIMITERS:
        cells = text.split(line.lstrip("#/% "), delimiter)
        if delimiter is None:
            cells = [cell for cell in cells if not _UNIT.fullmatch(cell)]
        names = ["_".join(_UNIT.sub("", cell).split()) or fields.SKIPPED for cell in cells]
        if fields.has_coordinates(names) and not any(map(text.is_number, cells)):
            uses = Counter(name.lower() for name in names)
            # Letter case is kept only where it tells two columns apart.
            names = [name.lower() if uses[name.lower()] == 1 else name for name in names]
            return _Table(at + 1, delimiter, names)
    return None


def _as_row(line: str) -> tuple[str | None, list[str]] | None:
    """The delimiter that makes the most sense of a line with three numbers, and its cells."""
    options = [(delimiter, text.split(line, delimiter)) for delimiter in _DELIMITERS]
    options = [option for option in options if sum(map(text.is_number, option[1])) >= 3]
    return min(options, key=lambda option: _count_words(option[1]), default=None)


def _count_words(cells: Sequence[str]) -> int:
    return sum(not text.is_number(cell) and not text.is_missing(cell) for cell in cells)


def _trimmed(cells: Sequence[str], blank: str) -> Sequence[str]:
    """Without the empty cells that a delimiter at the end of a line makes."""
    end = len(cells)
    while end and cells[end - 1] == blank:
        end -= 1
    return cells[:end]


def _below_header(
    lines: list[str], header: _Table, row: tuple[str | None, list[str]] | None
) -> _Table:
    names = _trimmed(header.names, fields.SKIPPED)
    start, delimiter = header.start, header.delimiter
    if row is not None and len(_trimmed(row[1], "")) == len(names):
        delimiter = row[0]
    if start < len(lines):
        below = text.split(lines[start], delimiter)
        has_digits = any(cell[:1].isdigit() or text.is_number(cell) for cell in below)
        if not has_digits:
            start += 1  # A row of units.
    return _Table(start, delimiter, names)


def _without_header(
    lines: list[str], start: int, delimiter: str | None, cells: list[str], source: Source
) -> _Table:
    if delimiter == "\t" and "" in cells:
        delimiter, cells = None, lines[start].split()  # The tabs only align the numbers.
    width = len(_trimmed(cells, ""))
    for number in reversed(text.content_line_numbers(lines[:start])):
        above = _trimmed(text.split(lines[number - 1], delimiter), "")
        numbers = sum(map(text.is_number, above))
        if numbers >= 2 or (numbers and len(above) == width):
            start = number - 1  # A damaged row, to be reported like any other.
        elif len(above) == width and source.columns is None:
            raise ValueError(
                f"line {number} is {text.excerpt(lines[number - 1])}, which may name the columns "
                "but not as x, y and z; name them, such as with columns=['x', 'y', 'z']"
            )
    if source.path.suffix.lower() == ".pts" and source.columns is None and width in _PTS_COLUMNS:
        return _Table(start, delimiter, _PTS_COLUMNS[width])
    return _Table(start, delimiter, fields.unnamed_columns(width, source))


def _take_counts(lines: list[str]) -> list[int]:
    """The numbers of points that lines of a .pts file claim. Those lines are made blank."""
    found = [at for at, line in enumerate(lines) if line.strip().isdigit()]
    counts = [text.parse_count(lines[at].strip(), "a count of points") for at in found]
    for at in found:
        lines[at] = ""
    return counts


def _scan_of(rows: text.Rows, layout: fields.Layout, words: dict[str, int]) -> Scan:
    scan = text.scan_of(rows, layout)
    cells = [row for _, row in rows.cells(slice(None))] if words else []
    strings = {name: np.array([row[at] for row in cells], np.str_) for name, at in words.items()}
    return Scan(scan.points, {**scan.attributes, **strings})


def _check_complete(scan: Scan, counts: list[int]) -> None:
    if counts and sum(counts) != len(scan):
        raise ValueError(
            f"the file claims {sum(counts):,} points, but has {len(scan):,}; it is truncated or "
            "its count is wrong"
        )
    for axis, values in zip("xyz", scan.points.T, strict=True):
        if len(values) and np.isnan(values[0]) and np.isnan(values).all():
            raise ValueError(f"the column for {axis} has no values")


def _sample(rows: text.Rows) -> list[list[str]]:
    return [cells for _, cells in rows.cells(slice(0, None, len(rows.lines) // _SAMPLE_ROWS + 1))]


def _word_columns(
    layout: fields.Layout, sample: list[list[str]], path: Location, table: _Table
) -> dict[str, int]:
    """The columns that are mostly words. A few among numbers are mistakes, to be reported."""
    singles = {name: entry for name, entry in layout.items() if isinstance(entry, int)}
    cells = {column: [row[column] for row in sample] for column in singles.values()}
    if sparse := [column for column, own in cells.items() if all(map(text.is_missing, own))]:
        cells.update(_first_values(path, table, sparse))
    return {
        name: column
        for name, column in singles.items()
        if _count_words(cells[column]) > sum(map(text.is_number, cells[column]))
    }


def _first_values(path: Location, table: _Table, columns: list[int]) -> dict[int, list[str]]:
    """A sample of columns that are mostly empty, such as remarks, from anywhere in the file."""
    values: dict[int, list[str]] = {column: [] for column in columns}
    lines = itertools.chain.from_iterable(text.read_in_pieces(path))
    for line in itertools.islice(lines, table.start, None):
        cells = [] if text.is_comment(line) else text.split(line, table.delimiter)
        for column, found in values.items():
            if len(found) < _SAMPLE_ROWS and cells[column:] and not text.is_missing(cells[column]):
                found.append(cells[column])
    return values


def _has_decimal_commas(rows: text.Rows, layout: fields.Layout) -> bool | None:
    """Tell the decimal mark from a sample of each column. None while all numbers are whole."""
    sample = _sample(rows)
    columns = [[row[column] for row in sample] for column in fields.used_columns(layout)]
    cells = [cell for column in columns for cell in column if text.is_number(cell)]
    commas = [cell for cell in cells if "," in cell]
    num_dots = sum("." in cell for cell in cells)
    if not commas and not num_dots:
        everything = "".join(rows.lines)
        return (rows.delimiter != "," and "," in everything and "." not in everything) or None
    if len(commas) <= num_dots:
        return False
    # Small numbers without a comma beside 1,234 suggest thousands; semicolons suggest decimals.
    mixed = any(0 < sum("," in cell for cell in column) < len(column) for column in columns)
    doubtful = rows.delimiter == "," or (mixed and rows.delimiter != ";")
    if doubtful and all(map(_THOUSANDS.fullmatch, commas)):
        raise ValueError(
            f"the comma in {commas[0]!r} may mark decimals or thousands; save the numbers with a "
            "decimal point and no thousands separator"
        )
    return True


def _as_cells(name: str, column: Array) -> Array:
    """A column whose values print as cells that read back the same."""
    if column.dtype.kind != "U":
        return fields.storable(name, column, fields.NUMBER_TYPES)
    words = column.tolist()
    if not all(word.isprintable() and word == word.strip() for word in words):
        raise fields.cannot_hold(name, "a value has a line break, or space at either end")
    if any(map(text.is_number, words)) or (words and not _count_words(words)):
        raise fields.cannot_hold(name, "its strings would be read back as numbers")
    return np.array(['"' + word.replace('"', '""') + '"' for word in words], np.str_)
