"""The shape of each point's neighbourhood, and its normal."""

from typing import Any

import numpy as np

from raggedpc._backends import implementation
from raggedpc._backends.protocol.local_geometry import LocalShapes, Shapes
from raggedpc._basics.devices import Array, namespace
from raggedpc._basics.validation import as_triples
from raggedpc._ops.ball import as_ball
from raggedpc._ops.knn import as_k, nearest_in_chunks
from raggedpc._ops.per_point import per_point
from raggedpc._ops.queries import as_queries
from raggedpc._ops.vectors import dot
from raggedpc._types.local_geometry import LocalGeometry
from raggedpc._types.ragged_array import RaggedArray
from raggedpc._types.sound_points import on_sound_points


@on_sound_points
def local_geometry(points: RaggedArray, k: Any, radius: Any) -> LocalGeometry:
    if k is None and radius is None:
        raise ValueError(
            "a neighbourhood needs k, radius or both, and got neither. Try k=16 for the 16 nearest "
            "points, or a radius of a few times the points' spacing."
        )
    k = None if k is None else as_k(k, points)
    ball = None if radius is None else as_ball(radius, points)
    if ball is not None and k == len(points.values):
        k = None  # It caps nothing, and would only make the chunks tiny.
    xp, values = namespace(points.values), points.values
    shapes = Shapes(xp.empty_like(values), xp.empty_like(values), xp.empty(len(values), np.int64))
    backend: LocalShapes = implementation("local_geometry", values)
    if len(values) and k is not None:
        if not backend.describe_nearest(values, points.row_splits, k, ball, shapes):
            radii = None if ball is None else xp.full(1, ball.radius)
            for chunk, pairs in nearest_in_chunks(points, as_queries(points, None, radii), k):
                out = Shapes(*(array[chunk] for array in shapes))
                backend.describe_rows(values, pairs.indices, pairs.row_splits, out)
                del pairs  # before the next chunk is allocated
    elif len(values) and ball is not None:
        backend.describe_balls(values, points.row_splits, ball, shapes)
    return LocalGeometry(**shapes._asdict())


@on_sound_points
def estimate_normals(points: RaggedArray, k: Any, radius: Any, viewpoint: Any) -> Array:
    if viewpoint is not None:
        viewpoint = as_triples(viewpoint, "viewpoint", len(points), points.device)
    normals = local_geometry(points, k, radius).normals
    if viewpoint is None:
        return normals
    with np.errstate(over="ignore", invalid="ignore"):
        faces_away = dot(normals, per_point(viewpoint, points) - points.values) < 0
    return namespace(normals).where(faces_away[:, None], 0 - normals, normals)
