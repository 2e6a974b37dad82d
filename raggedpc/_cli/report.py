"""What the commands on files tell their user: progress, problems and JSON."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import click

from raggedpc._basics.errors import USER_ERRORS
from raggedpc._io.storage import Location
from raggedpc._types.display import printable
from raggedpc._types.summaries import counted

Entry = Mapping[str, Any]
"""One file in a report. It has at least `path`, `error` and `warnings`."""

# A folder of like files tends to give one warning over and over.
_WARNINGS_SHOWN = 10
_LISTED_NAMES = re.compile(r"\b(columns|attributes)=\[((?:'[^']*'|\.\.\.|, )*)\]")
_FLAGS = (
    (r", as in raggedpc\.open_dataset\(.*?\)", ""),
    (r"pc\.with_attributes\(name=None\) or read\(attributes=\.\.\.\)", "--attributes"),
    (r"raggedpc\.open_dataset\(paths, attributes=\.\.\.\)", "--attributes"),
    (r"\btile_size\b", "--tile-size"),
    (r"\boverwrite=True", "--overwrite"),
    (r"\brelative_to(=| (?=must))", "--relative-to "),
    (r"\b(columns|attributes)(= | (?=must name|has \d|asks for))", r"--\1 "),
)


def with_flags(message: str) -> str:
    """A library message with its keyword arguments spelled as this command's options."""

    def as_option(match: re.Match[str]) -> str:
        return f"--{match[1]} " + shlex.quote(match[2].replace("'", "").replace(", ", ","))

    message = _LISTED_NAMES.sub(as_option, message)
    for keyword, flag in _FLAGS:
        message = re.sub(keyword, flag, message)
    return message


@contextmanager
def errors_with_flags() -> Iterator[None]:
    try:
        yield
    except USER_ERRORS as error:
        lines = with_flags(str(error) or type(error).__name__).split("\n")
        raise click.ClickException("\n".join(map(printable, lines))) from error


def problems(path: Location, error: str | None, warnings: Iterable[str]) -> dict[str, Any]:
    """The part of an entry that every command has."""
    return {
        "error": error and with_flags(error.removeprefix(f"{path}: ")),
        "warnings": [with_flags(warning) for warning in warnings],
    }


def finish(entries: Sequence[Entry], totals: Entry, lines: Iterable[str], as_json: bool) -> None:
    """Print the report, then each problem, and exit with 1 if a file failed."""
    if as_json:
        click.echo(json.dumps({"files": entries, "totals": totals}, indent=2, allow_nan=False))
    else:
        for line in lines:
            click.echo(printable(line))
    warnings = [warning for entry in entries for warning in entry["warnings"]]
    for warning in warnings[:_WARNINGS_SHOWN]:
        click.echo(printable(f"Warning: {warning}"), err=True)
    if len(warnings) > _WARNINGS_SHOWN:
        more = counted(len(warnings) - _WARNINGS_SHOWN, "more warning")
        click.echo(f"And {more}; --json lists them all.", err=True)
    failed = [entry for entry in entries if entry["error"]]
    for entry in failed:
        click.echo(printable(f"Failed: {entry['path']}: {entry['error']}"), err=True)
    if failed:
        raise click.exceptions.Exit(1)
