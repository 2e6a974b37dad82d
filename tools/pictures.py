"""Draw the manual's pictures into docs/pictures: `python -m tools.pictures [NAME...]`.

All data is simulated, and every result that is shown is computed by raggedpc.
"""

import io
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.patches import Circle, Polygon, Rectangle

import raggedpc
from raggedpc import RaggedArray, RaggedPointCloud
from raggedpc._viz.colors import BOX_COLOR, GREY, NEIGHBOR_COLOR, QUERY_COLOR, SAMPLE_COLOR
from raggedpc._viz.overlays import box_outlines
from raggedpc.datasets import simulated_lidar
from tools.small_png import shrink

FOLDER = Path(__file__).resolve().parents[1] / "docs" / "pictures"
BLUE, ORANGE, GREEN = NEIGHBOR_COLOR, SAMPLE_COLOR, "#2b8a3e"
ROW_COLORS = [BLUE, GREY, ORANGE, GREEN]
NIGHT = "#0d1321"
STYLE = {"font.size": 10, "axes.titlesize": 10, "axes.edgecolor": "#ced4da", "savefig.dpi": 130}
CODE = {"family": "monospace"}
PICTURES: dict[str, Callable[[], Any]] = {}


def picture(draw: Callable[[], Any]) -> Callable[[], Any]:
    PICTURES[draw.__name__.replace("_", "-")] = draw
    return draw


def panels(*titles: str, height: float = 3.4) -> tuple[Any, Any]:
    figure, axes = plt.subplots(1, len(titles), figsize=(9, height), layout="constrained")
    for ax, title in zip(axes, titles, strict=True):
        ax.set(xticks=[], yticks=[])
        ax.set_title(title, **CODE)
        ax.set(xlim=(-0.04, 1.04), ylim=(-0.04, 1.04), aspect="equal")
    return figure, axes


def dots(ax: Any, points: np.ndarray, color: Any = GREY, size: float = 9, **style: Any) -> None:
    ax.scatter(points[:, 0], points[:, 1], size, color, linewidths=0, **style)


def star(ax: Any, points: np.ndarray, color: str = QUERY_COLOR) -> None:
    dots(ax, points, color, 130, marker="*", zorder=5)


def lines(ax: Any, segments: np.ndarray, color: str, width: float = 1, **style: Any) -> None:
    ax.add_collection(LineCollection(segments[..., :2], colors=color, linewidths=width, **style))


def flat(xy: Any) -> RaggedPointCloud:
    return RaggedPointCloud(np.pad(np.asarray(xy, float), [(0, 0), (0, 1)]))


def even(count: int) -> RaggedPointCloud:
    return flat(np.random.default_rng(1).random((count, 2)))


def uneven(count: int) -> RaggedPointCloud:
    """The unit square, with most points crowded towards one corner."""
    rng = np.random.default_rng(2)
    crowd = rng.normal(0.3, 0.11, (count * 2 // 3, 2))
    return flat(np.concatenate([crowd, rng.random((count // 3, 2))])).crop(0, 1)


def cells(ax: Any, x: float, y: float, texts: Any, colors: Any, width: float = 1) -> None:
    """A row of a diagram's boxes, from its left end."""
    for at, (text, color) in enumerate(zip(texts, colors, strict=True)):
        left = x + at * width
        ax.add_patch(Rectangle((left, y - 0.35), width, 0.7, fc=(color, 0.2), ec="white", lw=2))
        ax.text(left + width / 2, y, str(text), ha="center", va="center", **CODE)


def splits_row(ax: Any, y: float, row_splits: np.ndarray, top: float) -> None:
    """Each split, under the place where it cuts."""
    for split in np.unique(row_splits):
        text = ", ".join([str(split)] * np.count_nonzero(row_splits == split))
        ax.plot([split, split], [y + 0.3, top], color=QUERY_COLOR, lw=1.2)
        ax.text(split, y, text, ha="center", va="center", **CODE)


def row_name(ax: Any, y: float, name: str) -> None:
    ax.text(-0.5, y, name, ha="right", va="center", **CODE)


@picture
def data_model() -> Any:
    clouds = [even(count + 3).points[3:] for count in (4, 0, 2, 5)]
    pc = RaggedPointCloud.from_list(clouds)
    figure, ax = plt.subplots(figsize=(9, 3.5), layout="constrained")
    ax.set(xlim=(-3.4, 11.4), ylim=(-3.6, 3.6))
    ax.axis("off")
    for at, (cloud, color) in enumerate(zip(pc, ROW_COLORS, strict=True)):
        left, first = at * 2.8, pc.row_splits[at]
        ax.add_patch(Rectangle((left, 1), 2.6, 2.1, fc=(color, 0.07), ec=color))
        ax.text(left + 1.3, 3.25, f"pc[{at}]", ha="center", **CODE)
        places = np.random.default_rng(at).permutation(6)[: cloud.num_points]
        spots = np.c_[places % 3 * 0.75, places // 3 * 0.85] + cloud.points[:, :2] * 0.35
        spots += [left + 0.3, 1.4]
        dots(ax, spots, color, 40)
        for row, spot in enumerate(spots, first):
            ax.annotate(f"p{row}", spot, (5, 2), textcoords="offset points", size=8, **CODE)
    ax.text(4.1, 2.05, "empty", ha="center", va="center", color="grey")
    colors, rows = [ROW_COLORS[cloud] for cloud in pc.cloud_ids], range(pc.num_points)
    table = {
        "points": [f"p{row}" for row in rows],
        'attributes["label"]': np.random.default_rng(0).integers(1, 9, pc.num_points),
        "cloud_ids": pc.cloud_ids,
    }
    for at, (name, texts) in enumerate(table.items()):
        row_name(ax, -0.85 * at, name)
        cells(ax, 0, -0.85 * at, texts, colors)
    row_name(ax, -2.9, "row_splits")
    splits_row(ax, -2.9, pc.row_splits, 0.45)
    return figure


@picture
def ragged_arrays() -> Any:
    a = RaggedArray([3, 1, 4, 1, 5, 9, 2, 6], [0, 3, 3, 4, 8])
    figure, ax = plt.subplots(figsize=(9, 3.1), layout="constrained")
    ax.set(xlim=(-2.2, 10), ylim=(-5.7, 0.7))
    ax.axis("off")
    row_name(ax, 0, "values")
    cells(ax, 0, 0, a.values, [ROW_COLORS[row] for row in a.row_ids])
    row_name(ax, -1.05, "row_splits")
    splits_row(ax, -1.05, a.row_splits, 0.45)
    columns = {"counts": a.counts, "sum()": a.sum(), "max()": a.max(), "mean()": a.mean().round(2)}
    for at, name in enumerate(columns):
        ax.text(5.35 + 1.2 * at, -2.1, name, ha="center", **CODE)
    for at, (row, color) in enumerate(zip(a, ROW_COLORS, strict=True)):
        y = -2.7 - 0.8 * at
        row_name(ax, y, f"a[{at}]")
        cells(ax, 0, y, row, [color] * len(row))
        cells(ax, 4.75, y, [column[at] for column in columns.values()], [color] * 4, 1.2)
    ax.text(0.1, -3.5, "empty", va="center", color="grey")
    return figure


@picture
def radius_search() -> Any:
    pc, query, r = even(350), np.array([[0.5, 0.5, 0]]), 0.3
    balls = {
        "L2": Circle((0.5, 0.5), r),
        "L1": Polygon(0.5 + r * np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])),
        "Linf": Rectangle((0.5 - r, 0.5 - r), 2 * r, 2 * r),
    }
    figure, axes = panels(*(f'metric="{metric}"' for metric in balls))
    for ax, (metric, ball) in zip(axes, balls.items(), strict=True):
        found = pc.radius_search(r, queries=query, metric=metric).indices
        ball.set(fc=(BLUE, 0.07), ec=BLUE)
        ax.add_patch(ball)
        dots(ax, pc.points)
        dots(ax, pc.points[found], BLUE, 18)
        star(ax, query)
        ax.set_xlabel(f"{len(found)} neighbours")
    return figure


@picture
def poisson() -> Any:
    pc, r = uneven(2400), 0.1
    sample = pc.poisson_sample(r)
    figure, axes = panels("pc", "poisson_sample(r)", "poisson_sample(r)")
    dots(axes[0], pc.points, "#495057", 4)
    axes[0].set_xlabel(f"{pc.num_points:,} points")
    promises = {r / 2: "discs of r/2 never overlap", r: "discs of r cover every point"}
    for ax, (radius, promise) in zip(axes[1:], promises.items(), strict=True):
        dots(ax, pc.points, size=4)
        for center in sample.points:
            ax.add_patch(Circle(center[:2], radius, fc=(ORANGE, 0.08), ec=(ORANGE, 0.4), lw=0.6))
        dots(ax, sample.points, ORANGE, 18, zorder=3)
        ax.set_xlabel(promise)
    return figure


@picture
def detection() -> Any:
    rng = np.random.default_rng(4)
    cars = np.array([[0.27, 0.72, 0, 0.36, 0.17, 1, 0.5], [0.66, 0.3, 0, 0.36, 0.17, 1, 2.4]])
    noise = rng.normal(0, [0.04, 0.04, 0, 0.01, 0.01, 0, 0.15], (14, 7))
    proposals, truth = raggedpc.Boxes(cars.repeat(7, axis=0) + noise), raggedpc.Boxes(cars)
    titles = ["iou(other)", "overlaps(other, min_iou=0.5)", "nms(scores, 0.1)"]
    figure, (pair, matched, thinned) = panels(*titles)

    def outline(ax: Any, shown: Any, color: str, **style: Any) -> None:
        for corners in shown.corners():
            ax.add_patch(Polygon(corners[:4, :2], **{"ec": color, "fc": "none", **style}))

    one, other = (
        raggedpc.Boxes([[x, y, 0, 0.7, 0.36, 1, yaw]])
        for x, y, yaw in ((0.45, 0.45, 0.1), (0.57, 0.56, 0.7))
    )
    outline(pair, one, BLUE, fc=BLUE, alpha=0.4)
    outline(pair, other, ORANGE, fc=ORANGE, alpha=0.4)
    pair.set_xlabel(f"the shared part is {one.iou(other).values[0]:.2f} of the whole")
    for ax in (matched, thinned):
        outline(ax, proposals, GREY)
    outline(matched, proposals.select(proposals.overlaps(truth, min_iou=0.5).counts > 0), BLUE)
    outline(matched, truth, ORANGE, lw=2.5)
    matched.set_xlabel("blue boxes match an orange one")
    outline(thinned, proposals.nms(-np.linalg.norm(noise[:, :2], axis=1), 0.1), BLUE, lw=2.5)
    thinned.set_xlabel("the best of each pile stays")
    return figure


@picture
def boxes() -> Any:
    pc = even(700)
    table = [[0.4, 0.36, 0, 0.6, 0.28, 1, 0.6], [0.56, 0.6, 0, 0.5, 0.22, 1, 2.2]]
    titles = ["points_in_boxes(boxes)", 'roi_pool(..., frame="box")', "a box's columns"]
    figure, (world, own, legend) = panels(*titles)
    inside = pc.points_in_boxes(table)
    dots(world, pc.points, size=6)
    for rows, color, size in zip(inside.gather(pc.points), (BLUE, ORANGE), (30, 10), strict=True):
        dots(world, rows, color, size)
    lines(world, box_outlines(pc, table, "center", range(1))[0], QUERY_COLOR)
    world.set_xlabel("boxes may share points")
    pooled = pc.roi_pool(table, 160, frame="box")
    for box, slots, color, y in zip(table, pooled.points, (BLUE, ORANGE), (0.3, 0.74), strict=True):
        dots(own, slots + np.array([0.5, y, 0]), color, 16)
        upright = [[0.5, y, 0, *box[3:6], 0]]
        lines(own, box_outlines(pc, upright, "center", range(1))[0], QUERY_COLOR)
    own.set_xlabel("centred, with the heading along x")
    yaw, center = 0.6, np.array([0.5, 0.5])
    ahead, left = np.array([np.cos(yaw), np.sin(yaw)]), np.array([-np.sin(yaw), np.cos(yaw)])
    lines(
        legend,
        box_outlines(pc, [[*center, 0, 0.7, 0.36, 1, yaw]], "center", range(1))[0],
        BOX_COLOR,
    )
    lines(legend, center + np.array([[[0, 0], [0.5, 0]], [[0, 0], 0.55 * ahead]]), "grey", ls=":")
    angles = np.linspace(0, yaw, 20)
    legend.plot(0.5 + 0.44 * np.cos(angles), 0.5 + 0.44 * np.sin(angles), color=QUERY_COLOR, lw=1)
    dots(legend, center[None], QUERY_COLOR, 20)
    labels = {"x, y, z": -0.1 * ahead, "dx": 0.25 * left, "dy": -0.42 * ahead, "yaw": (0.46, -0.05)}
    for text, offset in labels.items():
        legend.text(*(center + offset), text, ha="center", va="center", **CODE)
    legend.set_xlabel('convention="center", from above')
    return figure


@picture
def knn() -> Any:
    pc, queries = uneven(220), np.array([[0.3, 0.3, 0], [0.74, 0.72, 0]])
    titles = ["knn(10)", "knn(10, max_distance=0.13)", "interpolate(values, queries)"]
    figure, axes = panels(*titles)
    for ax, reach in zip(axes, (None, 0.13), strict=False):
        found = pc.knn(10, queries=queries, max_distance=reach)
        dots(ax, pc.points)
        for query, row in zip(queries, found.gather(pc.points), strict=True):
            lines(ax, np.stack([row, np.broadcast_to(query, row.shape)], axis=1), BLUE, 0.7)
            dots(ax, row, BLUE, 18)
            if reach:
                ax.add_patch(Circle(query[:2], reach, fc=(BLUE, 0.07), ec=BLUE, lw=0.6))
        star(ax, queries)
        ax.set_xlabel("{} and {} neighbours".format(*found.counts))
    known, side = even(200).farthest_point_sample(30), 40
    values = np.sin(5 * known.points[:, 0]) + np.cos(4 * known.points[:, 1])
    wanted = flat(np.indices((side, side)).reshape(2, -1).T / (side - 1))
    dots(axes[2], wanted.points, known.interpolate(values, wanted), 9, vmin=-2, vmax=2)
    axes[2].scatter(*known.points[:, :2].T, 70, values, vmin=-2, vmax=2, edgecolors="white")
    axes[2].set_xlabel("from the large points to the small")
    return figure


@picture
def sampling() -> Any:
    pc = uneven(2400)
    titles = ["random_sample(60)", "farthest_point_sample(60)", "farthest_point_sample(8)"]
    samples = [pc.random_sample(60), pc.farthest_point_sample(60), pc.farthest_point_sample(8)]
    notes = ["follows the density", "spreads out", "in the order of the picks"]
    figure, axes = panels(*titles)
    for ax, sample, note in zip(axes, samples, notes, strict=True):
        dots(ax, pc.points, size=4)
        dots(ax, sample.points, ORANGE, 22 if ax is not axes[2] else 170)
        ax.set_xlabel(note)
    for pick, point in enumerate(samples[2].points):
        axes[2].text(
            *point[:2], pick, color="white", ha="center", va="center", size=8, weight="bold"
        )
    return figure


@picture
def spatial() -> Any:
    figure, axes = panels("crop(low, high)", "transform(matrix)", "morton_sort(voxel_size)")
    pc = even(500)
    dots(axes[0], pc.points)
    dots(axes[0], pc.crop([0.2, 0.3, 0], [0.85, 0.75, 0]).points, BLUE, 16)
    axes[0].add_patch(Rectangle((0.2, 0.3), 0.65, 0.45, fc=(BLUE, 0.07), ec=BLUE))
    for text, corner, align in (("low", (0.19, 0.24), "right"), ("high", (0.85, 0.78), "left")):
        axes[0].text(*corner, text, ha=align, backgroundcolor="white", **CODE)
    x, y = even(1500).points[:, :2].T
    ell = flat(np.c_[x, y][(x < 0.3) | (y < 0.3)] * [0.3, 0.45] + 0.04)
    matrix, cos, sin = np.eye(4), np.cos(0.6), np.sin(0.6)
    matrix[:2] = [[cos, -sin, 0, 0.68], [sin, cos, 0, 0.35]]
    moved = ell.transform(matrix)
    dots(axes[1], ell.points, size=5)
    dots(axes[1], moved.points, BLUE, 5)
    low, high = moved.bounds()[0, :, :2]
    axes[1].add_patch(Rectangle(low, *(high - low), fill=False, ec=QUERY_COLOR, ls=":"))
    axes[1].text(low[0], high[1] + 0.025, "bounds()", **CODE)
    jitter = even(64).points[:, :2] * 0.3 + 0.35
    ordered = flat((np.indices((8, 8)).reshape(2, -1).T + jitter) / 8).morton_sort(1 / 8).points
    axes[2].plot(*ordered[:, :2].T, color=GREY, lw=1, zorder=0)
    dots(axes[2], ordered, np.arange(64), 30)
    return figure


@picture
def voxels() -> Any:
    pc, size = uneven(75), 0.2
    positions = ("mean", "nearest", "center")
    figure, axes = panels("voxelize(size)", *(f'position="{p}"' for p in positions), height=2.7)
    grid = pc.voxelize(size)
    for ax in axes:
        for corner in grid.coords[:, :2] * size:
            ax.add_patch(Rectangle(corner, size, size, fc=(BLUE, 0.07), ec=(BLUE, 0.4), lw=0.6))
    dots(axes[0], pc.points, grid.inverse % 10, 14, cmap="tab10")
    axes[0].set_xlabel(f"{pc.num_points} points in {len(grid)} voxels")
    for ax, position in zip(axes[1:], positions, strict=True):
        dots(ax, pc.points)
        dots(ax, pc.voxel_downsample(size, position=position).points, ORANGE, 22)
    axes[2].set_xlabel("voxel_downsample(size, position=...)", **CODE)
    return figure


@picture
def trilinear() -> Any:
    side = 5
    place = {"voxel_size": 1 / side, "origin": (0, 0, -0.5 / side)}
    grid = np.random.default_rng(3).random((1, 1, side, side, 1))
    figure, axes = panels("grid", "trilinear_devoxelize(grid)", "trilinear_splat(values)")
    square = {"extent": (0, 1, 0, 1), "origin": "lower", "vmin": 0}
    centers = (np.indices((side, side)).reshape(2, -1).T + 0.5) / side
    axes[0].imshow(grid[0, 0, :, :, 0].T, vmax=1, **square)
    dots(axes[0], centers, "white")
    axes[0].set_xlabel("a value at each voxel's centre")
    pc = even(6000).poisson_sample(0.025)
    read = pc.trilinear_devoxelize(grid, outside="clamp", **place)[:, 0]
    dots(axes[1], pc.points, read, 22, vmin=0, vmax=1)
    axes[1].set_xlabel("read at the points")
    one = flat([[0.45, 0.56]])
    weights = one.trilinear_splat([[1.0]], (side, side, 1), **place)[0, 0, :, :, 0]
    axes[2].imshow(weights.T, cmap="Blues", vmax=1, **square)
    dots(axes[2], centers)
    for center, weight in zip(centers, weights.reshape(-1), strict=True):
        if weight:
            lines(axes[2], np.array([[center, one.points[0, :2]]]), QUERY_COLOR, 0.7)
            axes[2].text(
                center[0],
                center[1] + np.sign(center[1] - 0.56) * 0.05,
                f"{weight:.2f}",
                ha="center",
                va="center",
                size=8,
            )
    dots(axes[2], one.points, ORANGE, 40, zorder=3)
    axes[2].set_xlabel("the same weights, the other way")
    return figure


class Camera:
    """A pinhole at `eye` that looks at `target`, with z up."""

    def __init__(self, eye: Any, target: Any) -> None:
        self.eye = np.array(eye, float)
        ahead = (target - self.eye) / np.linalg.norm(target - self.eye)
        right = np.cross(ahead, [0, 0, 1]) / np.hypot(*ahead[:2])
        self.axes = np.stack([right, np.cross(right, ahead), ahead])

    def project(self, points: np.ndarray) -> np.ndarray:
        """Places in the picture, then depths. What is behind the camera becomes NaN."""
        seen = (points - self.eye) @ self.axes.T
        seen[..., :2] /= np.where(seen[..., 2:] > 1, seen[..., 2:], np.nan)
        return seen

    def dots(self, ax: Any, points: np.ndarray, color: Any, size: float, **style: Any) -> None:
        """Far points first, and smaller."""
        seen = self.project(points)
        order = np.argsort(-seen[:, 2])
        sizes = size * np.clip(np.median(seen[:, 2]) / np.abs(seen[order, 2]), 0.6, 2)
        dots(ax, seen[order], color if isinstance(color, str) else color[order], sizes, **style)

    @staticmethod
    def frame(ax: Any, half_width: float, aspect: float) -> None:
        half_height = half_width / aspect
        ax.set(
            xlim=(-half_width, half_width), ylim=(-half_height, half_height), xticks=[], yticks=[]
        )
        ax.set_aspect("equal", adjustable="box")


def street() -> tuple[RaggedPointCloud, RaggedArray]:
    scene = simulated_lidar(1, seed=3, num_beams=96)
    return scene.clouds, scene.boxes


@picture
def terrain() -> Any:
    rng = np.random.default_rng(0)
    x, y = rng.random((2, 22_000)) * [[120], [70]]
    z = np.zeros(len(x))
    for tree_x, tree_y, tall in rng.uniform([55, 0, 9], [120, 70, 22], (45, 3)):
        crown = tall - 0.35 * ((x - tree_x) ** 2 + (y - tree_y) ** 2)
        z = np.where((crown > tall / 2) & (rng.random(len(x)) < 0.7), np.maximum(z, crown), z)
    for house_x, house_y, half in ((16, 35, 9), (40, 14, 6), (40, 52, 7)):
        inside = (abs(x - house_x) < half) & (abs(y - house_y) < 1.3 * half)
        z = np.where(inside, 9 - 0.4 * abs(x - house_x), z)
    z += 0.1 * x + 3 * np.sin(x / 17) * np.cos(y / 23) + rng.normal(0, 0.05, len(x))
    pc = RaggedPointCloud(np.c_[x, y, z])
    ground = pc.classify_ground()
    height, strip = pc.height_above_ground(ground), abs(y - 35) < 5
    figure, axes = plt.subplots(
        2, 3, figsize=(9, 3.1), layout="constrained", height_ratios=[70, 40]
    )
    views = {
        "z": (z, z, {"cmap": "viridis", "vmin": 0, "vmax": z.max()}),
        "classify_ground()": (z, np.where(ground, ORANGE, GREY), {}),
        "height_above_ground(ground)": (height, height, {"cmap": "viridis", "vmin": 0, "vmax": 22}),
    }
    for (above, beside), (title, (level, color, style)) in zip(axes.T, views.items(), strict=True):
        dots(above, pc.points, color, 3, **style)
        dots(beside, np.c_[x, level][strip], color[strip], 2, **style)
        above.set_title(title, **CODE)
        above.set(xlim=(0, 120), ylim=(0, 70), xticks=[], yticks=[], aspect="equal")
        beside.set(xlim=(0, 120), ylim=(-3, 37), xticks=[], yticks=[], aspect="equal")
    for ax, note in zip(axes[1], ["a strip from the side", "ground in orange", ""], strict=True):
        ax.set_xlabel(note)
    return figure


@picture
def fitting() -> Any:
    pc = street()[0].crop([-17, -16, -3], [17, 16, 9]).voxel_downsample(0.1)
    figure, axes = panels("fit_plane(0.1)", "before", "register(target, 2.0)", height=2.9)
    camera, inliers = Camera((-9, -16, 11), (0, 6.5, 0.5)), pc.fit_plane(0.1).inliers
    near = pc.points[:, 1] > -1
    camera.dots(axes[0], pc.points[near], np.where(inliers, ORANGE, GREY)[near], 1.2)
    camera.frame(axes[0], 0.38, 1.25)
    motion, is_even = np.eye(4), np.arange(pc.num_points) % 2 == 0
    motion[:2] = [[np.cos(0.08), -np.sin(0.08), 0, 1.0], [np.sin(0.08), np.cos(0.08), 0, 0.5]]
    source, target = pc.select(is_even).transform(motion), pc.select(~is_even)
    aligned = source.transform(source.register(target, 2.0).matrices)
    for ax, moved in zip(axes[1:], (source, aligned), strict=True):
        for cloud, color, size in ((target, BLUE, 5), (moved, ORANGE, 1)):
            dots(ax, cloud.crop([-99, -99, -1.4], [99, 99, 1]).points, color, size)
        Camera.frame(ax, 19, 1.25)
    notes = ["inliers in orange", "from above, the target in blue", "the road is not drawn"]
    for ax, note in zip(axes, notes, strict=True):
        ax.set_xlabel(note)
    return figure


@picture
def geometry() -> Any:
    pc = street()[0].crop([-17, -1, -3], [17, 16, 9]).voxel_downsample(0.1)
    titles = ["estimate_normals(k=30)", "local_geometry(k=30)", "cluster(0.5, min_points=5)"]
    figure, axes = panels(*titles, height=2.9)
    shape, things = pc.local_geometry(k=30), pc.select(pc.points[:, 2] > -1.55)
    kinds = np.c_[shape.linearity, shape.planarity, 2 * shape.sphericity].argmax(axis=1)
    labels = things.cluster(0.5, min_points=5)
    camera = Camera((-9, -16, 11), (0, 6.5, 0.5))
    camera.dots(axes[0], pc.points, 0.25 + 0.6 * np.abs(pc.estimate_normals(k=30)), 1.2)
    camera.dots(axes[1], pc.points, np.array([ORANGE, BLUE, GREEN])[kinds], 1.2)
    camera.dots(axes[2], pc.points, "#dee2e6", 1.2)
    camera.dots(axes[2], things.points[labels >= 0], labels[labels >= 0] % 10, 1.2, cmap="tab10")
    notes = ["|x|, |y|, |z| as red, green, blue", "lines orange, planes blue, scatter green"]
    for ax, note in zip(axes, [*notes, "with the ground removed"], strict=True):
        camera.frame(ax, 0.38, 1.25)
        ax.set_xlabel(note)
    return figure


@picture
def readme() -> Any:
    pc, cars = street()
    figure = plt.figure(figsize=(10, 6.1), facecolor=NIGHT)
    whole = figure.add_axes((0, 0.36, 1, 0.64))
    close = [figure.add_axes((0.01 + 0.33 * at, 0.016, 0.32, 0.328)) for at in range(3)]
    outlines = box_outlines(pc, cars, "center", range(1))[0]
    inside = pc.points_in_boxes(cars)
    camera = Camera((-21, -31, 22), (0, 3, -0.8))
    glow = plt.get_cmap("turbo")(np.interp(pc.points[:, 2], [-1.8, -1.6, 7], [0.1, 0.2, 0.9]))
    camera.dots(whole, pc.points, glow, 0.45)
    lines(whole, camera.project(outlines), "#ff7ab8", 0.8)
    camera.frame(whole, 0.74, 10 / (6.1 * 0.64))
    whole.axis("off")
    whole.text(
        0.99, 0.02, "simulated LiDAR", color=GREY, ha="right", transform=whole.transAxes, size=8
    )

    car = cars.values[np.argsort(inside.counts)[-2]]
    patch = pc.crop(car[:3] - 9, car[:3] + np.array([9, 9, 1.2]))
    members = patch.points[patch.points_in_boxes(car[None]).indices]
    query = members[np.argmin(np.linalg.norm(members[:, :2], axis=1))][None]
    marked = {
        "radius_search": (
            patch.points[patch.radius_search(1.2, queries=query).indices],
            "#4dd8ff",
            1.6,
        ),
        "poisson_sample": (patch.poisson_sample(0.35).points, "#ffc94d", 7),
        "points_in_boxes": (members, "#ff7ab8", 1.6),
    }
    towards = -car[:2] / np.linalg.norm(car[:2])
    camera = Camera(car[:3] + np.array([*(8 * towards), 4.5]), car[:3] + np.array([0, 0, 0.15]))
    for ax, (name, (points, color, size)) in zip(close, marked.items(), strict=True):
        camera.dots(ax, patch.points, "#56627d", 1)
        camera.dots(ax, points, color, size)
        camera.frame(ax, 0.47, 1.6)
        ax.set_facecolor("#151d31")
        ax.spines[:].set_visible(False)
        label = {"transform": ax.transAxes, "backgroundcolor": "#151d31", **CODE}
        ax.text(0.03, 0.9, name, color=color, **label)
    star(close[0], camera.project(query), "white")
    lines(
        close[2], camera.project(box_outlines(pc, car[None], "center", range(1))[0][:12]), "white"
    )
    return figure


def main(names: list[str]) -> None:
    if unknown := set(names) - set(PICTURES):
        sys.exit(f"there is no picture {sorted(unknown)}, only {list(PICTURES)}")
    FOLDER.mkdir(exist_ok=True)
    plt.switch_backend("agg")
    with plt.rc_context(STYLE), raggedpc.use_backend("numpy"):
        for name in names or PICTURES:
            figure, png = PICTURES[name](), io.BytesIO()
            figure.savefig(png, format="png")
            plt.close(figure)
            size = (FOLDER / f"{name}.png").write_bytes(shrink(png.getvalue()))
            print(f"{name}.png: {size / 1000:.0f} kB")


if __name__ == "__main__":
    main(sys.argv[1:])
