"""The sensor's pose in a cloud's metadata, which moves with the points."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from raggedpc._basics.devices import Array, ArrayLike, to_host
from raggedpc._basics.validation import as_numbers


def moved_viewpoints(
    metadata: Sequence[Mapping[str, Any]], matrix: ArrayLike, device: str
) -> list[Mapping[str, Any]]:
    """Each cloud's metadata after a valid affine map, or one for each cloud."""
    matrices = to_host(as_numbers(matrix, "matrix", device)).reshape(-1, 4, 4)
    each = np.broadcast_to(matrices, (len(metadata), 4, 4))
    return [_moved(entry, own) for entry, own in zip(metadata, each, strict=True)]


def _moved(entry: Mapping[str, Any], matrix: Array) -> Mapping[str, Any]:
    try:
        pose = np.asarray(entry["viewpoint"], np.float64)
    except (KeyError, TypeError, ValueError):
        return entry
    if pose.shape not in ((3,), (7,)) or not np.isfinite(pose).all():
        return entry
    position = matrix[:3, :3] @ pose[:3] + matrix[:3, 3]
    attitude = _turned(pose[3:], matrix[:3, :3]) if pose[3:].any() else pose[3:]
    return {**entry, "viewpoint": [*position.tolist(), *attitude.tolist()]}


def _turned(quaternion: Array, linear: Array) -> Array:
    """The rotation nearest to the sensor's mapped axes. A mirror keeps its x and z."""
    if np.array_equal(linear, np.eye(3)):
        return quaternion
    real, vector = np.split(quaternion / np.linalg.norm(quaternion), [1])
    skew = np.cross(np.eye(3), vector)
    axes = linear @ (np.eye(3) + 2 * real * skew + 2 * skew @ skew)
    if np.linalg.det(axes) < 0:
        axes[:, 1] *= -1
    # Davenport's method: the quaternion is the first eigenvector of this matrix.
    trace, twist = np.trace(axes), (axes - axes.T)[[2, 0, 1], [1, 2, 0]]
    gains = np.block([[trace, twist], [twist[:, None], axes + axes.T - trace * np.eye(3)]])
    best = np.linalg.eigh(gains)[1][:, -1]
    return best * np.sign(best[np.argmax(np.abs(best))]) + 0.0
