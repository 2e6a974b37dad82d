"""Delimited text (.csv, .xyz, .txt, .pts and the like), as people and spreadsheets save it."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from raggedpc._io import colors, fields, spelling, text
from raggedpc._io.formats import preamble
from raggedpc._io.rows import Rows
from raggedpc._io.scan import Array, Scan, Source, warn
from raggedpc._io.storage import Location

_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_GROUPED = re.compile(r"[+-]?\d{1,3}([.,'\u2019\s]\d{3})+([.,]\d+)?|\u2212[\d.,]+")
_TOTAL = re.compile(r"((grand )?totals?|sum):?")
_UNWRITABLE = re.compile(r"[\n\r\0\ud800-\udfff]|^\s|\s$")
_COUNT_LINE = re.compile(r"\n[^\S\n]*+(\d++)[^\S\n]*+(?![^\n])")
_MARKED_LINE = re.compile(r"\n[^\S\n]*+((?:#|//|%).*)")
# The rows from which the decimal mark is told.
_SAMPLE_ROWS = 64


def read(source: Source, max_points: int | None) -> Iterator[Scan]:
    # The type of a column is settled only by its last value, so the file is not streamed.
    table, rows, counts = _open(source)
    names = list(table.names)
    axes = fields.columns_of(fields.find_layout(names)["points"])
    if 0 not in axes:
        _claim_marked_rows(rows, axes, source.path)
    rows.decimal_comma = _has_decimal_commas(rows, spelling.layout(names, Source(source.path)))
    parsed: dict[int, Array] = {}
    if table.is_guessed and "red" in names:
        parsed = rows.numbers(range(rows.width - 3, rows.width))
        names[-3:] = _last_pts_names(list(parsed.values()), rows.width, source.path)
    layout = spelling.layout(names, source)
    for name, entry in layout.items():
        if isinstance(entry, int):
            parsed[entry] = _numbers_or_words(rows, name, entry, source.path)
    scan = rows.scan(layout, parsed)
    _check_complete(scan, counts)
    yield _without_totals(scan, rows, source.path)


def write(stream: BinaryIO, path: Location, scan: Scan) -> None:
    suffix = path.suffix.lower()
    delimiter = {".csv": ",", ".tsv": "\t"}.get(suffix, " ")
    if suffix == ".pts":
        columns, header = _pts_columns(scan, path), f"{len(scan)}\n"
    else:
        columns = fields.flatten(scan, spaces=True)
        is_bare = suffix == ".xyz" and len(scan) and not scan.attributes
        header = "" if is_bare else spelling.header(columns, scan, delimiter)
    values = [_as_cells(name, column) for name, column in columns.items()]
    fields.warn_of_lost_metadata(scan, path)
    stream.write(header.encode())
    text.write_rows(stream, values, delimiter)


def _open(source: Source) -> tuple[preamble.Table, Rows, list[int]]:
    """The table, its rows, and the numbers of points that the file claims."""
    content = text.read_text(source.path)
    end = -1
    for _ in range(preamble.MOST_LINES):
        end = content.find("\n", end + 1) % (len(content) + 1)
        if end == len(content):
            break
    head = content[:end].split("\n")
    table = preamble.find_table(head, source)
    above = "".join(f"\n{line}" for line in head[: table.start])
    body = content[len(above) :]
    counts = [] if table.count is None else [str(table.count)]
    if source.path.suffix.lower() == ".pts" and (counts := _COUNT_LINE.findall(above)[-1:]):
        # Each further scan in the file opens with its own count.
        if further := _COUNT_LINE.findall(body):
            counts, body = counts + further, _COUNT_LINE.sub("\n", body)
        if first := _COUNT_LINE.match("\n" + body[:100]):
            counts, body = [*counts, first[1]], body[first.end() - 1 :]
    rows = Rows(body, range(table.start + 1, sys.maxsize), len(table.names), table.delimiter)
    return table, rows, [text.parse_count(count, "a count of points") for count in counts]


def _claim_marked_rows(rows: Rows, axes: list[int], path: Location) -> None:
    """Tell a point named #1 from a comment. Among numbers, it is a row that was switched off."""

    def fits(line: str) -> bool:
        cells = text.split(line, rows.delimiter)
        is_whole = len(cells) >= rows.width and not any(cells[rows.width :])
        return is_whole and all(text.is_number(cells[axis]) for axis in axes)

    if not text.may_have_comments(rows.text):
        return
    marked = [
        line
        for line in _MARKED_LINE.findall("\n" + rows.text)
        if text.is_comment(line) and fits(line)
    ]
    if not marked:
        return
    lines = rows.text.split("\n")
    others = (line for line in lines if line.strip() and not text.is_comment(line))
    kinds = {text.is_number(text.split(line, rows.delimiter)[0]) for line in others}
    named = [line for line in marked if kinds != {True} and not re.match(r"(#+|//|%)\s", line)]
    claimed = {tuple(text.split(line, rows.delimiter)) for line in named}
    rows.is_data = lambda line: tuple(text.split(line, rows.delimiter)) in claimed
    if skipped := [line for line in marked if not rows.is_data(line)]:
        warn(
            f"{path}: skipped {len(skipped):,} comments that would fit as rows, such as "
            f"{text.excerpt(skipped[0])}; if they are points, put their first cells in quotes"
        )


def _last_pts_names(columns: list[Array], width: int, path: Location) -> list[str]:
    """The last three columns of a .pts file are colours, unless their values say otherwise."""
    lowest = min(np.fmin.reduce(column, initial=0) for column in columns)
    if max(np.fmax.reduce(np.abs(column), initial=0) for column in columns) < 2:
        values = np.column_stack(columns)
        lengths = np.linalg.norm(values, axis=1)
        lengths = lengths[lengths > 0]
        if len(lengths) and np.allclose(lengths, 1, atol=0.02):
            if lowest < 0 or (values % 1 > 0).any():
                return list(fields.NORMAL_NAMES[0])
            warn(f"{path}: read the last three columns as colours; for normals, pass columns=")
    if lowest < 0:
        warn(f"{path}: the last three columns are neither colours nor normals; pass columns=")
        return preamble.neutral_names(width - 3, width)
    return list(fields.COLOR_NAMES[0])


def _numbers_or_words(rows: Rows, name: str, column: int, path: Location) -> Array:
    """A column with any word in it is one of strings."""
    values, others = rows.parse(column)
    if not len(others):
        return values
    cells = rows.cells[column].to_pylist()
    is_few = len(others) <= np.count_nonzero(~np.isnan(values))
    odd = (cells[row].strip() for row in others)
    is_misspelt = all(text.is_number(c) or (is_few and _GROUPED.fullmatch(c)) for c in odd)
    if is_misspelt or (is_few and name == "intensity"):
        raise rows.not_a_number(others[0], column)
    # Names such as CP1 among whole numbers are usual. Among measurements, a word is a surprise.
    are_names = all(cells[row][-1].isdigit() for row in others) or '"' in rows.text
    if is_few and (not are_names or (values[np.isfinite(values)] % 1).any()):
        warn(f"{path}: {rows.place(others[0], column)} is no number, so {name!r} holds strings")
    if "\ufffd" in rows.text and any("\ufffd" in cell for cell in cells):
        warn(f"{path}: letters in {name!r} could not be read; save the file as UTF-8")
    return np.array(list(map(spelling.word, cells)), np.str_)


def _check_complete(scan: Scan, counts: list[int]) -> None:
    if counts and sum(counts) != len(scan):
        raise ValueError(
            f"the file claims {sum(counts):,} points, but has {len(scan):,}; it is truncated or "
            "its count is wrong"
        )
    for axis, values in zip("xyz", scan.points.T, strict=True):
        if len(values) and np.isnan(values[0]) and np.isnan(values).all():
            raise ValueError(f"the column for {axis} has no values")


def _without_totals(scan: Scan, rows: Rows, path: Location) -> Scan:
    """A spreadsheet's last row may hold the sums of the others."""
    last = [rows.cell(-1, column).lower() for column in range(rows.width)] if len(scan) else []
    if not any(map(_TOTAL.fullmatch, last)):
        return scan
    if not np.allclose(np.nansum(scan.points[:-1], axis=0), scan.points[-1], rtol=1e-3):
        return scan
    warn(f"{path}: left out the last row, which holds the totals of the others")
    return scan[:-1]


def _has_decimal_commas(rows: Rows, layout: fields.Layout) -> bool:
    """Tell the decimal mark from a sample of each column."""
    if "," not in rows.text or (rows.delimiter == "," and '"' not in rows.text):
        return False
    count = len(rows.cells[0])
    sample = range(0, count, count // _SAMPLE_ROWS + 1)
    columns = [[rows.cell(row, column) for row in sample] for column in fields.used_columns(layout)]
    columns = [c for c in columns if sum(map(text.is_word, c)) <= sum(map(text.is_number, c))]
    cells = [cell for column in columns for cell in column if text.is_number(cell)]
    commas = [cell for cell in cells if "," in cell]
    num_dots = sum("." in cell for cell in cells)
    if not commas and not num_dots:
        return rows.delimiter != "," and "." not in rows.text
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


def _pts_columns(scan: Scan, path: Location) -> dict[str, Array]:
    order = preamble.PTS_COLUMNS[7]
    columns = fields.flatten(colors.with_8_bit_colors(scan, path, keep_exact=False))
    for name in columns:
        if name not in order or (name in order[4:] and not columns.keys() >= {*order[4:]}):
            raise fields.cannot_hold(name, "it has only intensity and colors")
    return {name: columns[name] for name in order if name in columns}


def _as_cells(name: str, column: Array) -> Array:
    """A column whose values print as cells that read back the same."""
    if column.dtype.kind != "U":
        return fields.storable(name, column, fields.NUMBER_TYPES)
    words = column.tolist()
    if any(_UNWRITABLE.search(word) for word in words):
        raise fields.cannot_hold(name, "a value has a line break, or space at either end")
    cells = list(map(spelling.cell, words))
    is_text = (text.is_word(cell[1:-1]) and not _GROUPED.fullmatch(cell[1:-1]) for cell in cells)
    if words and not (all if name == "intensity" else any)(is_text):
        raise fields.cannot_hold(name, "its strings would be read back as numbers")
    return np.array(cells, np.str_)
