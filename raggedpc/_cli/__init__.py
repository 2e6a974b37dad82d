"""The ``raggedpc`` command. Each subcommand is the ``command`` of the module with its name."""

from __future__ import annotations

import importlib
from typing import Any

import click

import raggedpc
from raggedpc._basics.errors import USER_ERRORS

_COMMANDS = ("doctor", "demo", "info", "convert", "process", "merge", "tile", "view", "compile")


class _Commands(click.Group):
    """Imports only the command that is asked for, and turns a user's error into one message."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # as in `raggedpc info | head`: click leaves quietly
        except USER_ERRORS as error:
            raise click.ClickException(str(error) or type(error).__name__) from error


@click.group(
    "raggedpc",
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(raggedpc.__version__, message="raggedpc %(version)s")
def main() -> None:
    """Exact, fast operations on batches of point clouds of any sizes."""
