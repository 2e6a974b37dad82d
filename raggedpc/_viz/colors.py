"""From one value per point to a colour per point, and a key that explains them."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from raggedpc._basics.color_depth import at_depth
from raggedpc._basics.devices import Array
from raggedpc._basics.errors import require
from raggedpc._types.summaries import shorten
from raggedpc._viz.palettes import LAS_CLASSES, distinct_colors

GREY = "#b4b9c2"
BOX_COLOR = "#e8195b"
SAMPLE_COLOR = "#d9480f"
NEIGHBOR_COLOR = "#1864d6"
QUERY_COLOR = "#111111"

_MAX_CATEGORIES = 20
_LABEL_NAMES = re.compile(r"(^|[\W_])(label|cluster|instance|segment|semantic|cloud|id)s?$", re.I)
# Thinning may miss the smallest clusters, so this much of a numbering is enough.
_NUMBERED_SHARE = 0.9
# Up to here a label picks its colour, which is then the same in every picture.
_MOST_STEADY_LABEL = 1 << 16
# A few stray values would otherwise leave all the others in one colour.
_SCALE_PERCENTILES = (1, 99)


@dataclass(frozen=True)
class Scale:
    label: str
    cmap: Any
    low: float
    high: float


@dataclass(frozen=True)
class Categories:
    label: str
    entries: list[tuple[str, str]]  # a value and its "#rrggbb"; the first few if there are many
    total: int


Key = Scale | Categories | None


def is_hex(color: object) -> bool:
    return isinstance(color, str) and re.fullmatch("#[0-9a-fA-F]{6}", color) is not None


def uniform(color: str, count: int) -> Array:
    return np.tile(np.frombuffer(bytes.fromhex(color[1:]), np.uint8), (count, 1))


def as_hex(rgb: Array) -> str:
    return "#" + bytes(rgb[:3]).hex()


def paint(values: Array, label: str, cmap: Any, *, is_scale: bool = False) -> tuple[Array, Key]:
    """(n, 3) uint8 for host `values` of shape (n,), (n, 3) or (n, 4)."""
    cmap = _as_colormap(cmap)
    if values.ndim == 2:
        return as_rgb(values), None
    if not len(values):
        return uniform(GREY, 0), None
    if values.dtype.kind in "STU":
        is_scale = False
    elif cmap is not None:
        is_scale = cmap.N > _MAX_CATEGORIES
    elif not is_scale:
        is_scale = values.dtype.kind == "f" or not _are_labels(np.unique(values), label)
    if is_scale:
        return _scale(values.astype(np.float64), label, cmap or _default_scale())
    return _categories(values, label, cmap)


def as_rgb(values: Array) -> Array:
    """Floats up to 1, integers of 8 or 16 bits, or normals, whose signs are dropped."""
    return at_depth(np.abs(np.nan_to_num(values[:, :3], posinf=0, neginf=0)), np.uint8)


def _as_colormap(cmap: Any) -> Any:
    matplotlib = require("matplotlib", "viz")
    if cmap is None or isinstance(cmap, matplotlib.colors.Colormap):
        return cmap
    if not isinstance(cmap, str) or cmap not in matplotlib.colormaps:
        raise ValueError(
            f"cmap must be a matplotlib colormap or its name, such as 'viridis', got {cmap!r}"
        )
    return matplotlib.colormaps[cmap]


def _default_scale() -> Any:
    """Viridis without its last yellow, in which small dots vanish on white."""
    colors = _as_colormap("viridis")(np.linspace(0, 0.88, 256))
    return require("matplotlib", "viz").colors.ListedColormap(colors)


def _scale(values: Array, label: str, cmap: Any) -> tuple[Array, Key]:
    rgb, known = uniform(GREY, len(values)), np.isfinite(values)
    if not known.any():
        return rgb, None
    values = values[known]
    low, high = np.percentile(values, _SCALE_PERCENTILES, method="nearest")
    if low == high:
        low, high = values.min(), values.max()
    if low == high:
        low, high = low - max(abs(low), 1) / 2, high + max(abs(high), 1) / 2
    rgb[known] = cmap(((values - low) / (high - low)).clip(0, 1), bytes=True)[:, :3]
    return rgb, Scale(label, cmap, float(low), float(high))


def _are_labels(distinct: Array, name: str) -> bool:
    """Whether these integers name things, and do not measure them."""
    if len(distinct) <= _MAX_CATEGORIES or _is_las_class(name) or _LABEL_NAMES.search(name):
        return True
    is_numbering = distinct[0] == 0 and len(distinct) > _NUMBERED_SHARE * distinct[-1]
    return distinct.dtype.kind == "i" and bool(distinct[0] == -1 or is_numbering)


def _is_las_class(name: str) -> bool:
    return name.lower() == "classification"


def _categories(values: Array, label: str, cmap: Any) -> tuple[Array, Key]:
    distinct, which = np.unique(values, return_inverse=True)
    is_integer = distinct.dtype.kind in "iu"
    slots = np.arange(len(distinct))
    if is_integer and int(distinct[0]) >= -1 and int(distinct[-1]) < _MOST_STEADY_LABEL:
        slots = np.maximum(distinct.astype(np.int64), 0)
    if cmap is None:
        colors = distinct_colors(slots.max() + 1)[slots]
    elif cmap.N > _MAX_CATEGORIES:
        colors = cmap(np.linspace(0, 1, len(distinct)), bytes=True)[:, :3]
    else:
        slots = slots if slots.max() < cmap.N else np.arange(len(distinct))
        colors = cmap(slots % cmap.N, bytes=True)[:, :3]
    names = [shorten(str(value)) for value in distinct[:_MAX_CATEGORIES].tolist()]
    if is_integer:
        colors[distinct == -1] = uniform(GREY, 1)  # the noise of `cluster`
    if is_integer and _is_las_class(label):
        for at in np.flatnonzero(np.isin(distinct, list(LAS_CLASSES))):
            name, color = LAS_CLASSES[int(distinct[at])]
            names[at : at + 1] = [f"{number} {name}" for number in names[at : at + 1]]
            if cmap is None:
                colors[at] = uniform(color, 1)
    entries = [(name, as_hex(color)) for name, color in zip(names, colors, strict=False)]
    return colors[which], Categories(label, entries, len(distinct))
