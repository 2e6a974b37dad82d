"""Affine maps, written out term by term: a matrix product would round differently by device."""

import numpy as np

from raggedpc._basics.devices import Array, ArrayLike, namespace, to_host
from raggedpc._basics.masks import all_true, any_true
from raggedpc._basics.validation import as_numbers
from raggedpc._ops import vectors
from raggedpc._ops.per_point import per_point
from raggedpc._types.ragged_array import RaggedArray
from raggedpc._types.sound_points import on_sound_points

# Inverting or multiplying float32 matrices can leave this much in the last row.
_LAST_ROW_TOLERANCE = 1e-6


@on_sound_points
def transform(
    points: RaggedArray, normals: Array | None, matrix: ArrayLike
) -> tuple[Array, Array | None]:
    """The moved points, and the turned normals if there are any."""
    matrices = as_affine(matrix, points)
    if normals is not None and not vectors.is_vectors(normals):
        raise ValueError(
            f'attributes["normals"] must be floats of shape (N, 3) to be turned, got '
            f"{normals.dtype} of shape {normals.shape}. Convert it, or give it another name."
        )
    with np.errstate(over="ignore", invalid="ignore"):
        moved = apply_matrices(matrices[:, :3], points.values, points, points.values.dtype)
        if not all_true(namespace(moved).isfinite(moved)):
            raise ValueError(
                f"matrix moves points beyond the range of {moved.dtype}. Use smaller entries, or "
                "crop far points first."
            )
        return moved, None if normals is None else _turn(matrices[:, :3, :3], normals, points)


def as_affine(matrix: ArrayLike, points: RaggedArray, name: str = "matrix") -> Array:
    """(1, 4, 4) or (B, 4, 4) float64."""
    matrices = as_numbers(matrix, name, points.device)
    if matrices.shape not in ((4, 4), (len(points), 4, 4)):
        raise ValueError(
            f"{name} must have shape (4, 4), or ({len(points)}, 4, 4) with one per cloud, got "
            f"{matrices.shape}. A (3, 4) matrix needs a last row of [0, 0, 0, 1]."
        )
    xp, matrices = namespace(matrices), matrices.reshape(-1, 4, 4)
    wrong = (xp.abs(matrices[:, 3] - xp.eye(4)[3]) > _LAST_ROW_TOLERANCE).reshape(-1)
    if any_true(wrong):
        row = to_host(matrices[int(xp.argmax(wrong)) // 4, 3]).tolist()
        raise ValueError(
            f"{name} must be affine, with a last row of [0, 0, 0, 1], got {row}. If that row "
            "holds the translation, transpose the matrix."
        )
    return matrices


def apply_matrices(matrices: Array, values: Array, points: RaggedArray, dtype: np.dtype) -> Array:
    """Multiply by 3 x 3 matrices, or by 3 x 4 ones, whose last column is added."""
    x, y, z = (values[:, axis].astype(np.float64) for axis in range(3))
    result = namespace(values).empty(values.shape, dtype)
    for axis in range(3):
        row = matrices[:, axis]
        total = x * per_point(row[:, 0], points)
        total += y * per_point(row[:, 1], points)
        total += z * per_point(row[:, 2], points)
        if row.shape[1] == 4:
            total += per_point(row[:, 3], points)
        result[:, axis] = total
    return result


def _turn(linear: Array, normals: Array, points: RaggedArray) -> Array:
    """Normals stay perpendicular to their surfaces, on the same side, and keep their lengths."""
    wide = normals.astype(np.float64, copy=False)
    turned = vectors.unit(apply_matrices(_normal_matrices(linear), wide, points, wide.dtype))
    turned *= vectors.lengths(wide)[:, None]
    return turned.astype(normals.dtype, copy=False)


def _normal_matrices(linear: Array) -> Array:
    """Positive multiples of the inverse transposes. As cofactors, singular matrices have them."""
    xp = namespace(linear)
    largest = xp.abs(linear).max(axis=(1, 2), keepdims=True)
    linear = linear / xp.where(largest > 0, largest, 1.0)  # so that no product overflows

    def shifted(rows: int, columns: int) -> Array:
        return xp.roll(linear, (-rows, -columns), axis=(1, 2))

    cofactors = shifted(1, 1) * shifted(2, 2) - shifted(1, 2) * shifted(2, 1)
    mirrors = vectors.dot(linear[:, 0], cofactors[:, 0]) < 0
    return xp.where(mirrors[:, None, None], -cofactors, cofactors)
