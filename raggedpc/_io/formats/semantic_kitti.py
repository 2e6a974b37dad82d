"""SemanticKITTI's .label: a uint32 for each point of the sweep of the same name."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from raggedpc._io.formats import sweep
from raggedpc._io.scan import Scan, Source, Summary, join
from raggedpc._io.storage import Location

_LABEL = np.dtype([("semantic", "<u2"), ("instance", "<u2")])
_COLUMNS = ("x", "y", "z", "intensity")


def read(source: Source, max_points: int | None) -> Iterator[Scan]:
    scan = join(list(sweep.read(_checked_sweep(source), None)))
    labels = np.frombuffer(source.path.read_bytes(), _LABEL)
    attributes = {**scan.attributes, **{n: labels[n].astype(np.uint16) for n in _LABEL.names or ()}}
    yield replace(scan, attributes={n: attributes[n] for n in source.pick(list(attributes))})


def summarize(source: Source) -> Summary:
    return sweep.summarize(_checked_sweep(source))


def _checked_sweep(source: Source) -> Source:
    found = Source(_sweep_beside(source.path), source.columns or _COLUMNS)
    try:
        count = sweep.summarize(found).num_points
    except ValueError as error:
        raise ValueError(f"its sweep, {found.path}: {error}") from error
    if (size := source.path.stat().st_size) != count * _LABEL.itemsize:
        raise ValueError(
            f"the {count:,} points of {found.path} need {count * _LABEL.itemsize:,} bytes of "
            f"labels, but the file has {size:,}; it is truncated, or belongs to another sweep"
        )
    return found


def _sweep_beside(labels: Location) -> Location:
    name = labels.with_suffix(".bin").name
    folder = labels.parent.absolute()
    above = folder / ".." if folder.name == ".." else folder.parent
    places = [above / "velodyne" / name, folder / name]
    for place in places:
        if place.is_file():
            return place
    raise ValueError(f"a .label file has no points, and neither {places[0]} nor {places[1]} exists")
