"""What to draw, on the host: the same for every kind of picture."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from raggedpc import RaggedPointCloud
from raggedpc._basics.color_depth import is_rgb
from raggedpc._basics.devices import Array, as_array, on_own_device, to_device, to_host
from raggedpc._basics.row_splits import splits_from_counts, take
from raggedpc._basics.validation import as_integer, require_rows
from raggedpc._types.box_rows import UNSTATED, unwrap_boxes
from raggedpc._types.summaries import counted, file_name, shorten
from raggedpc._viz import colors, overlays
from raggedpc._viz.orientation import Frame, as_frame

COORDINATES = ("x", "y", "z")
_NO_POINTS = np.empty((0, 3))


@dataclass(frozen=True)
class Panel:
    """One cloud, with whatever is drawn over it."""

    name: str
    size: int  # before thinning
    points: Array
    rgb: Array
    outlines: Array  # (n, 2, 3)
    sample: Array
    sample_size: int
    neighborhood: overlays.Neighborhood | None

    @property
    def caption(self) -> str:
        parts = [_some_of(len(self.points), self.size, "point")]
        if self.sample_size:
            parts.append(_some_of(len(self.sample), self.sample_size, "sample"))
        if self.neighborhood:
            parts.append(counted(len(self.neighborhood.points), "neighbour"))
        return ", ".join(parts)

    def everything(self) -> Array:
        """All that must fit the picture, as (n, 3) float64."""
        parts = [self.points, self.sample, self.outlines.reshape(-1, 3)]
        if self.neighborhood:
            parts += [self.neighborhood.query[None], self.neighborhood.points]
        return np.concatenate(parts, dtype=np.float64)


@dataclass(frozen=True)
class Scene:
    panels: list[Panel]
    key: colors.Key
    frame: Frame
    num_clouds: int  # drawn or not

    @property
    def omission(self) -> str:
        """What to say about the clouds that are not drawn."""
        if len(self.panels) < self.num_clouds:
            return f"Showing {len(self.panels):,} of {self.num_clouds:,} clouds."
        return "" if self.panels else "The batch has no clouds."


@on_own_device
def compose(
    pc: RaggedPointCloud,
    *,
    color: Any = None,
    cmap: Any = None,
    boxes: Any = None,
    convention: str = UNSTATED,
    sample: Any = None,
    search: tuple[Any, Any, Any] = (None, None, None),
    up: str | None = None,
    max_points: int | None = None,
    max_clouds: int | None = None,
) -> Scene:
    """The arguments are those of `show`, with `search` as (neighbors, query, queries)."""
    boxes, convention = unwrap_boxes(boxes, convention)
    frame = as_frame(up, convention)
    budget = _as_limit(max_points, "max_points")
    near = overlays.neighborhood(pc, *search)
    clouds = _clouds_to_draw(len(pc), _as_limit(max_clouds, "max_clouds"), near)
    if color is None and (sample is not None or near):
        color = colors.GREY
    drawn = _Thinned(pc, clouds, budget)
    rgb, key = _colors(pc, drawn, color, cmap, frame)
    marked = None if sample is None else _Thinned(_as_sample(sample, len(pc)), clouds, budget)
    outlines = None if boxes is None else overlays.box_outlines(pc, boxes, convention, clouds)
    metadata = pc.metadata
    panels = [
        Panel(
            name=file_name(metadata[cloud]) or f"cloud {cloud}",
            size=drawn.sizes[at],
            points=drawn.points[drawn.part(at)],
            rgb=rgb[drawn.part(at)],
            outlines=outlines[at] if outlines else np.empty((0, 2, 3)),
            sample=marked.points[marked.part(at)] if marked else _NO_POINTS,
            sample_size=marked.sizes[at] if marked else 0,
            neighborhood=near if near and near.cloud == cloud else None,
        )
        for at, cloud in enumerate(clouds)
    ]
    return Scene(panels, key, frame, len(pc))


def shares_at_one_rate(sizes: Sequence[int], budget: int | None) -> list[int]:
    """How many points each cloud keeps. At different rates, adjacent tiles would show seams."""
    total = sum(sizes)
    if budget is None or total <= budget:
        return list(sizes)
    ends = [end * budget // total for end in itertools.accumulate(sizes, initial=0)]
    shares: list[int] = np.diff(ends).tolist()
    for cloud, size in enumerate(sizes):
        if size and not shares[cloud] and max(shares) > 1:  # No cloud vanishes.
            shares[shares.index(max(shares))] -= 1
            shares[cloud] = 1
    return shares


class _Thinned:
    """The points to draw of some clouds. They are picked on the host and gathered on the device."""

    def __init__(self, pc: RaggedPointCloud, clouds: range, budget: int | None) -> None:
        splits = to_host(pc.row_splits[clouds.start : clouds.stop + 1])
        self.clouds = clouds
        self.sizes: list[int] = np.diff(splits).tolist()
        self.shares = shares_at_one_rate(self.sizes, budget)
        self._splits = splits_from_counts(np.array(self.shares, np.int64))
        # At random, because a stride would beat against the scan lines.
        rng, rows = np.random.default_rng(0), [np.empty(0, np.int64)]
        for (start, stop), share in zip(itertools.pairwise(splits), self.shares, strict=True):
            whole = share == stop - start
            picks = np.arange(share) if whole else rng.choice(stop - start, share, replace=False)
            rows.append(start + np.sort(picks))
        self._rows = to_device(np.concatenate(rows), pc.device)
        self.points = self.fetch(pc.points)

    def fetch(self, values: Array) -> Array:
        return to_host(take(values, self._rows))

    def part(self, at: int) -> slice:
        return slice(self._splits[at], self._splits[at + 1])


def _colors(
    pc: RaggedPointCloud, drawn: _Thinned, color: Any, cmap: Any, frame: Frame
) -> tuple[Array, colors.Key]:
    if color is None:
        if not is_rgb(pc.attributes.get("colors")):
            heights = frame.up.sign * drawn.points[:, frame.up.axis]
            return colors.paint(heights, "-" * (frame.up.sign < 0) + frame.up.name, cmap)
        color = "colors"
    if not isinstance(color, str):
        values = _as_color_values(as_array(color, "color", pc.device), "color", pc.num_points)
        return colors.paint(drawn.fetch(values), "", cmap)
    if color in pc.attributes:
        values = _as_color_values(pc.attributes[color], f"the attribute {color!r}", pc.num_points)
        is_scale = color == "intensity"
        return colors.paint(drawn.fetch(values), shorten(color), cmap, is_scale=is_scale)
    if color in COORDINATES:
        return colors.paint(drawn.points[:, COORDINATES.index(color)], color, cmap)
    if color == "cloud":
        ids = np.repeat(np.array(drawn.clouds, np.int64), drawn.shares)
        return colors.paint(ids, color, cmap)
    if colors.is_hex(color):
        return colors.uniform(color, len(drawn.points)), None
    choices = ", ".join(map(repr, [*pc.attributes, "cloud", *COORDINATES]))
    raise ValueError(f"color must be one of {choices}, '#rrggbb' or an array, got {color!r}")


def _as_color_values(values: Array, name: str, num_points: int) -> Array:
    require_rows(values, name, num_points, "point")
    if values.shape[1:] == (1,):
        values = values.reshape(-1)
    if values.dtype.kind not in "biufSTU":
        raise TypeError(f"{name} must be real numbers, bools or text, got {values.dtype}")
    if values.ndim > 1 and not is_rgb(values):
        raise ValueError(
            f"{name} must have shape (N,), or be numbers of shape (N, 3) for RGB, got "
            f"{values.dtype} of shape {values.shape}. Pass one column of it as color."
        )
    return values


def _as_limit(limit: int | None, name: str) -> int | None:
    return None if limit is None else as_integer(limit, name, minimum=1)


def _as_sample(sample: Any, num_clouds: int) -> RaggedPointCloud:
    if not isinstance(sample, RaggedPointCloud):
        raise TypeError(f"sample must be a RaggedPointCloud, got {type(sample).__name__}")
    if len(sample) != num_clouds:
        raise ValueError(
            f"sample must have as many clouds as the batch, {num_clouds}, got {len(sample)}"
        )
    return sample


def _clouds_to_draw(total: int, limit: int | None, near: overlays.Neighborhood | None) -> range:
    limit = limit or total
    first = near.cloud if near and near.cloud >= limit else 0
    return range(first, min(first + limit, total))


def _some_of(drawn: int, total: int, noun: str) -> str:
    return counted(total, noun) if drawn == total else f"{drawn:,} of {counted(total, noun)}"
