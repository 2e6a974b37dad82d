"""A scene as a k3d plot."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from raggedpc._basics.devices import Array
from raggedpc._basics.errors import require
from raggedpc._basics.validation import as_number
from raggedpc._types.display import as_html, printable
from raggedpc._types.summaries import counted, edge_rows, interval
from raggedpc._viz import colors
from raggedpc._viz.placement import Placement, place
from raggedpc._viz.scene import Panel, Scene

_FIELD_OF_VIEW = 35.0  # degrees
_CAMERA_DIRECTION = (-0.3, -0.72, 0.62)  # from the scene: to the right, ahead, up
_ASPECT = 1.6  # of a usual window, whose true shape only the browser knows
_FILL = 0.85
_STRAY_PERCENT = 0.2
_CAPTION_STYLE = (
    "font:12px/1.5 sans-serif;color:#222;background:#ffffffd0;padding:4px 8px;text-align:left;"
    "width:max-content;max-width:28em;white-space:normal;pointer-events:none"
)


def draw(scene: Scene, layout: str = "auto", point_size: float | None = None) -> Any:
    k3d, placement = require("k3d", "viz"), place(scene, layout)
    if point_size is None:
        total = sum(len(panel.points) for panel in scene.panels)
        point_size = float(np.clip(300 / math.sqrt(total or 1), 1.5, 7))
    point_size = as_number(point_size, "point_size", sign="positive")
    plot = k3d.plot(grid_visible=False, camera_auto_fit=False, camera_fov=_FIELD_OF_VIEW)
    plot.camera = _camera(scene, placement.content)
    for panel, origin in zip(scene.panels, placement.origins, strict=True):
        for drawable in _drawables(k3d, panel, origin, point_size):
            plot += drawable
    caption = _caption(scene, placement)
    plot += k3d.text2d(caption, (0.005, 0.005), is_html=True, label_box=False, name="caption")
    return plot


def _drawables(k3d: Any, panel: Panel, origin: Array, size: float) -> Iterator[Any]:
    name = printable(panel.name)

    def moved(points: Array) -> Array:
        return (points.reshape(-1, 3) - origin).astype(np.float32)

    def dots(points: Array, label: str, pixels: float, **color: Any) -> Any:
        # The "dot" shader takes a radius in pixels, so points stay visible at any distance.
        return k3d.points(moved(points), point_size=pixels / 2, shader="dot", name=label, **color)

    def lines(segments: Array, label: str, color: str) -> Any:
        ends, style = moved(segments), {"indices_type": "segment", "shader": "simple"}
        indices = np.arange(len(ends), dtype=np.uint32)
        return k3d.lines(ends, indices, color=_code(color), name=label, **style)

    if len(panel.points):
        packed = panel.rgb.astype(np.uint32) @ np.array([1 << 16, 1 << 8, 1], np.uint32)
        yield dots(panel.points, name, size, colors=packed)
    if len(panel.sample):
        yield dots(panel.sample, f"{name}: sample", size + 3.5, color=_code(colors.SAMPLE_COLOR))
    if len(panel.outlines):
        yield lines(panel.outlines, f"{name}: boxes", colors.BOX_COLOR)
    if near := panel.neighborhood:
        if len(near.points):
            color = _code(colors.NEIGHBOR_COLOR)
            yield dots(near.points, f"{name}: neighbours", size + 2, color=color)
            # The query's own dot is often buried among its neighbours.
            reach = 1.6 * np.abs(near.points - near.query).max()
            cross = near.query + reach * np.stack([-np.eye(3), np.eye(3)], axis=1)
            yield lines(cross, f"{name}: cross", colors.QUERY_COLOR)
        yield dots(near.query, f"{name}: query", size + 9, color=_code(colors.QUERY_COLOR))


def _code(color: str) -> int:
    return int(color[1:], 16)


def _camera(scene: Scene, content: Array) -> list[float]:
    """The eye, its target and the direction of up, for a slanted view of all but stray points."""
    up = scene.frame.up.vector
    outwards = np.array(_CAMERA_DIRECTION) @ [direction.vector for direction in scene.frame]
    outwards /= np.linalg.norm(outwards)
    across = np.cross(up, outwards) / np.linalg.norm(np.cross(up, outwards))
    target = np.percentile(content, [_STRAY_PERCENT, 100 - _STRAY_PERCENT], axis=0).mean(axis=0)
    x, y, depth = np.stack([across, np.cross(outwards, across), outwards]) @ (content - target).T
    slope = _FILL * math.tan(math.radians(_FIELD_OF_VIEW / 2))
    needed = depth + np.maximum(np.abs(x) / _ASPECT, np.abs(y)) / slope
    distance = np.percentile(needed, 100 - _STRAY_PERCENT, method="higher")
    return np.concatenate(
        [target + (distance if distance > 0 else 1) * outwards, target, up]
    ).tolist()


def _caption(scene: Scene, placement: Placement) -> str:
    panels = scene.panels
    lines = [
        "..." if at is None else f"<b>{as_html(panels[at].name)}</b>: {panels[at].caption}"
        for at in edge_rows(len(panels))
    ]
    drawn, total = sum(len(p.points) for p in panels), sum(p.size for p in panels)
    if drawn < total:
        lines.append(f"Thinned at random to {drawn:,} of {counted(total, 'point')}.")
    lines += filter(None, [scene.omission, placement.note, _key(scene.key)])
    body = "<br>".join(lines)
    return f'<div class="tex2jax_ignore mathjax_ignore" style="{_CAPTION_STYLE}">{body}</div>'


def _key(key: colors.Key) -> str:
    def swatch(fill: str, width: int) -> str:
        style = f"display:inline-block;width:{width}em;height:.8em;background:{fill}"
        return f'<span style="{style}"></span>'

    if key is None:
        return ""
    if isinstance(key, colors.Scale):
        stops = ",".join(map(colors.as_hex, key.cmap(np.linspace(0, 1, 9), bytes=True)))
        body = f"{swatch(f'linear-gradient(90deg,{stops})', 8)} {interval(key.low, key.high)}"
    else:
        body = " ".join(f"{swatch(fill, 1)}&nbsp;{as_html(name)}" for name, fill in key.entries)
        if more := key.total - len(key.entries):
            body += f" and {more:,} more"
    return f"{as_html(key.label)} {body}"
