"""Simulated scenes for examples, tests and demos. Nothing is downloaded."""

from __future__ import annotations

import enum
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from raggedpc import RaggedArray, RaggedPointCloud
from raggedpc._basics.validation import as_integer
from raggedpc._types.display import Description, Displayed
from raggedpc._types.summaries import sizes

__all__ = ["SimulatedLidar", "simulated_lidar"]

_Floats = NDArray[np.floating[Any]]
_Triple = tuple[float, float, float]

# The sensor sits at the origin, on the roof of a car. Lengths are in metres.
_GROUND_Z = -1.8
_MAX_RANGE = 60.0
_MAX_CAR_RANGE = 45.0  # a car farther away would have next to no points
_RANGE_NOISE = 0.01
_ELEVATION_DEGREES = (-24.0, 14.0)
_STEPS_PER_BEAM = 30  # 64 beams then fire every 0.19 degrees, as a real sensor does at 10 Hz
_KERB_HEIGHT = 0.14
_PAVEMENT_WIDTH = 4.0
_LEAF_DEPTH = 0.7  # mean distance that a ray travels into a crown before it meets a leaf
_BOX_MARGIN = 4 * _RANGE_NOISE  # a car's box holds all its returns, and none of the road's


class _Label(enum.IntEnum):
    GROUND = 0
    BUILDING = 1
    POLE = 2
    TREE = 3
    CAR = 4


@dataclass(frozen=True, repr=False)
class SimulatedLidar(Displayed):
    """Simulated street sweeps and the boxes of their cars.

    Attributes
    ----------
    clouds : RaggedPointCloud
        One float32 cloud per sweep, in metres, z up, with the sensor at the origin. Its attributes
        are ``intensity`` (float32, 0 to 1) and ``labels`` (int32: 0 ground, 1 building, 2 pole,
        3 tree, 4 car).
    boxes : RaggedArray
        ``(M, 7)`` float32 in the ``"center"`` convention: a row per sweep, a box per car. A car
        that is hidden from the sensor has an empty box.
    """

    clouds: RaggedPointCloud
    boxes: RaggedArray

    def _describe(self) -> Description:
        headline, facts, *_ = self.clouds._description()
        return Description(headline, [*facts, ("boxes", sizes(self.boxes.row_splits))])


def simulated_lidar(num_clouds: int = 2, *, seed: int = 0, num_beams: int = 64) -> SimulatedLidar:
    """Simulate a spinning LiDAR on streets with buildings, lamp posts, trees and cars.

    Each sweep is ray-cast on a street of its own, so the clouds differ in size.

    Parameters
    ----------
    num_clouds : int
        The number of sweeps.
    seed : int
        Chooses the streets. Sweep ``i`` depends only on ``seed``, ``i`` and ``num_beams``.
    num_beams : int
        The resolution. Each beam fires ``30 * num_beams`` times a turn, so a sweep has about
        100,000 points with 64 beams, 6,400 with 16 and 1,600 with 8.

    Returns
    -------
    SimulatedLidar
        The sweeps as ``clouds``, and their cars as ``boxes``.

    Raises
    ------
    TypeError
        If an argument is not an integer.
    ValueError
        If ``num_clouds`` or ``seed`` is negative, or ``num_beams`` is below 1.

    Examples
    --------
    >>> from raggedpc.datasets import simulated_lidar
    >>> scene = simulated_lidar(3, num_beams=8)
    >>> len(scene.clouds), len(scene.boxes), sorted(scene.clouds.attributes)
    (3, 3, ['intensity', 'labels'])
    """
    num_clouds, seed = as_integer(num_clouds, "num_clouds"), as_integer(seed, "seed")
    rays = _rays(as_integer(num_beams, "num_beams", minimum=1))
    returns, boxes = [], []
    for index in range(num_clouds):
        rng = np.random.default_rng([seed, index])
        street = _Street(rng)
        returns.append(_scan(street, rays, rng))
        boxes.append(np.array(street.car_boxes))
    table, boxes_table = _join(returns, 5), _join(boxes, 7)
    clouds = RaggedPointCloud(
        table.values[:, :3].copy(),
        table.row_splits,
        attributes={
            "intensity": table.values[:, 3].copy(),
            "labels": table.values[:, 4].astype(np.int32),
        },
    )
    return SimulatedLidar(clouds, boxes_table)


def _join(rows: list[_Floats], columns: int) -> RaggedArray:
    values = np.concatenate([np.empty((0, columns)), *rows], dtype=np.float32)
    return RaggedArray(values, np.cumsum([0, *map(len, rows)], dtype=np.int64))


@dataclass(frozen=True)
class _Solid:
    """A block, or the ellipsoid inside that block, turned about z."""

    center: _Triple
    size: _Triple
    label: _Label
    reflectance: float
    yaw: float = 0.0
    is_round: bool = False

    def columns(self, num_steps: int) -> NDArray[np.intp]:
        """Return the steps of a turn whose rays may reach this solid."""
        reach, distance = math.hypot(*self.size[:2]) / 2, math.hypot(*self.center[:2])
        if distance <= reach:
            return np.arange(num_steps)
        bearing, spread = math.atan2(self.center[1], self.center[0]), math.asin(reach / distance)
        step = 2 * math.pi / num_steps
        first, last = math.floor((bearing - spread) / step), math.ceil((bearing + spread) / step)
        return np.arange(first, last + 1) % num_steps

    def span(self, rays: _Floats) -> tuple[_Floats, _Floats]:
        """Return the ranges at which rays enter and leave; a miss has no ``enter < leave``."""
        cos, sin = math.cos(self.yaw), math.sin(self.yaw)
        to_unit = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]) * 2 / np.c_[list(self.size)]
        start = -(to_unit @ self.center)[:, None, None]
        heading = np.einsum("ij,jbs->ibs", to_unit, rays)
        with np.errstate(divide="ignore", invalid="ignore"):
            if not self.is_round:
                middle, half = -start / heading, 1 / np.abs(heading)
                return (middle - half).max(axis=0), (middle + half).min(axis=0)
            speed = (heading**2).sum(axis=0)
            middle = -(start * heading).sum(axis=0) / speed
            half = np.sqrt(middle**2 - ((start**2).sum() - 1) / speed)
            return middle - half, middle + half


class _Street:
    """A random street along x, with one crossing, seen from its right-hand lane."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self.solids: list[_Solid] = []
        self.car_boxes: list[tuple[float, ...]] = []
        self.middle_y = 1.9
        self.half_width = rng.uniform(6.4, 8.0)
        self.crossing_x = rng.uniform(12, 22) * rng.choice([-1, 1])
        for side, way in itertools.product((-1, 1), repeat=2):
            self._add_block(side, way)
        self._add_traffic()

    def is_painted(self, x: _Floats, y: _Floats) -> NDArray[np.bool_]:
        """Tell where the road has its dashed middle line and its zebra crossings."""
        across, from_crossing = np.abs(y - self.middle_y), np.abs(x - self.crossing_x)
        dashes = (across < 0.1) & (x % 5 < 3) & (from_crossing > 9)
        zebra = (np.abs(from_crossing - 7) < 1.5) & (y % 1 < 0.5) & (across < self.half_width)
        return np.asarray(dashes | zebra)

    def _stations(self, way: int, first: float, gaps: tuple[float, float]) -> Iterator[float]:
        """Yield x positions at random gaps, from the crossing to the end of the sensor's range."""
        x = self.crossing_x + way * first
        while way * x < _MAX_RANGE + gaps[1]:
            yield x
            x += way * self._rng.uniform(*gaps)

    def _stand(
        self, x: float, y: float, size: _Triple, label: _Label, lift: float = 0.0, **more: Any
    ) -> None:
        """Add a solid whose underside is `lift` above the road."""
        center = (x, y, _GROUND_Z + lift + size[2] / 2)
        more.setdefault("reflectance", self._rng.uniform(0.25, 0.55))
        self.solids.append(_Solid(center, size, label, **more))

    def _add_block(self, side: int, way: int) -> None:
        """Fill one corner of the crossing: pavement, houses, lamps, trees and parked cars."""
        uniform = self._rng.uniform
        kerb_y = self.middle_y + side * self.half_width
        pavement = (2 * _MAX_RANGE, _MAX_RANGE, _KERB_HEIGHT)
        x, y = self.crossing_x + way * (5 + pavement[0] / 2), kerb_y + side * pavement[1] / 2
        self._stand(x, y, pavement, _Label.GROUND, reflectance=0.3)
        for start, end in itertools.pairwise(self._stations(way, 9, (10, 19))):
            size = (abs(end - start) - uniform(0.5, 5), uniform(8, 14), uniform(4, 12))
            y = kerb_y + side * (_PAVEMENT_WIDTH + uniform(0.5, 7) + size[1] / 2)
            self._stand((start + end) / 2, y, size, _Label.BUILDING)
        for count, x in enumerate(self._stations(way, 6.5, (8, 12))):
            if count % 3 == 0:
                self._stand(x, kerb_y + side * 0.6, (0.18, 0.18, 6), _Label.POLE)
                self._stand(x, kerb_y - side * 0.3, (0.25, 2, 0.2), _Label.POLE, lift=6)
            else:
                self._add_tree(x, kerb_y + side * 1.5)
        for x in self._stations(way, 12, (5.8, 11)):
            self._add_car(x, kerb_y - side * 1.2, math.pi * (side > 0))

    def _add_tree(self, x: float, y: float) -> None:
        width, height, trunk = self._rng.uniform((3, 2.8, 2), (4.6, 4.2, 2.8))
        self._stand(x, y, (0.3, 0.3, trunk + 1), _Label.TREE, yaw=self._rng.uniform(0, math.pi))
        self._stand(x, y, (width, width, height), _Label.TREE, lift=trunk, is_round=True)

    def _add_traffic(self) -> None:
        uniform = self._rng.uniform
        for way in (-1, 1):
            self._add_car(way * uniform(30, 42), uniform(-0.2, 0.2), 0)
            self._add_car(-way * uniform(5, 7) + self.crossing_x / 8, 3.7, math.pi)
            y = self.middle_y + way * uniform(11, 15)
            self._add_car(self.crossing_x - way * 2.2, y, -way * math.pi / 2)
        self._add_car(self.crossing_x + 1, -1.2, uniform(-0.9, -0.5))  # turning right

    def _add_car(self, x: float, y: float, yaw: float) -> None:
        if math.hypot(x, y) > _MAX_CAR_RANGE:
            return
        length, width, height, paint = self._rng.uniform((3.9, 1.7, 1.4, 0.3), (4.8, 1.9, 1.7, 0.9))
        yaw = math.remainder(yaw + self._rng.uniform(-0.05, 0.05), 2 * math.pi)
        parts = [  # shift along the heading, size, lift, reflectance
            (0.0, (length, width, 0.62), 0.28, paint),
            (-0.08 * length, (0.55 * length, 0.86 * width, height - 0.9), 0.9, paint / 2),
            (0.3 * length, (0.6, width, 0.2), 0.08, 0.05),
            (-0.3 * length, (0.6, width, 0.2), 0.08, 0.05),
        ]
        for shift, size, lift, reflectance in parts:
            at = (x + shift * math.cos(yaw), y + shift * math.sin(yaw))
            self._stand(*at, size, _Label.CAR, lift, yaw=yaw, reflectance=reflectance)
        roomy = (length + 2 * _BOX_MARGIN, width + 2 * _BOX_MARGIN, height)
        self.car_boxes.append((x, y, _GROUND_Z + height / 2 + _BOX_MARGIN, *roomy, yaw))


def _rays(num_beams: int) -> _Floats:
    """Return unit directions as ``(3, beams, steps)``."""
    elevation = np.radians(np.linspace(*_ELEVATION_DEGREES, num_beams))[:, None]
    azimuth = np.linspace(0, 2 * np.pi, _STEPS_PER_BEAM * num_beams, endpoint=False)
    x, y = np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth)
    return np.stack([x, y, np.broadcast_to(np.sin(elevation), x.shape)])


def _scan(street: _Street, rays: _Floats, rng: np.random.Generator) -> _Floats:
    """Return each ray's first hit as a row of x, y, z, intensity and label, beam after beam."""
    ranges = _GROUND_Z / np.minimum(rays[2], -1e-6)  # rising rays meet the road far out of range
    reflectance = np.where(street.is_painted(rays[0] * ranges, rays[1] * ranges), 0.85, 0.15)
    labels = np.full(ranges.shape, _Label.GROUND)
    for solid in street.solids:
        columns = solid.columns(rays.shape[2])
        enter, leave = solid.span(rays[:, :, columns])
        if solid.is_round:
            enter = enter + rng.exponential(_LEAF_DEPTH, enter.shape)
        beam, step = np.nonzero((enter > 0) & (enter < leave) & (enter < ranges[:, columns]))
        hits = (beam, columns[step])
        ranges[hits] = enter[beam, step]
        reflectance[hits], labels[hits] = solid.reflectance, solid.label
    # Far and dark surfaces return less light, so some of their rays are lost.
    loss = rng.uniform(1e-4, 1e-3) * ranges / reflectance
    seen = (ranges < _MAX_RANGE) & (rng.random(ranges.shape) > loss)
    noise = rng.normal(size=(2, np.count_nonzero(seen))).clip(-3, 3)
    points = rays[:, seen] * (ranges[seen] + _RANGE_NOISE * noise[0])
    intensity = reflectance[seen] * (1 - 0.4 * ranges[seen] / _MAX_RANGE) + 0.02 * noise[1]
    return np.column_stack([*points, intensity.clip(0, 1), labels[seen]])
