"""``raggedpc info``: what files hold."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import click
import numpy as np

from raggedpc._basics import reference_systems
from raggedpc._basics.errors import USER_ERRORS
from raggedpc._basics.progress import progress
from raggedpc._basics.warning_log import recorded_warnings
from raggedpc._cli import options, report
from raggedpc._io import expand_paths, read_chunks, summarize
from raggedpc._io.formats import holds_batches
from raggedpc._io.storage import Location, StorageOptions
from raggedpc._types.summaries import counted, extremes

_CHUNK_POINTS = 1 << 20
_FACTS = ("clouds", "points", "bounds", "dtype", "attributes", "crs")


@click.command("info")
@options.inputs
@click.option("--header-only", is_flag=True, help="Give what headers claim, and read no points.")
@options.columns
@options.bounds
@options.storage_options
@options.as_json
def command(
    inputs: Sequence[str],
    header_only: bool,
    columns: list[str] | None,
    bounds: options.Corners | None,
    storage_options: StorageOptions,
    as_json: bool,
) -> None:
    """Show the counts, bounds, attributes and CRS of files.

    INPUTS are files, folders, globs or URLs.
    Every point is read, so a damaged file is found.
    """
    if header_only and bounds:
        raise click.UsageError("--bounds needs the points, which --header-only does not read")
    facts_of = _claims if header_only else functools.partial(_measure, bounds=bounds)
    with report.errors_with_flags():
        paths = dict.fromkeys(path.absolute() for path in expand_paths(inputs, storage_options))
    entries = []
    with progress(len(paths)) as bar:
        for path in paths:
            entries.append(_entry(path, columns, facts_of))
            bar.update()
    good = [entry for entry in entries if not entry["error"]]
    totals = {
        "read": len(good),
        "failed": len(entries) - len(good),
        "clouds": sum(entry["clouds"] for entry in good),
        "points": sum(entry["points"] for entry in good),
    }
    report.finish(entries, totals, _lines(good, totals), as_json)


def _entry(path: Location, columns: list[str] | None, facts_of: Callable[..., Any]) -> report.Entry:
    facts, error = dict.fromkeys(_FACTS), None
    with recorded_warnings() as warnings:
        try:
            facts.update(facts_of(path, columns))
        except USER_ERRORS as problem:
            error = str(problem) or type(problem).__name__
    return {"path": str(path), **facts, **report.problems(path, error, map(str, warnings))}


def _claims(path: Location, columns: list[str] | None) -> dict[str, Any]:
    summary = summarize(path, columns=columns)
    box = summary.bounds
    bounds = box.tolist() if box is not None and np.isfinite(box).all() else None
    return {"clouds": len(summary.counts), "points": summary.num_points, "bounds": bounds}


def _measure(
    path: Location, columns: list[str] | None, bounds: options.Corners | None
) -> dict[str, Any]:
    clouds = len(summarize(path).counts) if holds_batches(path) else 1
    facts: dict[str, Any] = {"clouds": clouds, "points": 0}
    low, high, systems = np.full(3, np.inf), np.full(3, -np.inf), list[str]()
    for chunk in read_chunks(path, _CHUNK_POINTS, columns=columns, bounds=bounds):
        facts["points"] += chunk.num_points
        facts["dtype"] = str(chunk.points.dtype)
        facts["attributes"] = {
            name: {"dtype": _type_name(values.dtype), "shape": values.shape[1:]}
            for name, values in chunk.attributes.items()
        }
        systems = reference_systems.distinct([*systems, chunk.metadata[0].get("crs") or ""])
        if chunk.num_points:
            # Not `chunk.bounds()`, which would make this quick command wait for Numba.
            least, greatest = extremes(chunk.points)
            low, high = np.minimum(low, least), np.maximum(high, greatest)
    if facts["points"]:
        facts["bounds"] = [low.tolist(), high.tolist()]
    facts["crs"] = "several" if len(systems) > 1 else max(systems, default="") or None
    return facts


def _type_name(dtype: np.dtype[Any]) -> str:
    return "str" if dtype.kind == "U" else str(dtype)


def _lines(entries: Sequence[report.Entry], totals: report.Entry) -> Iterator[str]:
    for entry in entries:
        yield entry["path"]
        for label, text in _rows(entry):
            yield f"  {label:<12}{text}"
    if len(entries) > 1:
        files, clouds = (
            counted(len(entries), "file"),
            counted(totals["clouds"], "cloud"),
        )
        yield f"{files}, {clouds}, {counted(totals['points'], 'point')}"


def _rows(entry: report.Entry) -> Iterator[tuple[str, str]]:
    if entry["clouds"] != 1:
        yield "clouds", f"{entry['clouds']:,}"
    yield "points", f"{entry['points']:,} {entry['dtype'] or ''}".rstrip()
    digits = 7 if entry["dtype"] == "float32" else 12
    for axis, low, high in zip("xyz", *entry["bounds"] or ((), ()), strict=False):
        yield axis, f"{low:.{digits}g} to {high:.{digits}g}"
    for at, (name, kind) in enumerate((entry["attributes"] or {}).items()):
        shape = "".join(f" x {size}" for size in kind["shape"])
        yield "" if at else "attributes", f"{name}: {kind['dtype']}{shape}"
    if crs := entry["crs"]:
        yield "crs", reference_systems.describe(crs)
