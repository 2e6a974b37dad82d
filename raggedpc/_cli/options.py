"""The arguments and options that the commands on files share."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import click

from raggedpc._io import WRITE_SUFFIXES
from raggedpc._io.storage import StorageOptions, Url, as_location
from raggedpc._io.window import as_window

Corners = list[list[float]]
Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def _names(ctx: click.Context, param: click.Parameter, text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]


def _corners(ctx: click.Context, param: click.Parameter, text: str | None) -> Corners | None:
    if text is None:
        return None
    with suppress(ValueError):
        numbers = [float(word) for word in text.split(",")]
        corners = [numbers[: len(numbers) // 2], numbers[len(numbers) // 2 :]]
        as_window(corners)
        return corners
    raise click.BadParameter(
        "must be XMIN,YMIN,XMAX,YMAX or XMIN,YMIN,ZMIN,XMAX,YMAX,ZMAX, with no minimum above its "
        f"maximum, got {text!r}"
    )


def _json_object(ctx: click.Context, param: click.Parameter, text: str | None) -> StorageOptions:
    if text is None:
        return None
    with suppress(ValueError):
        if isinstance(value := json.loads(text), dict):
            return value
    # Without the text, which may hold credentials.
    raise click.BadParameter("""must be a JSON object, such as '{"anon": true}'""")


class PathOrUrl(click.Path):
    """A URL is left as it is, and checked when it is used."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        location = as_location(value)
        return value if isinstance(location, Url) else super().convert(location, param, ctx)


def together(*decorators: Decorator) -> Decorator:
    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


inputs = click.argument("inputs", nargs=-1, required=True)
columns = click.option(
    "--columns",
    metavar="NAME,...",
    callback=_names,
    help="Names for the columns of files that have no header. _ leaves one out.",
)
bounds = click.option(
    "--bounds",
    metavar="XMIN,YMIN,XMAX,YMAX",
    callback=_corners,
    help="Read only the points in this box. With six numbers, each corner also has a z.",
)
storage_options = click.option(
    "--storage-options",
    metavar="JSON",
    callback=_json_object,
    help="""For URLs: the arguments of their fsspec file system, such as '{"anon": true}'.""",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Report as JSON on standard output.")
scratch = click.option(
    "--scratch",
    type=PathOrUrl(exists=True, file_okay=False),
    metavar="FOLDER",
    help="Where a survey's temporary files go.  [default: the output's folder]",
)


def output(text: str) -> Decorator:
    return together(
        inputs, click.option("-o", "--output", required=True, metavar="PATH", help=text)
    )


def file_format(text: str) -> Decorator:
    choice = click.Choice([suffix[1:] for suffix in WRITE_SUFFIXES], case_sensitive=False)
    return click.option("--format", "file_format", type=choice, help=text)


working = together(
    click.option("--overwrite", is_flag=True, help="Replace outputs that are not up to date."),
    columns,
    click.option(
        "--attributes",
        metavar="NAME,...",
        callback=_names,
        help="Load only these attributes; '' loads none.",
    ),
    bounds,
    click.option(
        "--workers",
        type=click.IntRange(min=1),
        metavar="N",
        help="Work on N files or tiles at once, in processes on this machine.",
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Work on a running Dask cluster."),
    storage_options,
    as_json,
)
writing = together(
    output("A folder, for a file per input, or one file with a format's extension. May be a URL."),
    file_format(
        "The format of the files in a folder.  [default: parquet, or the input's in a survey]"
    ),
    click.option(
        "--relative-to",
        type=PathOrUrl(exists=True, file_okay=False),
        metavar="FOLDER",
        help="Keep the inputs' subfolders below this one.",
    ),
    working,
)
