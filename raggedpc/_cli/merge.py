"""``raggedpc merge``: files into one cloud."""

from __future__ import annotations

from typing import Any

import click

from raggedpc._cli import options
from raggedpc._cli.running import Done, Request, run
from raggedpc._cli.survey import run_chain
from raggedpc.distributed._chain import Chain


@click.command("merge")
@options.output("One file, with a format's extension. May be a URL.")
@options.working
@options.scratch
def command(**settings: Any) -> None:
    """Join files into one cloud, without holding it in memory.

    INPUTS are files, folders, globs or URLs. They must have the same CRS and attributes.

    \b
      raggedpc merge tiles -o survey.laz
    """
    run(_merge, **settings)


def _merge(request: Request) -> Done:
    if request.is_folder:
        raise click.UsageError(f"--output must be one file, such as all.laz, got {request.output}")
    return run_chain(Chain([]), request)
