"""A scene as matplotlib panels."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from raggedpc._basics.devices import Array
from raggedpc._basics.errors import require
from raggedpc._basics.validation import as_flag, as_number
from raggedpc._types.display import printable
from raggedpc._types.summaries import counted
from raggedpc._viz import colors
from raggedpc._viz.orientation import Direction
from raggedpc._viz.placement import share_a_frame
from raggedpc._viz.scene import Panel, Scene

_FIGURE_WIDTH = 10.0  # inches, as are the next two
_MAX_PANEL_HEIGHT = 5.5
_LABEL_HEIGHT = 0.85
_MAX_COLUMNS = 4
# Names are the user's text: a dollar sign in one starts no formula.
_PLAIN = {"parse_math": False, "usetex": False}


def draw(
    scene: Scene, view: str, ax: Any, legend: bool, point_size: float | None, layout: str
) -> tuple[Any, list[Any]]:
    directions, legend = scene.frame.seen_from(view), as_flag(legend, "legend")
    if point_size is not None:
        point_size = as_number(point_size, "point_size", sign="positive")
    omission = scene.omission
    if share_a_frame(scene, layout) and len(scene.panels) > 1:
        scene = replace(scene, panels=[_overlaid(scene.panels)])
    if ax is None:
        figure, axes = _new_figure(scene, directions)
    else:
        axes = _as_axes(ax, len(scene.panels))
        figure = np.ravel(ax)[0].figure
    for panel, target in zip(scene.panels, axes, strict=True):
        _draw_panel(target, panel, directions, point_size)
    if omission:
        figure.suptitle(omission, fontsize="medium")
    if legend and scene.key:
        _draw_key(figure, axes, scene.key)
    return figure, axes


def _overlaid(panels: list[Panel]) -> Panel:
    def joined(part: str) -> Array:
        return np.concatenate([getattr(panel, part) for panel in panels])

    return Panel(
        name=counted(len(panels), "cloud"),
        size=sum(panel.size for panel in panels),
        points=joined("points"),
        rgb=joined("rgb"),
        outlines=joined("outlines"),
        sample=joined("sample"),
        sample_size=sum(panel.sample_size for panel in panels),
        neighborhood=next(filter(None, (panel.neighborhood for panel in panels)), None),
    )


def _new_figure(scene: Scene, directions: tuple[Direction, ...]) -> tuple[Any, list[Any]]:
    pyplot, count = require("matplotlib.pyplot", "viz"), len(scene.panels)
    if not count:
        return pyplot.figure(figsize=(4, 0.5)), []
    plane = [directions[0].axis, directions[1].axis]
    extents = [np.ptp(p.points[:, plane], axis=0) for p in scene.panels if len(p.points)]
    ratios = [height / width for width, height in extents if width > 0]
    ratio = float(np.clip(np.median(ratios or [0.6]), 0.15, 1.5))
    columns = min(count, _MAX_COLUMNS, math.ceil(math.sqrt(count * ratio * 2.5)))
    rows = math.ceil(count / columns)
    columns = math.ceil(count / rows)
    height = min(ratio * (_FIGURE_WIDTH - 1) / columns, _MAX_PANEL_HEIGHT)
    size = (columns * height / ratio + 1.5, rows * (height + _LABEL_HEIGHT))
    figure = pyplot.figure(figsize=size, layout="constrained")
    return figure, [figure.add_subplot(rows, columns, at + 1) for at in range(count)]


def _as_axes(ax: Any, count: int) -> list[Any]:
    axes = list(np.ravel(ax))
    if not axes or not all(isinstance(a, require("matplotlib.axes", "viz").Axes) for a in axes):
        raise TypeError(f"ax must be a matplotlib Axes or a list of them, got {ax!r}")
    if count and len(axes) != count:
        raise ValueError(
            f"ax must have one Axes per cloud, {count}, got {len(axes)}. Pick clouds as in pc[0], "
            'or overlay them with layout="together".'
        )
    return axes[:count]


def _draw_panel(
    ax: Any, panel: Panel, directions: tuple[Direction, ...], point_size: float | None
) -> None:
    right, top, towards = directions
    plane = [right.axis, top.axis]

    def dots(points: Array, diameter: float, color: Any, **style: Any) -> None:
        ax.scatter(*points[:, plane].T, diameter**2, color=color, linewidths=0, **style)

    def lines(segments: Array, color: str, width: float) -> None:
        collection = require("matplotlib.collections", "viz").LineCollection
        ax.add_collection(collection(segments[..., plane], colors=color, linewidths=width))

    size = point_size or _diameter(ax, len(panel.points))
    far_first = np.argsort(towards.sign * panel.points[:, towards.axis], kind="stable")
    dots(panel.points[far_first], size, panel.rgb[far_first] / 255, rasterized=True)
    if len(panel.sample):
        larger = max(1.4 * size, min(_diameter(ax, len(panel.sample)), 3 * size))
        dots(panel.sample, larger, colors.SAMPLE_COLOR, rasterized=True)
    if len(panel.outlines):
        lines(panel.outlines, colors.BOX_COLOR, 0.8)
    if near := panel.neighborhood:
        dots(near.points, max(1.4 * size, 2.5), colors.NEIGHBOR_COLOR)
        dots(near.query[None], max(3 * size, 9), colors.QUERY_COLOR, marker="*")
    ax.autoscale_view()
    ax.set_aspect("equal", adjustable="datalim")
    for axis, direction in ((ax.xaxis, right), (ax.yaxis, top)):
        axis.set_label_text(direction.name)
        axis.set_inverted(direction.sign < 0)
    ax.locator_params(nbins=5)
    ax.ticklabel_format(useOffset=False, scilimits=(-5, 9))  # map coordinates in full
    ax.tick_params(labelsize="small")
    ax.set_title(f"{printable(panel.name)}\n{panel.caption}", fontsize="medium", **_PLAIN)


def _diameter(ax: Any, count: int) -> float:
    """Dots that would cover about a tenth of the panel, within what the eye can use."""
    area = ax.bbox.width * ax.bbox.height * (72 / ax.figure.dpi) ** 2
    return float(np.clip(math.sqrt(0.12 * area / max(count, 1)), 0.9, 6))


def _draw_key(figure: Any, axes: list[Any], key: colors.Scale | colors.Categories) -> None:
    matplotlib = require("matplotlib", "viz")
    if isinstance(key, colors.Scale):
        scale = matplotlib.cm.ScalarMappable(
            matplotlib.colors.Normalize(key.low, key.high), key.cmap
        )
        bar = figure.colorbar(scale, ax=axes, extend="both", fraction=0.04, pad=0.02, aspect=25)
        bar.set_label(printable(key.label), **_PLAIN)
        bar.ax.tick_params(labelsize="small")
        return
    more = key.total - len(key.entries)
    entries = key.entries + [(f"{more:,} more", "none")] * (more > 0)
    last_of_top_row = max(axes, key=lambda ax: (ax.bbox.y1, ax.bbox.x1))
    legend = last_of_top_row.legend(
        [matplotlib.lines.Line2D([], [], color=color, marker="o", ls="") for _, color in entries],
        [printable(name) for name, _ in entries],
        title=printable(key.label),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        ncols=math.ceil(len(entries) / 11),
        fontsize="small",
        frameon=False,
    )
    for text in (legend.get_title(), *legend.get_texts()):
        text.set(**_PLAIN)
