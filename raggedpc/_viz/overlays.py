"""What is drawn over the points: the outlines of boxes, and one query with its neighbours."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from raggedpc import Neighbors, RaggedArray, RaggedPointCloud
from raggedpc._basics.devices import Array, as_array, require_device, to_host
from raggedpc._basics.errors import OutOfRangeError
from raggedpc._basics.row_splits import rows_of
from raggedpc._basics.validation import as_integer
from raggedpc._ops.box_frames import as_boxes
from raggedpc._ops.queries import query_points

_CORNERS = list(itertools.product((-1, 1), repeat=3))
_EDGES = [
    (a, b) for a, b in itertools.combinations(_CORNERS, 2) if np.count_nonzero(np.add(a, b)) == 2
]
# An arrowhead at half height points along the heading.
_ARROW = [((0.5, side, 0), (1, 0, 0)) for side in (-1, 1)]
_UNIT_OUTLINE = np.array(_EDGES + _ARROW, np.float64)


class Neighborhood(NamedTuple):
    cloud: int
    query: Array  # (3,)
    points: Array  # (k, 3)


def box_outlines(pc: RaggedPointCloud, boxes: Any, convention: str, clouds: range) -> list[Array]:
    """For each of `clouds`, line segments of shape (n, 2, 3), where the searches put the faces."""
    checked = as_boxes(boxes, RaggedArray(pc.points, pc.row_splits), convention, 0.0)
    frames, row_splits, up_axis, _ = checked
    splits = to_host(row_splits[clouds.start : clouds.stop + 1]).tolist()
    return [
        _outline(to_host(frames[start:stop]).astype(np.float64), up_axis)
        for start, stop in itertools.pairwise(splits)
    ]


def _outline(frames: Array, up_axis: int) -> Array:
    frames = frames[:, None, None]
    along, left, up = np.moveaxis(_UNIT_OUTLINE * frames[..., 3:6], -1, 0)
    cos, sin = frames[..., 6], frames[..., 7]
    ends = frames[..., :3] + np.stack([along * cos - left * sin, along * sin + left * cos, up], -1)
    return ends.reshape(-1, 2, 3)[..., [0, 1, 2] if up_axis == 2 else [0, 2, 1]]


def neighborhood(
    pc: RaggedPointCloud, neighbors: Any, query: Any, queries: Any
) -> Neighborhood | None:
    if neighbors is None and query is None and queries is None:
        return None
    if not isinstance(neighbors, Neighbors):
        raise TypeError(
            "neighbors must be the result of radius_search or knn, with query as the row to draw, "
            f"got {type(neighbors).__name__}"
        )
    if query is None:
        raise TypeError("neighbors needs query, the row to draw, as in query=0")
    require_device(neighbors.device, pc.device, "neighbors")
    if neighbors._num_points != pc.num_points or len(neighbors.query_row_splits) != len(pc) + 1:
        raise ValueError(
            f"neighbors must come from a search in this batch of {len(pc)} clouds and "
            f"{pc.num_points:,} points, but it has {len(neighbors.query_row_splits) - 1} and "
            f"{neighbors._num_points:,}"
        )
    others = query_points(RaggedArray(pc.points, pc.row_splits), queries)
    centers = pc.points if others is None else others.values
    if len(centers) != len(neighbors):
        raise ValueError(
            f"neighbors has {len(neighbors):,} rows for {len(centers):,} queries. Pass the same "
            "queries= as to the search."
        )
    query = as_integer(query, "query")
    if query >= len(neighbors):
        raise OutOfRangeError(f"query must be below the {len(neighbors):,} rows, got {query}")
    start, stop = to_host(neighbors.row_splits[query : query + 2]).tolist()
    cloud = rows_of(neighbors.query_row_splits, as_array([query], "query", pc.device))
    found = pc.points[neighbors.indices[start:stop]]
    return Neighborhood(int(to_host(cloud)[0]), to_host(centers[query]), to_host(found))
