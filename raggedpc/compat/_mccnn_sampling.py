"""MCCNN's Poisson sampling, and the features of its samples."""

from typing import Any

import numpy as np

from raggedpc._basics.devices import Array, ArrayLike, namespace
from raggedpc._basics.row_splits import take
from raggedpc._basics.untraced import untraced
from raggedpc._basics.validation import require_in_range
from raggedpc._ops import gather as gathering
from raggedpc.compat._caller import Caller, calling
from raggedpc.compat._mccnn_cells import Batch, Cubes

# The cell codes, in the order in which MCCNN visits them.
_VISITS = (
    *(24, 11, 17, 16, 14, 10, 6, 9, 22, 20, 23, 8, 4, 18),
    *(15, 1, 7, 13, 12, 25, 21, 19, 5, 26, 3, 0, 2),
)


@untraced
def poisson_sampling(
    points: ArrayLike,
    batch_ids: ArrayLike,
    cell_indexs: ArrayLike,
    aabb_min: ArrayLike,
    aabb_max: ArrayLike,
    radius: float,
    batch_size: int,
    scale_inv: bool,
) -> tuple[Any, Any, Any]:
    """Sample in MCCNN's 27 phases, by `RaggedPointCloud.poisson_sample`.

    A cell's code, `9*(x % 3) + 3*(y % 3) + z % 3`, gives its phase. Points are visited by phase,
    then by row, and one is kept unless a kept point is nearer than the distance.

    Parameters
    ----------
    points, batch_ids : arrays, shapes (N, 3) and (N, 1)
        In any order.
    cell_indexs : array of shape (B, G, G, G, 2), or None
        Only its shape is read. With None, G follows from `radius` as in `sort_points_step1`.
    aabb_min, aabb_max : arrays, shape (B, 3)
        From `compute_aabb`.
    radius : float, > 0
    batch_size : int
    scale_inv : bool
        Whether the distance is `radius` times the longest side of the cloud's box, or `radius`.

    Returns
    -------
    points, batch_ids, indices : arrays, shapes (S, 3), (S, 1) and (S,)
        Ordered by cloud, phase and row. The int32 indices name input rows. There is no gradient.
    """
    with calling(points=points, batch_ids=batch_ids) as caller:
        batch = Batch.check(caller, points, batch_ids, batch_size)
        cubes = Cubes.check(caller, batch, aabb_min, aabb_max, scale_inv)
        count = cubes.cells_per_side(radius, "radius")
        if cell_indexs is not None:
            count = _table_side(caller, cell_indexs, len(batch.clouds))
        xp, rows = namespace(batch.points), batch.clouds.source_indices
        x, y, z = (cubes.cells(batch, count) % 3).T
        phases = xp.asarray(np.argsort(_VISITS))[9 * x + 3 * y + z]

        sample = batch.clouds.poisson_sample(_distances(cubes, radius), priority=-phases[rows])
        kept = take(rows, sample.source_indices)
        kept = kept[xp.argsort(batch.ids[kept] * len(_VISITS) + phases[kept], kind="stable")]
        return (
            caller.give(take(batch.points, kept)),
            caller.give_int32(batch.ids[kept][:, None]),
            caller.give_int32(kept),
        )


@untraced
def get_sampled_features(indices: ArrayLike, features: ArrayLike) -> Any:
    """`features[indices]`, for indices of shape (S,). A tensor's gradient flows through."""
    with calling(features=features, indices=indices) as caller:
        rows, _ = _check(caller, indices, features)
        return caller.give_rows(features, "features", rows)


@untraced
def get_sampled_features_grad(
    indices: ArrayLike, features: ArrayLike, sampled_gradients: ArrayLike
) -> Any:
    """The gradient of `get_sampled_features`, shaped as `features`. Repeated indices add up."""
    with calling(features=features, indices=indices, sampled_gradients=sampled_gradients) as caller:
        rows, features = _check(caller, indices, features)
        shape = (len(rows), *features.shape[1:])
        gradients = caller.array(sampled_gradients, "sampled_gradients", *shape)
        return caller.give(gathering.adjoint(gradients, rows, len(features)))


def _check(caller: Caller, indices: ArrayLike, features: ArrayLike) -> tuple[Array, Array]:
    rows, features = caller.integers(indices, "indices", "S"), caller.array(features, "features")
    if features.ndim == 0:
        raise ValueError("features must have shape (N, ...), got a single value")
    require_in_range(rows, "indices", len(features))
    return rows, features


def _table_side(caller: Caller, cell_indexs: ArrayLike, num_clouds: int) -> int:
    table = caller.array(cell_indexs, "cell_indexs", num_clouds, "G", "G", "G", 2)
    side = max(table.shape[1], 1)
    caller.array(table, "cell_indexs", num_clouds, side, side, side, 2)
    return side


def _distances(cubes: Cubes, radius: float) -> Any:
    if not cubes.is_relative:
        return radius
    limits = np.finfo(cubes.sides.dtype)
    with np.errstate(over="ignore", under="ignore"):
        distances = cubes.sides * cubes.sides.dtype.type(min(float(radius), float(limits.max)))
    return namespace(distances).clip(distances, limits.tiny, limits.max)  # equal points keep one
