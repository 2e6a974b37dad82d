"""Shapes that break careless algorithms, at any number of points. Radius and spacing are 1."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.harness.workloads import OUTLIER, Workload, equal_splits

_DENSITY = 2.0  # points per unit of volume: about 9 neighbours within the radius
_TINY = 4  # points in a tiny cloud


@dataclass(frozen=True)
class Shape:
    """A family of workloads, and the number of points at which it is meant to be measured."""

    name: str
    points: Callable[[np.random.Generator, int], NDArray[Any]]
    row_splits: Callable[[int], NDArray[np.int64]] = lambda size: equal_splits(1, size)
    has_priority: bool = False
    full_size: int = 400_000

    def make(self, size: int) -> Workload:
        points = self.points(np.random.default_rng(0), size).astype(np.float32)
        priority = points[:, 0].astype(np.float64) if self.has_priority else None
        return Workload(self.name, points, self.row_splits(size), 1.0, 1.0, priority)


def _uniform(rng: np.random.Generator, size: int) -> NDArray[Any]:
    return np.asarray(rng.random((size, 3)) * (size / _DENSITY) ** (1 / 3))


def _with_outlier(rng: np.random.Generator, size: int) -> NDArray[Any]:
    return np.concatenate([_uniform(rng, size - 1), np.full((1, 3), OUTLIER)])


def _tiny_splits(size: int) -> NDArray[np.int64]:
    return np.append(np.arange(0, size, _TINY, dtype=np.int64), size)


def _lopsided_splits(size: int) -> NDArray[np.int64]:
    """The middle nine tenths of the points are one cloud."""
    splits = _tiny_splits(size)
    return splits[(splits <= size // 20) | (splits >= size - size // 20)]


def _core_and_tail(rng: np.random.Generator, size: int) -> NDArray[Any]:
    """A Cauchy distribution: its core grows denser and its tail longer with every point."""
    return np.asarray(2 * rng.normal(size=(size, 3)) / np.abs(rng.normal(size=(size, 1))))


def _line(_: np.random.Generator, size: int) -> NDArray[Any]:
    """Each point is within the radius of the next, and of no later one."""
    return np.outer(np.arange(size), [0.75, 0, 0])


def _three_crowds(_: np.random.Generator, size: int) -> NDArray[Any]:
    """The middle crowd reaches both others, which do not reach each other."""
    return np.outer(np.arange(size) % 3, [1, 0, 0])


FAR_OUTLIER = Shape("far outlier", _with_outlier)
TINY_CLOUDS = Shape("clouds of 4 points", lambda rng, n: 2 * rng.random((n, 3)), _tiny_splits)
HUGE_AMONG_TINY = Shape("one huge cloud among tiny ones", _uniform, _lopsided_splits)
EQUAL_POINTS = Shape("equal points", lambda _, n: np.ones((n, 3)), full_size=1_000_000)
DENSE_CORE = Shape("dense core, heavy tail", _core_and_tail)
ALL_IN_RADIUS = Shape("radius covers everything", lambda rng, n: 0.5 * rng.random((n, 3)))
PRIORITY_LINE = Shape("priorities along a line", _line, has_priority=True)
SHUFFLED = Shape("uniform, in no order", _uniform)
BORDER_CROWDS = Shape("crowds of border points", _three_crowds)

SPARSE = (FAR_OUTLIER, TINY_CLOUDS, HUGE_AMONG_TINY)  # pairs within the radius grow as n
CROWDED = (EQUAL_POINTS, DENSE_CORE, ALL_IN_RADIUS)  # pairs within the radius grow as n squared
ALL = SPARSE + CROWDED
