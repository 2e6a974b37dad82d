"""One step of ICP for every cloud: from matched points to a rigid motion, and how firm it is."""

from typing import NamedTuple

import numpy as np

from raggedpc._basics.devices import Array, namespace, to_host
from raggedpc._ops.moments import centred, columns, cross, dot, eigen, gram

LEAST_HOLD = 0.006
"""A motion is fixed if at least this share of its squared length is across the surfaces."""
# Below this a direction is held by noise alone, and a step leaves it be.
_NO_HOLD = 0.002
_NEGLIGIBLE = 1e-10


class Step(NamedTuple):
    """On the host, with a row for each cloud. What a cloud without pairs lacks is NaN."""

    motions: Array
    """(B, 4, 4)"""
    is_firm: Array
    """Whether the pairs decide all six degrees of freedom."""
    centres: Array
    radii: Array
    """The mean of the source's points, and their RMS distance from it."""
    rmse: Array
    """Of the pairs, before the step."""


def step(sources: Array, targets: Array, normals: Array | None, splits: Array) -> Step:
    """Bring (M, 3) sources to their targets, or with `normals` to the planes through those.

    A pair then counts by the squared length of its normal.
    """
    centres, here = centred(sources, splits)
    gaps = columns(targets, centres, splits)
    gaps -= here
    lengths = [(part, part) for part in (*here, *gaps)]
    if normals is None:
        sums, squares = gram([*here, *gaps, namespace(gaps).ones(len(sources))], splits, lengths)
    else:
        rows = _jacobian(here, normals)
        sums, squares = gram([*rows, dot(rows[3:], gaps)], splits, lengths)
    radii, rmse = _root_means(squares, splits).T
    turns, shifts, is_firm = _to_points(sums) if normals is None else _to_planes(sums, radii)
    centres, motions = to_host(centres), np.tile(np.eye(4), (len(turns), 1, 1))
    motions[:, :3, :3] = turns
    motions[:, :3, 3] = shifts + (centres - (turns @ centres[:, :, None])[:, :, 0])
    return Step(motions, is_firm, centres, radii, rmse)


def weakest_hold(points: Array, normals: Array, splits: Array) -> Array:
    """(B,): of all small motions, the least share of the squared length that is along `normals`."""
    _, offsets = centred(points, splits)
    sums, squares = gram(_jacobian(offsets, normals), splits, [(part, part) for part in offsets])
    return eigen(_scaled(sums, _root_means(squares, splits)[:, 0])[0])[0][:, 0]


def _root_means(squares: Array, splits: Array) -> Array:
    """The RMS lengths of vectors, from the sums of the squares of their x, y and z."""
    totals = squares[:, 0::3] + squares[:, 1::3] + squares[:, 2::3]
    return np.sqrt(totals / np.diff(to_host(splits))[:, None])


def _to_points(sums: Array) -> tuple[Array, Array, Array]:
    """Kabsch's closed form, from the `gram` of the centred points, their gaps and 1."""
    covariances = np.nan_to_num(sums[:, :3, :3] + sums[:, 3:6, :3], posinf=0, neginf=0)
    left, sizes, right = np.linalg.svd(covariances)
    left[:, :, 2] *= np.sign(np.linalg.det(left @ right))[:, None]  # never a mirror image
    is_line, is_flat = (sizes[:, 1:] <= _NEGLIGIBLE * sizes[:, :1]).T
    turns = np.where(is_line[:, None, None], np.eye(3), left @ right)
    return turns, sums[:, 6, 3:6] / sums[:, 6, 6:], ~is_flat


def _to_planes(sums: Array, radii: Array) -> tuple[Array, Array, Array]:
    """A Gauss-Newton step, from the `gram` of the Jacobian and the distances to the planes."""
    system, scales = _scaled(sums[:, :6, :6], radii)
    holds, axes = eigen(system)
    pulls = ((sums[:, 6, :6] * scales)[:, None] @ axes)[:, 0]
    moves = (axes @ np.where(holds > _NO_HOLD, pulls / holds, 0)[:, :, None])[:, :, 0] * scales
    moves = np.nan_to_num(moves, posinf=0, neginf=0)
    return _rotations(moves[:, :3]), moves[:, 3:], holds[:, 0] >= LEAST_HOLD


def _jacobian(offsets: Array, normals: Array) -> list[Array]:
    """How far each point moves along its normal, for a turn about and a shift along each axis."""
    along = normals.T.astype(np.float64, order="C")
    return [*cross(offsets, along), *along]


def _scaled(sums: Array, radii: Array) -> tuple[Array, Array]:
    """The (B, 6, 6) system as a mean, with turns measured at the radius, and its (B, 6) scales."""
    weight = np.sqrt(np.trace(sums[:, 3:, 3:], axis1=1, axis2=2))
    scales = 1 / np.stack([radii * weight] * 3 + [weight] * 3, axis=1)
    return sums * scales[:, :, None] * scales[:, None], scales


def _rotations(vectors: Array) -> Array:
    """Cayley's formula: exact rotations, by these vectors as long as they are small."""
    skew = np.cross(np.eye(3), vectors[:, None] / 2)
    factor = 2 / (1 + dot(vectors.T, vectors.T) / 4)
    return np.eye(3) + factor[:, None, None] * (skew + skew @ skew)
