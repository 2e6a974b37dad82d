"""``raggedpc convert``: files into another format."""

from __future__ import annotations

from functools import partial
from typing import Any

import click

from raggedpc._cli import options
from raggedpc._cli.running import each_file, run
from raggedpc._cli.steps import Pipeline


@click.command("convert")
@options.writing
def command(**settings: Any) -> None:
    """Write files in another format.

    INPUTS are files, folders, globs or URLs. Run it again to resume: finished files are skipped.

    \b
      raggedpc convert scan.las -o scan.ply
      raggedpc convert "scans/*.las" -o packed --format laz
      raggedpc convert sweeps -o batch.parquet
    """
    run(partial(each_file, Pipeline()), **settings)
