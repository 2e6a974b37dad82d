"""Descriptions and pictures of a batch."""

import importlib
import textwrap
from collections.abc import Sequence
from typing import Any

from raggedpc._basics import reference_systems
from raggedpc._cloud.selection import Selection
from raggedpc._types import summaries
from raggedpc._types.box_rows import UNSTATED
from raggedpc._types.display import Description
from raggedpc._types.neighbors import Neighbors


class ViewingMethods(Selection):
    def show(
        self,
        color: Any = None,
        *,
        cmap: Any = None,
        boxes: Any = None,
        convention: str = UNSTATED,
        sample: Any = None,
        neighbors: Neighbors | None = None,
        query: int | None = None,
        queries: Any = None,
        up: str | None = None,
        layout: str = "auto",
        point_size: float | None = None,
        max_points: int | None = 1_000_000,
        max_clouds: int | None = 16,
    ) -> Any:
        """An interactive 3D view for Jupyter. It needs the `viz` extra.

        Map coordinates are moved near the origin and a large batch is thinned at random. A caption
        in the view says so. Only the points that are drawn leave a GPU.

        Parameters
        ----------
        color : str or array, optional
            An attribute's name, `"cloud"`, `"x"`, `"y"`, `"z"`, one colour as `"#rrggbb"`, or an
            array of shape (N,), or (N, 3) for RGB or normals. By default the attribute `colors`,
            or else the height; under a sample or neighbours, grey.
        cmap : str or matplotlib colormap, optional
            A qualitative one, such as `"tab20"`, treats the values as categories, and any other as
            a scale. By default bools, text, labels and up to 20 different integers are categories.
        boxes : optional
            Boxes to outline, in any form that `points_in_boxes` takes.
        convention : {"center", "bottom", "kitti_camera"}
            How to read `boxes`, unless they are a `Boxes`, which knows.
        sample : RaggedPointCloud, optional
            Points to draw larger, over these. It has as many clouds as the batch.
        neighbors : Neighbors, optional
            The result of a search in this batch.
        query : int, optional
            The row of `neighbors` to draw. The two go together.
        queries : RaggedPointCloud or array, optional
            The `queries` of that search, if it had any.
        up : {"x", "y", "z", "-x", "-y", "-z"}, optional
            The axis that points up. By default `"z"`, or `"-y"` with `"kitti_camera"`.
        layout : {"auto", "together", "apart"}
            Whether the clouds share one frame or stand side by side. `"auto"` parts them if they
            would lie on top of each other, or too far from each other to be seen.
        point_size : float, optional
            In pixels.
        max_points : int or None
            The most points to draw of the batch, and of `sample`. None draws all.
        max_clouds : int or None
            The most clouds to draw: the first ones, or from the query's cloud on. None draws all.

        Returns
        -------
        k3d.Plot
            It appears when it ends a notebook cell, or with its `display()`.

        Examples
        --------
        >>> from raggedpc.datasets import simulated_lidar
        >>> scene = simulated_lidar(num_beams=8)
        >>> view = scene.clouds.show("intensity", boxes=scene.boxes)
        >>> [drawn.name for drawn in view.objects][:2]
        ['cloud 0', 'cloud 0: boxes']
        """
        scene = _edge("scene").compose(
            self,
            color=color,
            cmap=cmap,
            boxes=boxes,
            convention=convention,
            sample=sample,
            search=(neighbors, query, queries),
            up=up,
            max_points=max_points,
            max_clouds=max_clouds,
        )
        return _edge("interactive").draw(scene, layout, point_size)

    def plot(
        self,
        color: Any = None,
        *,
        view: str = "top",
        cmap: Any = None,
        boxes: Any = None,
        convention: str = UNSTATED,
        sample: Any = None,
        neighbors: Neighbors | None = None,
        query: int | None = None,
        queries: Any = None,
        up: str | None = None,
        layout: str = "apart",
        ax: Any = None,
        legend: bool = True,
        point_size: float | None = None,
        max_points: int | None = 250_000,
        max_clouds: int | None = 16,
    ) -> tuple[Any, list[Any]]:
        """A still picture with a panel per cloud, in true coordinates. It needs the `viz` extra.

        All panels share one colour scale. The title of a thinned cloud says how many of its points
        are drawn. The parameters that are not listed here are those of `show`.

        Parameters
        ----------
        view : {"top", "side", "front"}
            With z up, these plot x and y, x and z, and y and z. Nearer points cover farther ones.
        layout : {"apart", "together", "auto"}
            A panel per cloud, or all clouds in one. `"auto"` puts tiles in one.
        ax : matplotlib Axes, or one per panel, optional
            Where to draw. By default in a new pyplot figure.
        legend : bool
            Whether to explain the colours, with a colour bar or a list of categories.
        point_size : float, optional
            The diameter in typographic points. By default it suits the number of points.

        Returns
        -------
        figure : matplotlib.figure.Figure
        axes : list of matplotlib.axes.Axes
            One per panel.

        Examples
        --------
        >>> import io
        >>> from raggedpc.datasets import simulated_lidar
        >>> scene = simulated_lidar(num_beams=8)
        >>> figure, axes = scene.clouds.plot("labels", boxes=scene.boxes)
        >>> figure.savefig(io.BytesIO(), format="png")
        >>> len(axes)
        2
        """
        scene = _edge("scene").compose(
            self,
            color=color,
            cmap=cmap,
            boxes=boxes,
            convention=convention,
            sample=sample,
            search=(neighbors, query, queries),
            up=up,
            max_points=max_points,
            max_clouds=max_clouds,
        )
        return _edge("still").draw(scene, view, ax, legend, point_size, layout)

    def _describe(self) -> Description:
        totals = [
            summaries.counted(len(self), "cloud"),
            summaries.counted(self.num_points, "point"),
        ]
        facts = [
            ("sizes", summaries.sizes(self.row_splits)),
            ("bounds", summaries.bounds(self.points)),
            ("attributes", summaries.fields(self.attributes)),
            ("crs", self._systems()),
        ]
        return Description([*totals, str(self.points.dtype), self.device], facts, self._files())

    def _systems(self) -> str:
        stated = (entry.get("crs") for entry in self._metadata or ())
        try:
            systems = reference_systems.distinct(crs for crs in stated if crs is not None)
        except ImportError:  # Only pyproj could tell that two spellings mean the same.
            return "several"
        if len(systems) != 1:
            return "several" if systems else ""
        return textwrap.shorten(reference_systems.describe(systems[0]), 160, placeholder="...")

    def _files(self) -> list[Sequence[str]]:
        """A table of the first and last clouds, if they come from files."""
        if self._metadata is None:
            return []
        rows: list[Sequence[str]] = [["cloud", "points", "file"]]
        for span in summaries.edge_spans(self.row_splits):
            if span is None:
                rows.append([summaries.GAP] * 3)
            else:
                cloud, start, stop = span
                name = summaries.file_name(self._metadata[cloud])
                rows.append([f"{cloud:,}", f"{stop - start:,}", name])
        return rows if any(row[2] not in ("", summaries.GAP) for row in rows[1:]) else []


def _edge(name: str) -> Any:
    return importlib.import_module(f"raggedpc._viz.{name}")
