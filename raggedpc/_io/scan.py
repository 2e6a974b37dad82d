"""What the format modules take and give: plain arrays, and a description of the request."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from raggedpc._io.storage import Location
from raggedpc._io.window import Window

Array = NDArray[Any]


@dataclass(frozen=True)
class Source:
    """A file to read, the names of its columns if it has none, and the attributes to load.

    A format may leave out rows that are outside `window`. Its caller drops the rest of them.
    """

    path: Location
    columns: tuple[str, ...] | None = None
    attributes: tuple[str, ...] | None = None
    window: Window | None = None

    def pick(self, available: Sequence[str]) -> list[str]:
        """The attributes to load, out of those that the file has."""
        if self.attributes is None:
            return list(available)
        missing = [name for name in self.attributes if name not in available]
        if missing:
            raise ValueError(f"attributes asks for {missing}, but the file has {list(available)}")
        return list(self.attributes)


@dataclass(frozen=True)
class Scan:
    """One cloud, or a run of its points, on the host. Coordinates may be non-finite."""

    points: Array
    attributes: Mapping[str, Array]
    metadata: Mapping[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: slice) -> Scan:
        attributes = {name: values[rows] for name, values in self.attributes.items()}
        return Scan(self.points[rows], attributes, self.metadata)

    def take(self, rows: Array) -> Scan:
        attributes = {name: values.take(rows, axis=0) for name, values in self.attributes.items()}
        return Scan(self.points.take(rows, axis=0), attributes, self.metadata)


@dataclass(frozen=True)
class Batch:
    """Any number of clouds on the host: their points end to end, and what divides them."""

    rows: Scan
    row_splits: Array
    metadata: Sequence[Mapping[str, Any]] | None

    def take(self, rows: Array) -> Batch:
        """These ascending rows, each still in its cloud."""
        return Batch(self.rows.take(rows), np.searchsorted(rows, self.row_splits), self.metadata)


@dataclass(frozen=True)
class Summary:
    """What a file says of itself.

    `counts` has an entry per cloud, and includes rows that reading drops as non-finite. `bounds`
    is the `(2, 3)` box that the header claims, or None: it may be stale or rounded.
    """

    counts: tuple[int, ...]
    bounds: Array | None = None

    @property
    def num_points(self) -> int:
        return sum(self.counts)


def join(scans: Sequence[Scan]) -> Scan:
    """The rows of several scans with the same attributes, under the first one's metadata."""
    first = scans[0]
    if len(scans) == 1:
        return first
    attributes = {
        name: _concatenate([scan.attributes[name] for scan in scans]) for name in first.attributes
    }
    return Scan(np.concatenate([scan.points for scan in scans]), attributes, first.metadata)


def batch_of(clouds: Sequence[Scan]) -> Batch:
    """A batch with a cloud for each scan. One without points has no say in the attributes."""
    filled = {number: cloud for number, cloud in enumerate(clouds) if len(cloud)}
    # Colours of two depths would share one array but not one scale.
    kinds = {
        number: {
            name: name == "colors" and array.dtype.name for name, array in it.attributes.items()
        }
        for number, it in filled.items()
    }
    first = next(iter(kinds), 0)
    for number, own in kinds.items():
        if differing := sorted({name for name, _ in own.items() ^ kinds[first].items()}):
            shared = [n for n in own if all(each.get(n) == own[n] for each in kinds.values())]
            raise ValueError(
                f"clouds {first} and {number} differ in the attributes {differing}; pass "
                f"attributes={shared} to load what all share"
            )
    rows = join([*filled.values()] or clouds[:1]) if clouds else Scan(np.empty((0, 3)), {})
    return Batch(rows, np.cumsum([0, *map(len, clouds)]), [cloud.metadata for cloud in clouds])


def _concatenate(parts: Sequence[Array]) -> Array:
    is_mixed = {part.dtype.name for part in parts} == {"int64", "uint64"}
    if is_mixed and all(part.min(initial=0) == 0 for part in parts):
        parts = [part.astype(np.uint64) for part in parts]  # NumPy would round both to float64.
    return np.concatenate(parts)


def runs(count: int, length: int | None) -> Iterator[slice]:
    """Slices of at most `length` that cover `count` rows. No rows still give one, empty."""
    step = length or max(count, 1)
    for start in range(0, max(count, 1), step):
        yield slice(start, min(start + step, count))


@contextmanager
def naming(path: Location) -> Iterator[None]:
    """Put the file's path in front of any ValueError, so that parsers need not know it."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def warn(message: str | Warning) -> None:
    """Warn from the first frame outside the package, however deep this one is."""
    package = str(Path(__file__).parents[1]) + os.sep
    frame, level = sys._getframe(), 1
    while frame.f_back and (
        frame.f_code.co_filename.startswith(package)
        or frame.f_globals.get("__name__") == "contextlib"
    ):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
