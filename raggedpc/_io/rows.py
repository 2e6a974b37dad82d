"""Rows of cells in text. Arrow's CSV reader parses them; this tidies lines and names bad ones."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from raggedpc._backends.numba.runtime.threads import for_each, threads_for
from raggedpc._basics.errors import require
from raggedpc._io import fields, text
from raggedpc._io.scan import Array, Scan

# A piece fits in the cache, and one untidy line has only its own piece looked at line by line.
_PIECE_CHARACTERS = 1 << 18
_PIECES_AT_ONCE = 32
_LARGEST_EXACT_INTEGER = 2**53
_SWAPPED_MARKS = bytes.maketrans(b",.", b".,")
_QUOTED = r'("(?:[^"\n]|"")*+)"?'


@dataclass
class Rows:
    """Text whose lines hold `width` cells each, among blank lines and comments.

    A `delimiter` of None is any run of white space. `is_data` claims lines that look like comments.
    """

    text: str
    line_numbers: Sequence[int]
    width: int
    delimiter: str | None = None
    is_data: Callable[[str], bool] = lambda line: False
    decimal_comma: bool = False

    @cached_property
    def cells(self) -> list[Any]:
        """An Arrow array of strings for each column."""
        arrow, csv = require("pyarrow", "io"), require("pyarrow.csv", "io")
        types = {str(column): arrow.string() for column in range(self.width)}

        def table_of(piece: str) -> Any:
            data = f"\n{piece}".encode()  # Or Arrow would skip a stray byte-order mark.
            try:
                return csv.read_csv(
                    arrow.py_buffer(data),
                    csv.ReadOptions(
                        use_threads=False, block_size=len(data) + 1, column_names=list(types)
                    ),
                    csv.ParseOptions(delimiter=self.delimiter or " "),
                    csv.ConvertOptions(check_utf8=False, column_types=types),
                )
            except arrow.ArrowInvalid as error:
                return error

        chunks: list[list[Any]] = [[] for _ in types]
        for some in self._some_pieces():
            tables = self._map(table_of, [piece for piece, _ in some])
            for (piece, numbers), table in zip(some, tables, strict=True):
                if isinstance(table, Exception):
                    self._fitted_lines(piece, numbers)  # Names the line.
                    raise table
                for own, column in zip(chunks, table.columns, strict=True):
                    own += column.chunks
        return [arrow.chunked_array(own, arrow.string()) for own in chunks]

    def numbers(self, columns: Iterable[int]) -> dict[int, Array]:
        """These columns as float64. A missing value is NaN."""
        parsed = {column: self.parse(column) for column in columns}
        if faults := [(rows[0], column) for column, (_, rows) in parsed.items() if len(rows)]:
            raise self.not_a_number(*min(faults))
        return {column: values for column, (values, _) in parsed.items()}

    def parse(self, column: int) -> tuple[Array, Array]:
        """A column as float64, and the rows whose cells are neither numbers nor missing."""
        arrow, compute = require("pyarrow", "io"), require("pyarrow.compute", "io")
        cells = self.cells[column]
        if self.decimal_comma:
            cells = arrow.chunked_array(map(_with_marks_swapped, cells.chunks), cells.type)
        if self._is_padded:
            cells = compute.ascii_trim_whitespace(cells)
        try:
            parts = self._map(lambda chunk: chunk.cast("float64"), cells.chunks)
            values = arrow.chunked_array(parts, "float64").to_numpy()
            if not np.isnan(values).any() or "(" not in self.text:  # Arrow takes nan(1) for NaN.
                return values, np.empty(0, int)
        except arrow.ArrowInvalid:
            pass  # Some cells are missing values or words.
        cells = compute.utf8_trim_whitespace(cells)
        is_number = compute.match_substring_regex(cells, f"(?i)^{text.NUMBER.replace(',', '')}$")
        missing = compute.match_substring_regex(cells, f"(?i)^({'|'.join(text.MISSING)})$")
        numbers = compute.if_else(is_number, compute.ascii_ltrim(cells, "+"), "nan")
        is_word = ~compute.or_(is_number, missing).to_numpy()
        return numbers.cast("float64").to_numpy(), np.flatnonzero(is_word)

    def is_whole(self, column: int) -> Array:
        """Which cells are written with no decimal mark and no exponent."""
        compute = require("pyarrow.compute", "io")
        digits = compute.ascii_ltrim(self.cells[column], "+-")
        return np.asarray(compute.ascii_is_decimal(digits).to_numpy(), bool)

    def integers(self, column: int, numbers: Array, dtype: np.dtype[Any]) -> Array | None:
        """A column from `numbers` in an integer dtype, or None if it does not fit."""
        if not np.abs(numbers).max(initial=0) >= _LARGEST_EXACT_INTEGER:
            return fields.exactly(numbers, dtype)
        # Time stamps in nanoseconds have more digits than float64 keeps.
        try:
            return np.array(list(map(int, self.cells[column].to_pylist())), dtype)
        except (ValueError, OverflowError):
            return None

    def typed(self, dtypes: Sequence[np.dtype[Any]], axes: Collection[int]) -> list[Array]:
        """Every column in its declared dtype, or as float64 where float32 would lose its digits."""
        numbers = self.numbers(range(self.width))
        wide = {c for c, dtype in enumerate(dtypes) if dtype == "f4" and _loses_digits(numbers[c])}
        if wide.intersection(axes):
            wide.update(axes)
        columns = []
        for column, dtype in enumerate(dtypes):
            values: Array | None = numbers[column]
            if dtype.kind != "f":
                values = self.integers(column, numbers[column], dtype)
            elif column not in wide:
                values = numbers[column].astype(dtype, copy=False)
            if values is None:
                raise ValueError(f"column {column + 1} has a value that is not {dtype}, its type")
            columns.append(values)
        return columns

    def scan(self, layout: fields.Layout, columns: dict[int, Array] | None = None) -> Scan:
        """Read rows whose types are not declared. `columns` are those already parsed.

        An attribute written in whole numbers throughout is int64, or for colours the smallest of
        uint8 and uint16 that holds it. Other numbers are float64.
        """
        columns = columns or {}
        columns = columns | self.numbers(c for c in fields.used_columns(layout) if c not in columns)
        for name, entry in layout.items():
            group = fields.columns_of(entry)
            first = columns[group[0]]
            if name in ("points", "normals") or not len(first) or first.dtype.kind == "U":
                continue
            is_whole = all(self.cell(0, column).lstrip("+-").isdigit() for column in group)
            # A colour of 255.0 is no fraction of 1, however it is written.
            if is_whole or (name == "colors" and any((columns[c] > 1).any() for c in group)):
                for dtype in ("u1", "u2", "i8") if name in ("colors", "alpha") else ("i8", "u8"):
                    whole = {c: self.integers(c, columns[c], np.dtype(dtype)) for c in group}
                    if all(values is not None for values in whole.values()):
                        columns.update(whole)  # type: ignore[arg-type]
                        break
        return fields.assemble(layout, columns)

    def cell(self, row: int, column: int) -> str:
        return str(self.cells[column][int(row)].as_py()).strip()

    def place(self, row: int, column: int) -> str:
        """A cell with its line and column, for a message."""
        lines = (zip(numbers, piece.split("\n"), strict=False) for piece, numbers in self._pieces())
        filled = (number for number, line in itertools.chain.from_iterable(lines) if line)
        number = next(itertools.islice(filled, row, None))
        return f"line {number}, column {column + 1}: {text.excerpt(self.cell(row, column))}"

    def not_a_number(self, row: int, column: int) -> ValueError:
        mark = "," if self.decimal_comma else "."
        return ValueError(
            f"{self.place(row, column)} is not a number; write it like -1234{mark}5: in ASCII, "
            f"with {mark!r} as the decimal mark and no thousands separator"
        )

    @cached_property
    def _is_padded(self) -> bool:
        return self.delimiter is not None and " " in self.text

    def _map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """On all threads, for calls to Arrow."""
        results = list(items)

        def run(at: int) -> None:
            results[at] = function(items[at])

        for_each(run, range(len(items)), threads_for(len(self.text) // 8))
        return results

    def _some_pieces(self) -> Iterator[list[tuple[str, Sequence[int]]]]:
        some = []
        try:
            for piece in self._pieces():
                some.append(piece)
                if len(some) == _PIECES_AT_ONCE:
                    yield some
                    some = []
        except ValueError:
            yield some  # Arrow may find a fault on an earlier line.
            raise
        yield some

    def _pieces(self) -> Iterator[tuple[str, Sequence[int]]]:
        """Runs of lines, and their numbers. Each line is empty, or as Arrow takes a row."""
        start, line, delimiter = 0, 0, self.delimiter or " "
        spare = np.zeros(256, bool)
        spare[[*range(ord(" ") + 1), ord(delimiter)]] = True
        while start < len(self.text):
            stop = self.text.find("\n", start + _PIECE_CHARACTERS) + 1 or len(self.text)
            piece = _without_padding(self.text[start:stop].removesuffix("\n"), self.delimiter)
            data = np.frombuffer(f"{piece}\n".encode(), np.uint8)
            last = np.flatnonzero(data == ord("\n")) - 1
            numbers = self.line_numbers[line : line + len(last)]
            if (
                np.count_nonzero(data == ord(delimiter)) != len(last) * (self.width - 1)
                or spare[data[last]].any()
                or text.may_have_comments(piece)
                or ('"' in piece and '""\n' in piece + "\n")
            ):
                piece = self._fitted_lines(piece, numbers)
            yield piece + "\n", numbers
            start, line = stop, line + len(last)

    def _fitted_lines(self, piece: str, numbers: Sequence[int]) -> str:
        return "\n".join(map(self._fitted, piece.split("\n"), numbers))

    def _fitted(self, line: str, number: int) -> str:
        """A line without comments and spare delimiters. Raises if its width is another."""
        if text.is_comment(line) and not self.is_data(line):
            return ""
        cells = text.split(line, self.delimiter)
        if (bare := text.without_remark(line)) != line:
            before = text.split(bare, self.delimiter)
            # In a cell of words, such as "Pole # 4", the mark is data.
            if len(cells) != self.width or (
                len(before) == self.width and not text.is_word(before[-1])
            ):
                line, cells = bare, before
        if not any(cells):
            return ""
        may_be_aligned = self.delimiter == "\t" and '"' not in line
        if may_be_aligned and len(cells) != self.width == len(line.split()):
            return "\t".join(line.split())  # The tabs only align the numbers.
        if len(cells) < self.width or any(cells[self.width :]):
            hint = "; a quoted cell cannot span lines" if '"' in line else ""
            raise ValueError(
                f"line {number} has {len(cells)} values where {self.width} are expected: "
                f"{text.excerpt(line)}{hint}"
            )
        return line.rsplit(self.delimiter or " ", len(cells) - self.width)[0]


def declared_rows(
    lines: Sequence[str], start: int, count: int, width: int, *, last: bool = False
) -> Rows:
    """The `count` rows that a header promises from `lines[start]` on. `last`: none may follow."""
    taken = lines[start : start + count]
    numbers: Sequence[int] = range(start + 1, start + 1 + len(taken))
    joined = "\n".join(taken)
    if not all(map(str.strip, taken)) or text.may_have_comments(joined):
        numbers = text.content_line_numbers(lines, start)[:count]
        joined = "\n".join(lines[number - 1] for number in numbers)
    if len(numbers) < count:
        raise ValueError(
            f"the header claims {count:,} rows, but {len(numbers):,} follow; the file is truncated "
            "or its header is wrong"
        )
    if last and (extra := text.content_line_numbers(lines, numbers[-1] if numbers else start)):
        raise ValueError(f"the header claims {count:,} rows, but more follow at line {extra[0]}")
    return Rows(joined, numbers, width)


def _without_padding(piece: str, delimiter: str | None) -> str:
    """One space for each run that separates cells, none before a quote, and every quote closed."""
    if delimiter is not None:
        opening = rf"(?<![^\n{delimiter}]) *{_QUOTED}"
        return re.sub(opening, r'\1"', piece) if '"' in piece else piece
    if '"' in piece or not piece.isascii():
        piece = re.sub(rf"(?<!\S){_QUOTED}|[^\S\n]+", lambda m: m[1] + '"' if m[1] else " ", piece)
        return piece.replace(" \n", "\n").replace("\n ", "\n").strip(" ")
    data = np.frombuffer(f"\n{piece}\n".replace("\t", " ").encode(), np.uint8)
    is_gap = data <= ord(" ")
    if not (is_gap[1:] & is_gap[:-1]).any():
        return piece.replace("\t", " ")
    ends = (data == ord(" ")) | (data == ord("\n"))
    squeezed = data[1:][~((data[1:] == ord(" ")) & ends[:-1])]
    return squeezed.tobytes().replace(b" \n", b"\n")[:-1].decode()


def _with_marks_swapped(cells: Any) -> Any:
    """Commas for points and points for commas, so that 1,5 is a number and 1.234 is none."""
    arrow = require("pyarrow", "io")
    valid, offsets, data = cells.buffers()
    swapped = arrow.py_buffer(data.to_pybytes().translate(_SWAPPED_MARKS))
    return arrow.Array.from_buffers(cells.type, len(cells), [valid, offsets, swapped])


def _loses_digits(numbers: Array) -> bool:
    """Whether float32 would move numbers noticeably, and not just back to what was printed."""
    with np.errstate(over="ignore", invalid="ignore"):
        narrow = numbers.astype(np.float32).astype(np.float64)
        spread = np.fmax.reduce(numbers, initial=-np.inf) - np.fmin.reduce(numbers, initial=np.inf)
        # A tenth of a millimetre on a map, or less where degrees span a small area.
        moved = np.abs(narrow - numbers) > np.clip(1e-5 * spread, 1e-6, 1e-4)
        numbers, narrow = numbers[moved], narrow[moved]
        error = np.abs(narrow - numbers)
        for decimals in range(-38, 7):
            step = 10.0**-decimals
            if len(numbers) and step <= np.abs(numbers).max():
                steps = numbers / step
                is_printed = np.abs(steps - np.rint(steps)) <= 1e-15 * np.abs(steps)
                kept = ~(is_printed & (error <= 0.5001 * step))
                numbers, error = numbers[kept], error[kept]
    return len(numbers) > 0
