"""``raggedpc view``: files as one interactive HTML page."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import click
import numpy as np

import raggedpc
from raggedpc import RaggedPointCloud
from raggedpc._basics.color_depth import is_rgb
from raggedpc._basics.errors import require
from raggedpc._basics.warning_log import recorded_warnings
from raggedpc._cli import options, report
from raggedpc._io import atomic_write, expand_paths, read_chunks, summarize
from raggedpc._io.storage import Location, PathLike, StorageOptions, as_location, exists
from raggedpc._types.display import printable
from raggedpc._types.summaries import counted, file_name
from raggedpc._viz import colors, interactive, page, placement, scene
from raggedpc._viz.orientation import FRAMES

_CHUNK_POINTS = 1_000_000


@click.command("view")
@click.argument("files", nargs=-1, required=True)
@click.option(
    "-o",
    "--output",
    type=options.PathOrUrl(dir_okay=False),
    help="The page to write.  [default: the first file's name with .html, in this folder]",
)
@click.option("--color", help="An attribute, cloud, x, y or z.  [default: colors, else height]")
@click.option("--cmap", help="A matplotlib colormap, such as turbo.")
@click.option("--up", type=click.Choice(list(FRAMES)), default="z", help="The axis that is up.")
@click.option(
    "--layout",
    type=click.Choice(placement.LAYOUTS),
    default="auto",
    help="Whether the clouds share one frame or stand side by side.",
)
@click.option("--point-size", type=click.FloatRange(0, min_open=True), help="In pixels.")
@click.option("--max-points", type=click.IntRange(1), default=1_000_000, help="Thin to this many.")
@click.option("--max-clouds", type=click.IntRange(1), default=64, help="Draw the first this many.")
@options.columns
@options.bounds
@options.storage_options
@click.option("--overwrite", is_flag=True, help="Replace the page if it exists.")
def command(
    files: tuple[str, ...],
    output: PathLike | None,
    color: str | None,
    cmap: str | None,
    up: str,
    layout: str,
    point_size: float | None,
    max_points: int,
    max_clouds: int,
    columns: list[str] | None,
    bounds: options.Corners | None,
    storage_options: StorageOptions,
    overwrite: bool,
) -> None:
    """Write FILES as one HTML page with a 3D view, which works offline.

    FILES may be globs, folders and URLs, in any mix of formats.
    Large files are thinned as they are read.
    """
    require("k3d", "viz")
    paths = expand_paths(files, storage_options)
    output = as_location(output or Path(paths[0].name).with_suffix(".html"), storage_options)
    _require_free(output, overwrite)
    with _in_command_terms(), atomic_write(output, overwrite=overwrite) as stream:
        counts = [summarize(path, columns=columns).counts for path in paths]
        claimed = list(itertools.islice(itertools.chain(*counts), max_clouds))
        if bounds:  # Only reading tells how many points are inside.
            inside = itertools.islice(_clouds(paths, counts, columns, [], bounds), max_clouds)
            claimed = [sum(chunk.num_points for chunk in chunks) for chunks in inside]
        clouds = _clouds(paths, counts, columns, _attributes_for(color), bounds)
        shares = scene.shares_at_one_rate(claimed, max_points)
        thinned = [_thin(chunks, share) for share, chunks in zip(shares, clouds, strict=False)]
        batch = _joined([cloud for cloud, _ in thinned], color)
        drawn = scene.compose(batch, color=color, cmap=cmap, up=up)
        sizes = [size for _, size in thinned]
        panels = [dataclasses.replace(p, size=n) for p, n in zip(drawn.panels, sizes, strict=True)]
        drawn = dataclasses.replace(drawn, panels=panels, num_clouds=sum(map(len, counts)))
        title = paths[0].name + (f" and {len(paths) - 1:,} more" if len(paths) > 1 else "")
        stream.write(page.as_page(interactive.draw(drawn, layout, point_size), title))
    summary = f"{counted(len(panels), 'cloud')}, {counted(sum(sizes), 'point')}"
    if batch.num_points < sum(sizes):
        summary += f", thinned to {batch.num_points:,} (see --max-points)"
    if len(panels) < drawn.num_clouds:
        summary += f". {drawn.omission[:-1]} (see --max-clouds)"
    click.echo(f"Wrote {click.format_filename(str(output))}: {summary}. Open it in a browser.")


@contextlib.contextmanager
def _in_command_terms() -> Iterator[None]:
    """The readers' errors and warnings, with flags in place of Python's arguments."""
    with report.errors_with_flags(), recorded_warnings() as warnings:
        try:
            yield
        except ValueError as error:
            raise ValueError(str(error).replace("attributes asks", "--color asks")) from error
    for warning in dict.fromkeys(map(str, warnings)):
        click.echo(printable(f"Warning: {report.with_flags(warning)}"), err=True)


def _require_free(output: Location, overwrite: bool) -> None:
    if output.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"--output must end in .html, got {output}")
    if exists(output) and not overwrite:
        raise FileExistsError(f"{output} exists; pass --overwrite to replace it, or another -o")


def _attributes_for(color: str | None) -> list[str] | None:
    """What to load. None loads all, since only the file can tell whether it has `colors`."""
    if color is None:
        return None
    return [] if color in ("cloud", *scene.COORDINATES) or colors.is_hex(color) else [color]


def _clouds(
    paths: list[Location],
    counts: list[tuple[int, ...]],
    columns: list[str] | None,
    attributes: list[str] | None,
    bounds: options.Corners | None,
) -> Iterator[Iterable[RaggedPointCloud]]:
    """The chunks of each cloud, read only when they are asked for."""
    for path, own_counts in zip(paths, counts, strict=True):
        if len(own_counts) == 1:
            parts = read_chunks(
                path, _CHUNK_POINTS, columns=columns, attributes=attributes, bounds=bounds
            )
            yield (_named(part, path.name) for part in parts)
        else:
            dataset = raggedpc.open_dataset(
                path, columns=columns, attributes=attributes, bounds=bounds
            )
            shared = file_name({"source": path})
            for at, cloud in enumerate(dataset):
                own = file_name(cloud.metadata[0])
                yield [_named(cloud, f"{path.name} [{at}]" if own in ("", shared) else own)]


def _named(cloud: RaggedPointCloud, name: str) -> RaggedPointCloud:
    return RaggedPointCloud(cloud.points, attributes=cloud.attributes, metadata=[{"source": name}])


def _thin(chunks: Iterable[RaggedPointCloud], count: int) -> tuple[RaggedPointCloud, int]:
    """A uniform sample of a stream, as the points with the lowest random keys, and its length."""
    rng, keys, total = np.random.default_rng(0), np.empty(0), 0
    kept: list[RaggedPointCloud] = []
    for chunk in chunks:
        total += chunk.num_points
        keys = np.concatenate([keys, rng.random(chunk.num_points)])
        both = RaggedPointCloud.concatenate([*kept, chunk])
        pool = RaggedPointCloud(both.points, attributes=both.attributes, metadata=chunk.metadata)
        if len(keys) > count:
            rows = np.sort(np.argpartition(keys, count)[:count])
            pool, keys = pool.select(rows), keys[rows]
        kept = [pool]
    return kept[0], total


def _joined(clouds: list[RaggedPointCloud], color: str | None) -> RaggedPointCloud:
    """One batch with only what colours it, so that the files need not agree in anything else."""
    name = color or "colors"
    values = [cloud.attributes.get(name) for cloud in clouds if cloud.num_points]
    if all(map(is_rgb, values)):
        values = [colors.as_rgb(rgb) for rgb in values]  # each file has its own colour depth
    elif color is None or values[0] is None:
        values = []
    batch = RaggedPointCloud.from_list([cloud.points for cloud in clouds])
    return RaggedPointCloud(
        batch.points,
        batch.row_splits,
        attributes={name: raggedpc.RaggedArray.from_list(values).values} if values else None,
        metadata=[cloud.metadata[0] for cloud in clouds],
    )
