"""Delimited text (.csv, .xyz, .txt, .pts and the like), as people and spreadsheets save it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from raggedpc._io import fields, text
from raggedpc._io.scan import Array, Scan, Source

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
    lines = text.read_lines(source.path)
    table = _find_table(lines, source)
    claimed = _take_counts(lines, table.start, source.path)
    numbers = range(table.start + 1, len(lines) + 1)
    del lines[: table.start]
    rows = text.Rows(lines, numbers, len(table.names), table.delimiter)
    sample = [cells for _, cells in rows.cells(slice(0, None, len(numbers) // _SAMPLE_ROWS + 1))]
    layout = fields.picked_layout(table.names, source)
    words = _word_columns(layout, sample)
    numeric = {name: entry for name, entry in layout.items() if name not in words}
    columns = [[row[column] for row in sample] for column in fields.used_columns(numeric)]
    scan = text.scan_of(replace(rows, decimal_comma=_has_decimal_commas(columns, rows)), numeric)
    if words:
        cells = [row for _, row in rows.cells(slice(None))]
        strings = {name: np.array([row[at] for row in cells]) for name, at in words.items()}
        scan = replace(scan, attributes={**scan.attributes, **strings})
    for axis, values in zip("xyz", scan.points.T, strict=True):
        if len(values) and np.isnan(values[0]) and np.isnan(values).all():
            raise ValueError(f"the column for {axis} has no values")
    if claimed is not None and claimed != len(scan):
        raise ValueError(
            f"the file claims {claimed:,} points, but has {len(scan):,}; it is truncated or its "
            "count is wrong"
        )
    yield scan


def write(stream: BinaryIO, path: Path, scan: Scan) -> None:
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
                "but not as x, y and z; name them with columns=, such as ['x', 'y', 'z']"
            )
    if source.path.suffix.lower() == ".pts" and source.columns is None and width in _PTS_COLUMNS:
        return _Table(start, delimiter, _PTS_COLUMNS[width])
    return _Table(start, delimiter, fields.unnamed_columns(width, source))


def _take_counts(lines: list[str], start: int, path: Path) -> int | None:
    """The number of points that a .pts file claims, with the lines that claim it made blank."""
    if path.suffix.lower() != ".pts":
        return None
    counts = [at for at in range(start) if text.is_count(lines[at].strip())][-1:]
    if not counts:
        return None
    if int(lines[counts[0]]) != len(lines) - start:
        # Each further scan in the file opens with its own count.
        counts += [at for at in range(start, len(lines)) if text.is_count(lines[at].strip())]
    claimed = sum(int(lines[at]) for at in counts)
    for at in counts:
        lines[at] = ""
    return claimed


def _word_columns(layout: fields.Layout, sample: list[list[str]]) -> dict[str, int]:
    """The columns that are mostly words. A few among numbers are mistakes, to be reported."""
    singles = {name: entry for name, entry in layout.items() if isinstance(entry, int)}
    cells = {name: [row[column] for row in sample] for name, column in singles.items()}
    return {
        name: column
        for name, column in singles.items()
        if _count_words(cells[name]) > sum(map(text.is_number, cells[name]))
    }


def _has_decimal_commas(columns: list[list[str]], rows: text.Rows) -> bool:
    """Tell the decimal mark from a sample of each column's cells."""
    cells = [cell for column in columns for cell in column if text.is_number(cell)]
    commas = [cell for cell in cells if "," in cell]
    num_dots = sum("." in cell for cell in cells)
    if not commas and not num_dots:
        return rows.delimiter != "," and any("," in line for line in rows.lines)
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
    return np.array(['"' + word.replace('"', '""') + '"' for word in words], np.str_)
