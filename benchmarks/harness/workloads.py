"""The inputs that all benchmarks share."""

from __future__ import annotations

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


STANDARD = (street, room, aerial, many_small)
