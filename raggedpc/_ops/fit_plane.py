"""The plane with the most points near it: seeded RANSAC, then least squares."""

from typing import Any

import numpy as np

from raggedpc._backends import implementation
from raggedpc._backends.protocol.local_geometry import LEVEL
from raggedpc._backends.protocol.plane_votes import PlaneVotes
from raggedpc._basics.devices import Array, is_cuda, namespace, to_device, to_host
from raggedpc._basics.masks import true_positions
from raggedpc._basics.priorities import as_seed, default_priorities
from raggedpc._basics.row_splits import counts_from_splits, take
from raggedpc._basics.validation import as_integer, as_number
from raggedpc._ops.moments import centred, cross, dot, each, eigen, gram
from raggedpc._types.fits import Planes
from raggedpc._types.ragged_array import RaggedArray
from raggedpc._types.sound_points import on_sound_points

# Trials of all clouds that are made at a time: they stay in a CPU's cache, or fill a GPU.
_PLANES_AT_ONCE, _PLANES_AT_ONCE_ON_GPU = 1 << 14, 1 << 20
_LEAST_TRIALS_AT_ONCE = 8
# A variance this far below the largest is the rounding of the sums.
_NEGLIGIBLE = 1e-13


@on_sound_points
def fit_plane(points: RaggedArray, threshold: Any, iterations: Any, seed: Any) -> Planes:
    threshold = as_number(threshold, "threshold", sign="positive")
    iterations, seed = as_integer(iterations, "iterations", minimum=1), as_seed(seed)
    xp, splits = namespace(points.values), points.row_splits
    if not len(points.values):
        return Planes(coefficients=xp.full((len(points), 4), np.nan), inliers=xp.zeros(0, np.bool_))
    wide = points.values.astype(np.float64, copy=False)
    with np.errstate(all="ignore"):
        best = _best_trials(wide, splits, threshold, iterations, seed)
        rows = true_positions(_is_near(wide, splits, best, threshold))
        planes = _least_squares(take(points.values, rows), xp.searchsorted(rows, splits))
        planes = to_device(planes, points.device)
        return Planes(coefficients=planes, inliers=_is_near(wide, splits, planes.T, threshold))


def _best_trials(
    points: Array, splits: Array, threshold: float, iterations: int, seed: int
) -> Array:
    """(4, B): the first trial with the most votes, or NaN if none has any."""
    xp, clouds = namespace(points), len(splits) - 1
    backend: PlaneVotes = implementation("plane_votes", points)
    room = _PLANES_AT_ONCE_ON_GPU if is_cuda(points) else _PLANES_AT_ONCE
    step = max(room // clouds // _LEAST_TRIALS_AT_ONCE, 1) * _LEAST_TRIALS_AT_ONCE
    best, most, every = xp.full((4, clouds), np.nan), xp.zeros(clouds, np.int64), xp.arange(clouds)
    for first in range(0, iterations, step):
        draws = xp.arange(3 * first, 3 * min(first + step, iterations))
        planes = _trials(points, splits, default_priorities(draws, seed).reshape(-1, 3))
        votes = backend.count_votes(points, splits, planes, threshold)
        winners = votes.argmax(axis=1)
        best = xp.where(votes[every, winners] > most, planes[:, every, winners], best)
        most = xp.maximum(most, votes[every, winners])
    return best


def _trials(points: Array, splits: Array, draws: Array) -> Array:
    """(4, B, T): planes through three different points each, from (T, 3) random uint64."""
    xp, counts = namespace(points), counts_from_splits(splits)[:, None]
    shares = (draws >> np.uint64(11)).astype(np.float64) * 2.0**-53
    i, j, k = ((shares[:, n] * xp.maximum(counts - n, 0)).astype(np.int64) for n in range(3))
    j += j >= i
    k += k >= xp.minimum(i, j)
    k += k >= xp.maximum(i, j)
    rows = (xp.minimum(splits[:-1, None] + at, len(points) - 1) for at in (i, j, k))
    p, q, r = (points.take(at, axis=0).transpose(2, 0, 1) for at in rows)
    normal = cross(q - p, r - p)
    length = xp.where(counts < 3, np.nan, xp.sqrt(dot(normal, normal)))
    normal = [part / length for part in normal]  # NaN for points in a line
    return xp.stack([*normal, -dot(normal, p)])


def _is_near(points: Array, splits: Array, planes: Array, threshold: float) -> Array:
    a, b, c, d = (each(planes[at], splits, len(points)) for at in range(4))
    return namespace(points).abs(dot((a, b, c), points.T) + d) <= threshold


def _least_squares(points: Array, splits: Array) -> Array:
    """(B, 4) on the host. NaN where the points leave a line by no more than their rounding."""
    means, offsets = centred(points, splits)
    means, counts = to_host(means), to_host(counts_from_splits(splits))
    variances, axes = eigen(gram(offsets, splits)[0] / counts[:, None, None])
    normals = axes[:, :, 0]
    x, y, z = normals.T
    deciding = np.where(abs(z) > LEVEL, z, np.where(abs(y) > LEVEL, y, x))
    planes = np.c_[normals, -dot(normals.T, means.T)] * np.sign(deciding)[:, None] + 0.0
    rounding = np.finfo(points.dtype).eps * (abs(means).max(axis=1) + np.sqrt(variances[:, 2]))
    planes[variances[:, 1] <= rounding**2 + _NEGLIGIBLE * variances[:, 2]] = np.nan
    return planes
