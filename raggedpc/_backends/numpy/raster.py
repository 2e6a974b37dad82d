"""Steps over a raster, as shifted views of its framed patches."""

from collections.abc import Sequence

import numpy as np

from raggedpc._backends.patches import framed, shifted
from raggedpc._basics.devices import Array
from raggedpc._basics.patience import give_up_if_late

_AROUND = [(dy, dx) for dy in (-1, 0, 1) for dx in (-1, 0, 1) if dy or dx]


def dilate(raster: Array, links: Array, diagonals: Sequence[bool]) -> Array:
    raster, is_missing = raster.copy(), np.isnan(raster)
    for with_diagonals in diagonals:
        give_up_if_late()
        frames = framed(raster, links)
        for dy, dx in _AROUND:
            if with_diagonals or not (dy and dx):
                np.fmax(raster, shifted(frames, dy, dx), out=raster)
        raster[is_missing] = np.nan
    return raster


def relax(raster: Array, links: Array, free: Array, rounds: int) -> Array:
    for _ in range(rounds):
        give_up_if_late()
        frames = framed(raster, links)
        has_value = ~np.isnan(frames)
        frames[~has_value] = 0
        total, count = np.zeros(raster.shape), np.zeros(raster.shape, np.uint8)
        with np.errstate(all="ignore"):
            for offset in _AROUND:
                total += shifted(frames, *offset)
                count += shifted(has_value, *offset)
            raster = np.where(free, total / count, raster)
    return raster
