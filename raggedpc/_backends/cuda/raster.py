"""Steps over a raster, one launch each and no wait. See ``kernels/raster.cu``."""

from collections.abc import Sequence
from typing import Any

from raggedpc._backends.cuda.launcher import Kernel
from raggedpc._basics.devices import Array, namespace

_dilate = Kernel("raster.cu", "dilate")
_relax = Kernel("raster.cu", "relax")


def dilate(raster: Array, links: Array, diagonals: Sequence[bool]) -> Array:
    return _run(_dilate, raster, links, diagonals)


def relax(raster: Array, links: Array, free: Array, rounds: int) -> Array:
    return _run(_relax, raster, links, [free] * rounds)


def _run(step: Kernel, raster: Array, links: Array, settings: Sequence[Any]) -> Array:
    for setting in settings:
        source, raster = raster, namespace(raster).empty_like(raster)
        step(source, links, setting, raster.size, raster, threads=raster.size)
    return raster
