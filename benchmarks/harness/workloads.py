"""The inputs that all benchmarks share."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pytest
from numpy.typing import NDArray

from raggedpc import RaggedPointCloud
from tests import scans

OUTLIER = 1e12
_HUGE = 1_000_000


class MissingDataError(Exception):
    """A real scan, or the library that reads it, is not there."""


@dataclass(frozen=True, eq=False)
class Workload:
    """A batch, as we take it (`batch`) and as peers do (`clouds`), with lengths that suit it."""

    name: str
    points: NDArray[Any]
    row_splits: NDArray[np.int64]
    radius: float  # of a neighbourhood
    spacing: float  # of a sample or of voxels
    priority: NDArray[np.float64] | None = None

    @cached_property
    def batch(self) -> RaggedPointCloud:
        return RaggedPointCloud(self.points, self.row_splits)

    @cached_property
    def clouds(self) -> list[NDArray[Any]]:
        return np.split(self.points, self.row_splits[1:-1])

    @property
    def is_huge(self) -> bool:
        """Whether there is time only to compare its speed, with the peers that may win."""
        return len(self.points) > _HUGE

    def at(self, length: float) -> Workload:
        """The same points, with `length` as both radius and spacing."""
        return replace(self, name=f"{self.name}, r = {length:g}", radius=length, spacing=length)

    def with_outlier(self) -> Workload:
        """The same workload with its last point moved very far away."""
        points = self.points.copy()
        points[-1] = OUTLIER
        return replace(self, points=points)


def equal_splits(num_clouds: int, size: int) -> NDArray[np.int64]:
    return np.arange(num_clouds + 1, dtype=np.int64) * size


def _scan(name: str, load: Callable[[], NDArray[Any]], radius: float, spacing: float) -> Workload:
    try:
        points = np.ascontiguousarray(load()[:, :3])
    except pytest.skip.Exception as reason:
        raise MissingDataError(str(reason)) from None
    return Workload(name, points, equal_splits(1, len(points)), radius, spacing)


def street(number: int = 1) -> Workload:
    """A KITTI sweep: float32, in metres."""
    return _scan("street", lambda: scans.sweep(number), radius=0.3, spacing=0.3)


def room() -> Workload:
    """A laser scan of a room: float32, in metres. It is so dense at the scanner that r is small."""
    return _scan("room", scans.room, radius=0.01, spacing=0.05)


def aerial() -> Workload:
    """An aerial tile: float64 map coordinates, in feet."""
    return _scan("aerial", scans.aerial, radius=6.0, spacing=6.0)


def many_small() -> Workload:
    """512 clouds of 384 points, uniform in the unit cube: float32, about 36 neighbours each."""
    points = np.random.default_rng(0).random((512 * 384, 3), dtype=np.float32)
    return Workload("512 small clouds", points, equal_splits(512, 384), radius=0.32, spacing=0.2)


def shuffled() -> Workload:
    """The street in a random order, as after augmentation, so that no memory access is near."""
    sweep = street()
    points = np.random.default_rng(0).permutation(sweep.points)
    return replace(sweep, name="shuffled street", points=points)


def tiled(size: int = 5_000_000) -> Workload:
    """One cloud of copies of the aerial tile, side by side."""
    tile = aerial()
    copies = -(-size // len(tile.points))
    steps = np.divmod(np.arange(copies), math.ceil(math.sqrt(copies)))
    shifts = np.column_stack([*steps, np.zeros(copies)]) * np.ptp(tile.points, axis=0)
    points = (shifts[:, None] + tile.points).reshape(-1, 3)[:size]
    name = f"aerial, tiled to {size / 1e6:g} million"
    return replace(tile, name=name, points=points, row_splits=equal_splits(1, size))


STANDARD = (street, room, aerial, many_small)
HEADLINE = (*STANDARD, shuffled, tiled)
"""For the operations whose ratios the README gives."""
