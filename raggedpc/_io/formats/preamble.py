"""What stands above the rows of delimited text: titles, details, names, units and counts."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from raggedpc._io import fields, spelling, text
from raggedpc._io.scan import Source

# Titles and export details end long before this.
MOST_LINES = 1000
PTS_COLUMNS = {
    4: ("x", "y", "z", "intensity"),
    6: ("x", "y", "z", "red", "green", "blue"),
    7: ("x", "y", "z", "intensity", "red", "green", "blue"),
}
# In order of preference; None is any run of white space.
_DELIMITERS = (";", "|", "\t", ",", None)
_BRACKETS = r"(\([^()]*\)|\[(?!\d+\])[^\[\]]*\])"
_UNIT = re.compile(_BRACKETS + "$")
_LOOSE_UNIT = re.compile(rf"(?<=\S)\s+{_BRACKETS}(?=\s|$)")
# Such as <X>, *x, X:, X/m, x_ft or "X coordinate".
_DECORATED = re.compile(
    r"[\W_]*([a-z]+?)([\W_]+(in_)?([cmk]?m|(us_?)?ft|feet|met(er|re)s|deg|coord(inate)?))?[\W_]*",
    re.I,
)
_RASTERS = {
    "an Esri ASCII grid": re.compile(r"\s*n(cols|rows)\s+\d+\s+n(cols|rows)\s", re.I),
    "a GRASS ASCII grid": re.compile(r"\s*(\w+:\s*\S+\s+){4,6}rows:\s*\d+\s+cols:", re.I),
    "a Surfer grid": re.compile(r"\s*DSAA\s"),
}

_Row = tuple[str | None, list[str]]


@dataclass(frozen=True)
class Table:
    """The line at which the rows start, counted from 0, and how to take them apart."""

    start: int
    delimiter: str | None
    names: Sequence[str]
    count: int | None = None
    is_guessed: bool = False


def find_table(lines: list[str], source: Source) -> Table:
    opening = "\n".join(line[:80] for line in lines[:12])
    for name, pattern in _RASTERS.items():
        if pattern.match(opening):
            raise ValueError(
                f"this is {name}: a raster of heights, not a list of points; convert it, such as "
                "with gdal_translate -of XYZ"
            )
    headers: list[Table] = []
    row: _Row | None = None
    first_row = 0
    for at, line in enumerate(lines):
        if header := _as_header(line, at):
            headers.append(header)
        elif not text.is_comment(line) and (found := _as_row(line)):
            if row is None or (headers and first_row < headers[-1].start):
                first_row, row = at, found
            # Export details may hold numbers too, so a row with words must also fit a header.
            if not _count_words(found[1]) or (headers and len(headers[-1].names) == len(found[1])):
                break
    for header in reversed(headers):
        # A comment is the header only if it fits: it may be a sentence about x, y and z.
        fits = row is None or len(header.names) == len(_trimmed(row[1], ""))
        if fits or not text.is_comment(lines[header.start - 1]):
            return _below_header(
                lines, replace(header, delimiter=row[0]) if row and fits else header
            )
    if row is not None:
        return _without_header(lines, first_row, *row, source)
    content = [lines[number - 1] for number in text.content_line_numbers(lines)[:2]]
    if [line.strip() for line in content] == ["0"]:
        return Table(len(lines), None, ("x", "y", "z"))
    if not content and source.columns and (row := next(filter(None, map(_as_row, lines)), None)):
        return Table(0, row[0], source.columns)  # Every name starts like a comment.
    raise ValueError(
        "no line names x, y and z, and none has three numbers apart by commas, semicolons, tabs "
        f"or spaces; the text starts with {[text.excerpt(line)[1:-1] for line in content]}"
    )


def _as_header(line: str, at: int) -> Table | None:
    if ours := spelling.names_in_header(line):
        return Table(at + 1, ours[0].strip(" ") or None, ours[1])
    line = line.lstrip("#/% ")
    for is_lenient in (False, True):
        for delimiter in _DELIMITERS:
            own = re.sub(r"\s+#(?=\s)", "_#", line) if is_lenient else text.without_remark(line)
            if delimiter is None and not is_lenient:
                own = _LOOSE_UNIT.sub("", own)
            cells = text.split(own, delimiter)
            names = _names([_axis(cell) or cell for cell in cells] if is_lenient else cells)
            if fields.has_coordinates(names) and not any(map(text.is_number, cells)):
                return Table(at + 1, delimiter, _trimmed(names, fields.SKIPPED))
    return None


def _axis(cell: str) -> str | None:
    """The name of an axis without the signs and the unit around it."""
    match = _DECORATED.fullmatch("_".join((_UNIT.sub("", cell) or cell).split()))
    # A name is an axis if it completes two others.
    pairs = (("x", "y"), ("x", "z"), ("y", "z"))
    is_axis = match and any(fields.has_coordinates([match[1], *pair]) for pair in pairs)
    return match[1] if match and is_axis else None


def _names(cells: Sequence[str]) -> list[str]:
    """In lower case and without units, except where those tell two columns apart."""
    bare = ["_".join((_UNIT.sub("", cell) or cell).split()) or fields.SKIPPED for cell in cells]
    uses = Counter(name.lower() for name in bare)
    names = [name.lower() if uses[name.lower()] == 1 else name for name in bare]
    uses = Counter(names)
    return [
        "_".join(cell.lower().split()) if cell and uses[name] > 1 else name
        for name, cell in zip(names, cells, strict=True)
    ]


def _as_row(line: str) -> _Row | None:
    """The delimiter that makes the most sense of a line with three numbers, and its cells."""
    line = text.without_remark(line)
    options = [(delimiter, text.split(line, delimiter)) for delimiter in _DELIMITERS]
    options = [option for option in options if sum(map(text.is_number, option[1])) >= 3]
    return min(options, key=lambda option: _count_words(option[1]), default=None)


def _count_words(cells: Sequence[str]) -> int:
    return sum(map(text.is_word, cells))


def _trimmed(cells: Sequence[str], blank: str) -> Sequence[str]:
    """Without the empty cells that a delimiter at the end of a line makes."""
    end = len(cells)
    while end and cells[end - 1] == blank:
        end -= 1
    return cells[:end]


def _below_header(lines: list[str], table: Table) -> Table:
    """Pass over a count of points, and over units or a ruler: words where coordinates belong."""
    axes = fields.columns_of(fields.find_layout(table.names)["points"])
    for number in text.content_line_numbers(lines[: table.start + 50], table.start)[:3]:
        cells = _trimmed(text.split(lines[number - 1], table.delimiter), "")
        is_count = len(cells) == 1 and text.is_count(cells[0]) and table.count is None
        # A comment that was passed may be a row.
        has_row_above = any(map(_as_row, lines[table.start : number - 1]))
        if has_row_above or not (is_count or _is_decoration(cells, axes)):
            break
        table = replace(table, count=int(cells[0])) if is_count else table
        table = replace(table, start=number)
    return table


def _is_decoration(cells: Sequence[str], axes: list[int]) -> bool:
    if any(text.is_number(cell) or cell[:1].isdigit() or cell[:1] == "#" for cell in cells):
        return False
    coordinates = [cells[axis] for axis in axes if axis < len(cells)]
    return not cells or set(coordinates) == {"-"} or any(map(text.is_word, coordinates))


def _without_header(
    lines: list[str], start: int, delimiter: str | None, cells: list[str], source: Source
) -> Table:
    if delimiter == "\t" and "" in cells:
        delimiter, cells = None, lines[start].split()  # The tabs only align the numbers.
    width = len(_trimmed(cells, ""))
    for number in reversed(text.content_line_numbers(lines[:start])):
        above = _trimmed(text.split(text.without_remark(lines[number - 1]), delimiter), "")
        numbers = sum(map(text.is_number, above))
        if numbers >= 2 or (numbers and len(above) == width):
            start = number - 1  # A damaged row, to be reported like any other.
        elif len(above) == width and source.columns is None:
            raise ValueError(
                f"line {number} is {text.excerpt(lines[number - 1])}, which may name the columns "
                "but not as x, y and z; name them, such as with columns=['x', 'y', 'z']"
            )
    while start and text.is_comment(lines[start - 1]):
        start -= 1  # It may be a row whose name starts with the mark.
    suffix = source.path.suffix.lower() if source.columns is None else ""
    if suffix == ".pts" and width in PTS_COLUMNS:
        return Table(start, delimiter, PTS_COLUMNS[width], is_guessed=True)
    # A word in front is a point's name, or an atom's.
    if suffix == ".xyz" and not _count_words(cells[:3]):
        return Table(start, delimiter, ["x", "y", "z", *neutral_names(3, width)])
    return Table(start, delimiter, fields.unnamed_columns(width, source))


def neutral_names(start: int, stop: int) -> list[str]:
    return [f"column_{column + 1}" for column in range(start, stop)]
