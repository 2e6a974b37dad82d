"""``process --survey``: the steps as stages over files that are one cloud."""

from __future__ import annotations

from collections.abc import Sequence

import click

from raggedpc._basics.validation import as_number
from raggedpc._cli.running import Done, Request
from raggedpc._cli.steps import KINDS, Pipeline, Step
from raggedpc._io import sources_of
from raggedpc._io.bulk.into_folder import plan_folder
from raggedpc._io.bulk.naming import distinct, refuse_inputs_as_outputs
from raggedpc.distributed._chain import Chain, Stage
from raggedpc.distributed._halo_stage import HaloStage
from raggedpc.distributed._output import Output
from raggedpc.distributed._poisson_sample import PoissonStage
from raggedpc.distributed._tiling import check_tile_size
from raggedpc.distributed._voxel_stage import VoxelStage

# A step that looks this many times as far as those before it gets tiles of its own, or they would
# have to be run on all of its halo.
_MUCH_FARTHER = 4


def chain_of(pipeline: Pipeline, tile_size: float | None) -> Chain:
    """Raises a usage error for a step that tiles would not give exactly."""
    _check_tiles(tile_size, 0.0)
    stages: list[Stage] = []
    waiting: list[tuple[Step, float]] = []

    def end_stage() -> None:
        if waiting:
            _check_tiles(tile_size, sum(halo for _, halo in waiting))
            name = " ".join(f"--{step.flag}" for step, _ in waiting)
            functions = [(Pipeline([step], pipeline.device), halo) for step, halo in waiting]
            stages.append(HaloStage(name, functions))
            waiting.clear()

    for step in pipeline.steps:
        halo = KINDS[step.flag].halo(**step.arguments)
        if isinstance(halo, str):
            raise click.UsageError(f"--{step.flag} cannot be part of a --survey: {halo}")
        if halo is None:
            end_stage()
            stages.append(_own_stage(step, pipeline.device, tile_size))
            continue
        if 0 < _MUCH_FARTHER * sum(each for _, each in waiting) < halo:
            end_stage()
        waiting.append((step, halo))
        if step.flag == "transform":  # Later halos are measured where the points are then.
            end_stage()
    end_stage()
    recipe = [str(step) for step in pipeline.steps]
    return Chain(stages, tile_size, recipe, _needs(pipeline.steps), Pipeline(pipeline.steps))


def run_chain(chain: Chain, request: Request) -> Done:
    if request.is_folder:
        folder, jobs = plan_folder(
            request.dataset, request.output, request.suffix, request.relative_to
        )
        return Done(
            chain.into_folder(jobs, folder, request.scratch, request.overwrite, request.cluster)
        )
    sources, target = distinct(sources_of(request.dataset)), request.output.absolute()
    refuse_inputs_as_outputs(sources, [target])
    target.parent.mkdir(parents=True, exist_ok=True)
    output = Output(target, request.overwrite, request.scratch, None)
    return Done([chain.into_file(sources, output, request.cluster)])


def _own_stage(step: Step, device: str, tile_size: float | None) -> Stage:
    name, given = f"--{step.flag}", step.arguments
    if step.flag == "voxel":
        return VoxelStage(
            name, Pipeline([step], device), given["voxel_size"], given.get("origin", 0)
        )
    _check_tiles(tile_size, given["radius"])
    return PoissonStage(name, given["radius"], given.get("seed", 0), given.get("priority"))


def _check_tiles(tile_size: float | None, halo: float) -> None:
    try:
        if tile_size is not None:
            check_tile_size(as_number(tile_size, "tile_size", sign="positive"), halo, "the halo")
    except ValueError as error:
        raise click.UsageError(str(error).replace("tile_size", "--tile-size")) from None


def _needs(steps: Sequence[Step]) -> set[str] | None:
    """Voxels mix every attribute."""
    if any(step.flag == "voxel" for step in steps):
        return None
    return {name for step in steps for name in step.attributes}
