"""Short texts about arrays of any size. They reduce on the device and fetch only the answer."""

import itertools
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from raggedpc._basics.devices import Array, namespace, to_host
from raggedpc._basics.masks import count_true
from raggedpc._basics.row_splits import counts_from_splits

GAP = "..."
_EDGE_ROWS = 3
_ROW_NUMBERS = 8
_MAX_NAMES = 12
_MAX_NAME_LENGTH = 60
# Reducing (N, 3) down its columns is many times slower than reducing rows of this many points.
_POINTS_PER_BLOCK = 1024


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def edge_rows(count: int) -> list[int | None]:
    """The first and last few of `count` rows, with None for those between."""
    if count <= 2 * _EDGE_ROWS + 1:
        return list(range(count))
    return [*range(_EDGE_ROWS), None, *range(count - _EDGE_ROWS, count)]


def edge_spans(row_splits: Array) -> list[tuple[int, int, int] | None]:
    """The number, start and stop of each of the `edge_rows`."""
    rows = edge_rows(len(row_splits) - 1)
    ends = [row + step for row in rows if row is not None for step in (0, 1)]
    found = iter(to_host(row_splits[namespace(row_splits).asarray(ends, np.int64)]).tolist())
    return [None if row is None else (row, next(found), next(found)) for row in rows]


def sizes(row_splits: Array) -> str:
    """Every row's length if there are few, else their `size_range`."""
    counts = counts_from_splits(row_splits)
    if None in edge_rows(len(counts)):
        return size_range(counts)
    return "; ".join(f"{count:,}" for count in to_host(counts).tolist())


def size_range(counts: Array) -> str:
    if not len(counts):
        return ""
    xp = namespace(counts)
    figures = [counts.min(), counts.max(), counts.sum(), count_true(counts == 0)]
    least, most, total, empty = to_host(xp.stack(figures)).tolist()
    if least == most:
        return f"{least:,} each"
    return f"{least:,} to {most:,}, mean {total / len(counts):,.1f}" + (
        f", {empty:,} empty" if empty else ""
    )


def extremes(points: Array) -> tuple[list[float], list[float]]:
    """The least and greatest of each column of (N, C), where N > 0, on any device."""
    xp, columns = namespace(points), points.shape[1]
    whole = len(points) - len(points) % _POINTS_PER_BLOCK
    rest = [points[whole:]]
    if whole:
        blocks = points[:whole].reshape(-1, _POINTS_PER_BLOCK * columns)
        rest += [blocks.min(axis=0).reshape(-1, columns), blocks.max(axis=0).reshape(-1, columns)]
    few = xp.concatenate(rest)
    low, high = to_host(xp.stack([few.min(axis=0), few.max(axis=0)])).tolist()
    return low, high


def bounds(points: Array, axes: Iterable[str] = "xyz") -> str:
    if not len(points):
        return ""
    spans = zip(axes, *extremes(points), strict=True)
    return ", ".join(f"{axis} {interval(low, high)}" for axis, low, high in spans)


def interval(low: float, high: float) -> str:
    """With enough digits to tell the ends apart, even in map coordinates."""
    if isinstance(low, int):
        return f"{low} to {high}"
    reach, width = max(abs(low), abs(high)), high - low
    digits = 7
    if 0 < width < math.inf:
        digits = 4 + max(0, math.ceil(math.log10(reach / width)))
    if 1 <= reach < 1e15:
        digits = max(digits, len(str(int(reach))))
    return f"{low:.{digits}g} to {high:.{digits}g}"


def kind(values: Array, leading: int = 1) -> str:
    """The dtype, and the shape of one entry if it has one."""
    shape = values.shape[leading:]
    return f"{values.dtype} {shape}" if shape else str(values.dtype)


def fields(arrays: Mapping[str, Array], leading: int = 1) -> str:
    first = itertools.islice(arrays.items(), _MAX_NAMES)
    listed = ", ".join(f"{shorten(name)}: {kind(values, leading)}" for name, values in first)
    more = len(arrays) - _MAX_NAMES
    return f"{listed} and {more:,} more" if more > 0 else listed


def file_name(metadata: Mapping[str, Any]) -> str:
    """The name of the file that a cloud came from, any other `source` whole, or nothing."""
    source = str(metadata.get("source", ""))
    return shorten(os.path.basename(source) if os.path.splitext(source)[1] else source)


def shorten(name: str) -> str:
    half = (_MAX_NAME_LENGTH - len(GAP)) // 2
    return name if len(name) <= _MAX_NAME_LENGTH else name[:half] + GAP + name[-half:]


def row_table(values: Array, row_splits: Array, header: Sequence[str]) -> list[Sequence[str]]:
    """The number, length and first entries of each of the `edge_rows`, under `header`."""
    rows = [
        [GAP] * 3
        if span is None
        else [f"{span[0]:,}", f"{span[2] - span[1]:,}", _entries(values[span[1] : span[2]])]
        for span in edge_spans(row_splits)
    ]
    return [header, *rows] if rows else []


def row_preview(table: Sequence[Sequence[str]], width: int = 80) -> str:
    """As many of a `row_table`'s leading rows as fit one line."""
    rows = [row[2] for row in table[1:]]
    leading = rows[:_EDGE_ROWS]
    while len(", ".join(rows)) > width and len(rows) > 1 and leading:
        rows = [*leading, GAP] if len(leading) < len(table) - 1 else rows
        leading = leading[:-1]
    return f"[{', '.join(rows)}]" if rows else ""


def _entries(row: Array) -> str:
    shown = to_host(row[: _ROW_NUMBERS // max(math.prod(row.shape[1:]), 1)])
    texts = [_entry(entry) for entry in shown.tolist()]
    return f"[{', '.join(texts + [GAP] * (len(shown) < len(row)))}]"


def _entry(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_entry, value))}]"
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 100 else f"{value:.10g}"
    return shorten(repr(value))
