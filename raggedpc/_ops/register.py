"""ICP of each cloud onto its target. Points stay on their device, and poses on the host."""

from typing import Any, NamedTuple

import numpy as np

from raggedpc._basics.devices import Array, is_cuda, namespace, require_device, to_device, to_host
from raggedpc._basics.masks import true_positions
from raggedpc._basics.priorities import default_priorities
from raggedpc._basics.row_splits import positions_in_rows, splits_from_counts, spread, take
from raggedpc._basics.validation import as_choice, as_integer, as_number
from raggedpc._ops import rigid_steps, vectors
from raggedpc._ops.knn import nearest
from raggedpc._ops.local_geometry import local_geometry
from raggedpc._ops.queries import as_queries, is_batch
from raggedpc._ops.structures import Structures
from raggedpc._ops.transform import apply_matrices, as_affine
from raggedpc._types.fits import Registration
from raggedpc._types.ragged_array import RaggedArray
from raggedpc._types.sound_points import on_sound_points, sound_points

# A pose has settled when a step would move the points by less than this share of the RMSE:
# first on a sample, then on all. Point-to-point creeps, so there a small step is a weaker sign.
_TOLERANCES = {"point_to_plane": (0.1, 0.01), "point_to_point": (0.002, 0.002)}
_ROUNDING = 1e-14  # of a pose, relative to the coordinates
_NORMAL_NEIGHBORS = 10
# Least over middle variance. Foliage and edges have no plane to speak of, and would add bias.
_HALF_WEIGHT_ROUGHNESS = 0.1
# A cloud of over twice this many points first settles with this many, which is most of the way.
_FIRST_POINTS = 2048
# So few points have neighbourhoods wide enough that noise does not pass for relief.
_OUTLINE_POINTS, _OUTLINE_NEIGHBORS = 1024, 16


class _Matches(NamedTuple):
    sources: Array
    """(M, 3) float64: the moved points that have a target point in reach."""
    targets: Array
    """(M,): that point's row."""
    row_splits: Array


@on_sound_points
def register(
    source: RaggedArray,
    target: Any,
    max_distance: Any,
    method: Any,
    initial: Any,
    max_iterations: Any,
) -> Registration:
    fixed = _as_target(target, source)
    reach = as_number(max_distance, "max_distance", sign="positive")
    method = as_choice(method, "method", tuple(_TOLERANCES))
    max_iterations = as_integer(max_iterations, "max_iterations")
    poses = np.tile(np.eye(4), (len(source), 1, 1))
    if initial is not None:
        poses[:, :3] = to_host(as_affine(initial, source, "initial"))[:, :3]
    result = {
        "matrices": poses,
        "fitness": np.zeros(len(source)),
        "rmse": np.full(len(source), np.nan),
        "converged": np.zeros(len(source), np.bool_),
    }
    if len(source.values) and len(fixed.values):
        normals = _normals(target, fixed) if method == "point_to_plane" else None
        index, tolerances = Structures(fixed), _TOLERANCES[method]
        with np.errstate(all="ignore"):
            _iterate(source, index, normals, reach, tolerances, max_iterations, **result)
    return Registration(**{name: to_device(array, source.device) for name, array in result.items()})


def _iterate(
    source: RaggedArray,
    index: Structures,
    normals: Array | None,
    reach: float,
    tolerances: tuple[float, float],
    max_iterations: int,
    *,
    matrices: Array,
    fitness: Array,
    rmse: Array,
    converged: Array,
) -> None:
    """Fill the four results. A cloud ends on a pass over all its points that takes no step."""
    counts = to_host(source.counts)
    used = np.where(counts > 2 * _FIRST_POINTS, _FIRST_POINTS, counts)  # 0 once it has ended
    steps_left, earlier = np.full(len(counts), max_iterations), list[Array]()
    while used.any():
        used = np.where((used > 0) & (steps_left == 0), counts, used)
        sources, rows, splits = _match(_some(source, used), matrices, index, reach)
        targets, found = take(index.points.values, rows), np.diff(to_host(splits))
        facing = None if normals is None else take(normals, rows)
        step = rigid_steps.step(sources, targets, facing, splits)
        # Matches can flip back and forth for ever, so a return to any recent pose counts too.
        earlier = [*earlier[-7:], matrices.copy()]
        proposed = step.motions @ matrices
        tolerance = np.where(used < counts, *tolerances)
        has_settled = (found == 0) | _is_among(proposed, earlier, step, tolerance)
        ends = (used > 0) & (used == counts) & (has_settled | (steps_left == 0))
        fitness[ends], rmse[ends] = (found / counts)[ends], step.rmse[ends]
        succeeds = ends & has_settled & step.is_firm
        converged[succeeds] = _has_relief(RaggedArray._trusted(targets, splits), succeeds)[succeeds]
        moves = (used > 0) & ~ends & (found > 0) & np.isfinite(proposed).all(axis=(1, 2))
        matrices[moves], steps_left = proposed[moves], steps_left - moves
        for poses in earlier:  # Those that a sample led to say nothing about all points.
            poses[has_settled] = np.nan
        used = np.where(ends, 0, np.where(has_settled & (used > 0), counts, used))


def _some(points: RaggedArray, sizes: Array) -> RaggedArray:
    """Of each cloud, a point from each of `sizes` equal runs. A stride could follow scan lines."""
    xp, total = namespace(points.values), int(sizes.sum())
    # A GPU would have to compile the other way in the middle of some later call.
    if total == len(points.values) and not is_cuda(points.values):
        return RaggedArray._trusted(points.values, points.row_splits, is_sound=True)
    splits = to_device(splits_from_counts(sizes), points.device)
    runs = positions_in_rows(splits, total)
    size, count, start = (
        spread(per_cloud, splits, total)
        for per_cloud in (
            xp.maximum(splits[1:] - splits[:-1], 1),
            points.counts,
            points.row_splits[:-1],
        )
    )
    low, high = runs * count // size, (runs + 1) * count // size
    draws = (default_priorities(runs, 0) >> np.uint64(1)).astype(np.int64)
    rows = start + low + draws % (high - low)
    return RaggedArray._trusted(take(points.values, rows), splits, is_sound=True)


def _match(source: RaggedArray, poses: Array, index: Structures, reach: float) -> _Matches:
    xp, wide = namespace(source.values), np.dtype(np.float64)
    moved = apply_matrices(
        to_device(poses[:, :3].copy(), source.device), source.values, source, wide
    )
    # The target's own precision is enough to choose among its points.
    limit = np.finfo(index.points.values.dtype).max
    queries = xp.clip(moved, -float(limit), float(limit)).astype(limit.dtype, copy=False)
    rows = RaggedArray._trusted(queries, source.row_splits)
    pairs = nearest(index, as_queries(index.points, rows, np.full(1, reach)), 1, np.dtype(np.int64))
    if len(pairs.indices) < len(moved):
        moved = take(moved, true_positions(pairs.row_splits[1:] > pairs.row_splits[:-1]))
    return _Matches(moved, pairs.indices, pairs.row_splits[source.row_splits])


def _is_among(poses: Array, others: list[Array], step: rigid_steps.Step, tolerance: Array) -> Array:
    """Whether some other pose puts the matched points in nearly the same place."""
    turns, shifts = others[-1][:, :3, :3], others[-1][:, :3, 3]
    centres = (step.centres - shifts)[:, None] @ np.linalg.pinv(turns).mT  # before any motion
    changes = (poses - np.stack(others))[:, :, :3]
    at_centre = (changes[..., :3] * centres).sum(axis=3) + changes[..., 3]
    squares = (at_centre**2).sum(axis=2) + (changes[..., :3] ** 2).sum(
        axis=(2, 3)
    ) * step.radii**2 / 3
    size = abs(step.centres).max(axis=1) + abs(shifts).max(axis=1) + step.radii
    return (np.sqrt(squares) <= tolerance * step.rmse + _ROUNDING * size).any(axis=0)


def _has_relief(matched: RaggedArray, wanted: Array) -> Array:
    """Whether the matched surfaces hold every motion, seen from afar. Only `wanted` are judged."""
    counts = to_host(matched.counts)
    # Fewer points would all have much the same neighbours, and so the same normal.
    judged = wanted & (counts >= 3 * _OUTLINE_NEIGHBORS)
    if not judged.any():
        return wanted
    outline = _some(matched, np.minimum(counts, _OUTLINE_POINTS) * judged)
    normals = local_geometry(outline, _OUTLINE_NEIGHBORS, None).normals
    holds = rigid_steps.weakest_hold(outline.values, normals, outline.row_splits)
    return ~judged | (holds >= rigid_steps.LEAST_HOLD)


def _as_target(target: Any, source: RaggedArray) -> RaggedArray:
    if not is_batch(target):
        raise TypeError(
            f"target must be a RaggedPointCloud, got {type(target).__name__}. "
            "For an (N, 3) array, pass RaggedPointCloud(array)."
        )
    require_device(target.device, source.device, "target")
    if len(target) != len(source):
        raise ValueError(
            f"target must have as many clouds as the batch, {len(source)}, got {len(target)}. "
            f"To register all onto one cloud, repeat it: target[[0] * {len(source)}]."
        )
    return sound_points(target._ragged)


def _normals(target: Any, points: RaggedArray) -> Array:
    """The target's own at length 1, or else estimated ones, which are short where it is rough."""
    xp, given = namespace(points.values), target.attributes.get("normals")
    if given is None:
        shapes = local_geometry(points, _NORMAL_NEIGHBORS, None)
        _, middle, least = shapes.eigenvalues.astype(np.float64).T
        with np.errstate(all="ignore"):
            weights = xp.fmax(middle / (middle + least / _HALF_WEIGHT_ROUGHNESS), 0.0)
        return shapes.normals * xp.sqrt(weights)[:, None]
    if not vectors.is_vectors(given) or len(given) != len(points.values):
        raise ValueError(
            f'the target\'s attributes["normals"] must be floats of shape (N, 3), got '
            f"{given.dtype} of shape {given.shape}. Convert it, or give it another name."
        )
    with np.errstate(all="ignore"):
        normals = vectors.unit(given.astype(np.float64))
        return xp.where(xp.isfinite(vectors.lengths(normals))[:, None], normals, 0.0)
