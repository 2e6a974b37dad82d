"""``raggedpc process``: a chain of steps over many files."""

from __future__ import annotations

import re
from functools import partial
from typing import Any

import click

from raggedpc._basics.devices import parse_device
from raggedpc._cli import options
from raggedpc._cli.running import each_file, run
from raggedpc._cli.steps import KINDS, Pipeline, Step, parse_step


class _StepOption(click.Option):
    def __init__(self, flag: str) -> None:
        kind = KINDS[flag]
        bare: dict[str, Any] = {"is_flag": False, "flag_value": ""} if kind.may_be_bare else {}
        super().__init__([f"--{flag}"], multiple=True, metavar=kind.usage, help=kind.help, **bare)
        self.flag = flag


class _Process(click.Command):
    """Hands the steps over as one list in the order typed, which click's values do not keep."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.params.extend(map(_StepOption, KINDS))

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        _, _, typed = self.make_parser(ctx).parse_args(list(args))
        rest = super().parse_args(ctx, args)
        values = {option: iter(ctx.params.pop(str(option.name)) or ()) for option in self._steps()}
        if not ctx.resilient_parsing:
            ctx.params["steps"] = [
                _parse(option, next(values[option]), ctx)
                for option in typed
                if isinstance(option, _StepOption)
            ]
        return rest

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        others = [param for param in self.get_params(ctx) if type(param) is click.Option]
        for title, params in (("Steps", self._steps()), ("Options", others)):
            with formatter.section(title):
                formatter.write_dl([row for each in params if (row := each.get_help_record(ctx))])

    def _steps(self) -> list[_StepOption]:
        return [param for param in self.params if isinstance(param, _StepOption)]


def _parse(option: _StepOption, text: str, ctx: click.Context) -> Step:
    try:
        return parse_step(option.flag, text)
    except (ValueError, TypeError) as error:
        raise click.BadParameter(str(error), ctx, option) from error


@click.command("process", cls=_Process)
@options.writing
@click.option("--device", default="cpu", metavar="cpu|cuda|cuda:N", help="Where the steps run.")
@click.option(
    "--survey",
    is_flag=True,
    help="Treat the inputs as one cloud, so that there are no seams between them. In a folder, "
    "each keeps its format and its header.",
)
@click.option(
    "--tile-size",
    type=float,
    metavar="LENGTH",
    help="How much of a survey a worker holds at a time.  [default: by its density]",
)
@options.scratch
def command(
    steps: list[Step], device: str, survey: bool, tile_size: float | None, **settings: Any
) -> None:
    """Run steps such as cropping, thinning and normals on files.

    INPUTS are files, folders, globs or URLs.
    Steps run in the order given, and may repeat. Their
    settings follow their values, after commas. Run it again to resume: finished files are skipped.

    \b
      raggedpc process scans -o thinned --poisson 0.2,seed=1 --normals k=16
      raggedpc process tiles -o out --survey --poisson 0.5 --ground --height
    """
    if not steps:
        raise click.UsageError("give a step, such as --voxel 0.1, or use `raggedpc convert`")
    if not re.fullmatch(r"cpu|cuda(:\d+)?", device):
        raise click.UsageError(f"--device must be cpu, cuda or cuda:N, got {device!r}")
    if settings["scheduler"] is None:  # A cluster's GPUs are not this machine's.
        try:
            parse_device(device)
        except RuntimeError as error:
            raise click.ClickException(str(error)) from error
    pipeline = Pipeline(steps, device)
    if survey:
        from raggedpc._cli.survey import chain_of, run_chain

        run(partial(run_chain, chain_of(pipeline, tile_size)), **settings)
    elif tile_size is not None or settings["scratch"]:
        raise click.UsageError("--tile-size and --scratch are for a --survey")
    else:
        run(partial(each_file, pipeline), **settings)
