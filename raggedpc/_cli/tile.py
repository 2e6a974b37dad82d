"""``raggedpc tile``: a survey into tiles or training blocks."""

from __future__ import annotations

from functools import partial
from typing import Any

import click

from raggedpc._cli import options
from raggedpc._cli.running import Done, Request, run
from raggedpc._io import sources_of
from raggedpc._io.bulk.into_folder import as_folder
from raggedpc._io.bulk.jobs import require_writer
from raggedpc._io.bulk.naming import distinct, own_suffix
from raggedpc._ops.regrouping import Windows, as_windows
from raggedpc.distributed._cutting import Cut


def _lengths(ctx: click.Context, param: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    try:
        lengths = [float(word) for word in text.split(",")]
        return as_windows(lengths * 2 if len(lengths) == 1 else lengths, None).size
    except ValueError:
        raise click.BadParameter(f"must be a length above 0, or X,Y, got {text!r}") from None


@click.command("tile")
@options.output("A folder. May be a URL.")
@click.option(
    "--size", required=True, metavar="LENGTH", callback=_lengths, help="A tile's side, or X,Y."
)
@click.option(
    "--stride",
    metavar="LENGTH",
    callback=_lengths,
    help="From one tile to the next. Less than the size makes them overlap.  [default: the size]",
)
@click.option("--min-points", type=click.IntRange(1), default=1, help="Leave out tiles with fewer.")
@options.file_format("The format of the tiles.  [default: the first input's]")
@options.working
@options.scratch
def command(size: Any, stride: Any, min_points: int, **settings: Any) -> None:
    """Cut a survey into tiles or training blocks, without holding it in memory.

    INPUTS are files, folders, globs or URLs, and count as one cloud. A tile is named after its
    lowest corner. Run it again to resume: finished tiles are skipped.

    \b
      raggedpc tile strips -o tiles --size 500
      raggedpc tile tiles -o blocks --size 20 --stride 10 --min-points 1000 --format parquet
    """
    run(partial(_cut, as_windows(size, stride), min_points), **settings)


def _cut(windows: Windows, min_points: int, request: Request) -> Done:
    if not request.is_folder:
        raise click.UsageError(f"--output must be a folder, got the file {request.output}")
    sources = distinct(sources_of(request.dataset))
    cut = Cut(windows, min_points, request.suffix or own_suffix(sources[0].path))
    require_writer(cut.suffix)
    folder = as_folder(request.output)
    return Done(
        *cut.into_folder(sources, folder, request.scratch, request.overwrite, request.cluster)
    )
