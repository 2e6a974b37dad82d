"""Dividing space into tiles, and finding the points in and around each."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from raggedpc._io.scan import Array

_Triple = tuple[float, float, float]

# A distance test in float32 accepts offsets that exceed its radius by a few parts in 2**24.
_SLACK = 1.00001
# Beyond this many tiles from the origin, float64 no longer tells a point's tile to within one.
_MOST_TILES_ALONG = 2.0**50
# A halo of this many tile widths already copies each point 81 times.
_WIDEST_HALO = 4
# A balanced tile is not cut if it spans fewer halos than this: its halves would be mostly halo.
_NARROWEST_CUT = 4
# Or than this, if it is so crowded that memory counts for more than time.
_NARROWEST_CROWDED_CUT = 1.5


class Tile(NamedTuple):
    """A box that owns the points with `low <= p < high`."""

    low: _Triple = (-math.inf,) * 3
    high: _Triple = (math.inf,) * 3

    def between(self, axis: int, low: float, high: float) -> Tile:
        lows, highs = list(self.low), list(self.high)
        lows[axis], highs[axis] = low, high
        return Tile((lows[0], lows[1], lows[2]), (highs[0], highs[1], highs[2]))

    def owns(self, points: Array) -> Array:
        inside = np.ones(len(points), np.bool_)
        for values, low, high in zip(points.T, self.low, self.high, strict=True):
            # A Python float would be rounded to the points' dtype.
            if low > -math.inf:
                inside &= values >= np.float64(low)
            if high < math.inf:
                inside &= values < np.float64(high)
        return inside

    def reaches(self, points: Array, reach: float) -> Array:
        """Which points are in it or in its halo."""
        low = [side - reach for side in self.low]
        high = [math.nextafter(side + reach, math.inf) for side in self.high]
        return Tile((low[0], low[1], low[2]), (high[0], high[1], high[2])).owns(points)


class Tiling(Protocol):
    def members(self, points: Array) -> Iterator[tuple[Tile, Array]]:
        """Each tile that has some of the points in it or in its halo, and their ascending rows."""


def reach_of(distance: float, dtype: np.dtype[np.floating]) -> float:
    """An offset along one axis that no pair exceeds if it tests as within `distance`."""
    underflowing = 2 * math.sqrt(np.finfo(dtype).tiny)
    return max(distance, underflowing) * _SLACK if distance else 0.0


def check_tile_size(tile_size: float, halo: float, name: str) -> None:
    if halo > _WIDEST_HALO * tile_size:
        raise ValueError(
            f"tile_size must be at least {name} / {_WIDEST_HALO} = {halo / _WIDEST_HALO:g}, got "
            f"{tile_size:g}; tiles work best at a hundred times {name} or more"
        )


@dataclass(frozen=True)
class Squares:
    """Squares in x and y, of any height, with their corners at the multiples of `size`."""

    size: float
    reach: float

    def members(self, points: Array) -> Iterator[tuple[Tile, Array]]:
        x, y, _ = _axes(points)
        for west, east, strip in self._strips(x, np.arange(len(x)), -math.inf, math.inf):
            for south, north, rows in self._strips(y, strip, -math.inf, math.inf):
                yield Tile().between(0, west, east).between(1, south, north), rows

    def _strips(
        self, axis: Array, rows: Array, first: float, last: float
    ) -> Iterator[tuple[float, float, Array]]:
        """The strips numbered `first` to `last`, by halving, so that empty ones cost nothing."""
        if len(rows) == 0:
            return
        if first < last:
            values = axis[rows]
            first = max(first, self._strip_at(float(values.min()) - self.reach) - 1)
            last = min(last, self._strip_at(float(values.max()) + self.reach) + 1)
        if first == last:
            yield first * self.size, (first + 1) * self.size, rows
            return
        middle = (first + last + 1) // 2
        below, above = _sides(values, middle * self.size, self.reach)
        yield from self._strips(axis, rows[below], first, middle - 1)
        yield from self._strips(axis, rows[above], middle, last)

    def _strip_at(self, coordinate: float) -> int:
        if not abs(coordinate / self.size) < _MOST_TILES_ALONG:
            raise ValueError(
                f"tile_size is {self.size:g}, which is too small for a coordinate of "
                f"{coordinate:g}; give at least {abs(coordinate) / _MOST_TILES_ALONG:.1g}, or "
                "crop stray points first"
            )
        return math.floor(coordinate / self.size)


class _Cut(NamedTuple):
    axis: int
    plane: float
    below: _Cut | Tile
    above: _Cut | Tile


class Balanced:
    """Boxes with about equal shares of the points, however dense or far apart those are."""

    def __init__(
        self, sample: Array, num_tiles: int, reach: float, crowd: float = math.inf
    ) -> None:
        """A tile with more than `crowd` points of the sample is crowded."""
        self._reach, self._crowd = reach, crowd
        self._root = self._divide(Tile(), sample.astype(np.float64), num_tiles)

    def members(self, points: Array) -> Iterator[tuple[Tile, Array]]:
        axes = _axes(points)
        pending = [(self._root, np.arange(len(points)))]
        while pending:
            node, rows = pending.pop()
            if len(rows) == 0:
                continue
            if isinstance(node, Tile):
                yield node, rows
            else:
                below, above = _sides(axes[node.axis][rows], node.plane, self._reach)
                pending += [(node.above, rows[above]), (node.below, rows[below])]

    def _divide(self, tile: Tile, sample: Array, num_tiles: int) -> _Cut | Tile:
        if num_tiles < 2 or len(sample) < 2:
            return tile
        # Deciles, so that stray points do not choose the axis.
        share = num_tiles // 2 / num_tiles
        low, planes, high = np.quantile(sample, [0.1, share, 0.9], axis=0, method="lower")
        axis = int(np.argmax(high / 2 - low / 2))
        narrowest = _NARROWEST_CROWDED_CUT if len(sample) > self._crowd else _NARROWEST_CUT
        if float(high[axis]) - float(low[axis]) < narrowest * self._reach:
            return tile
        plane = float(planes[axis])
        if plane == low[axis]:  # Many points share this coordinate, and must not all go above.
            plane = math.nextafter(plane, math.inf)
        is_below = sample[:, axis] < plane
        num_below = min(max(round(num_tiles * float(is_below.mean())), 1), num_tiles - 1)
        below = tile.between(axis, tile.low[axis], plane)
        above = tile.between(axis, plane, tile.high[axis])
        return _Cut(
            axis,
            plane,
            self._divide(below, sample[is_below], num_below),
            self._divide(above, sample[~is_below], num_tiles - num_below),
        )


def _axes(points: Array) -> Array:
    return np.ascontiguousarray(points.T, np.float64)


def _sides(values: Array, plane: float, reach: float) -> tuple[Array, Array]:
    """Which values are within reach of the space below the plane, and of that from it upward."""
    below = values <= plane + reach if reach else values < plane
    return below, values >= plane - reach
