"""From a scanner's own frame to the project's."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from raggedpc._io.scan import Array, Scan


def posed(scan: Scan, linear: Array, shift: Array) -> Scan:
    """Points after `linear @ point + shift`, in float64 if they move. Normals turn with them."""
    if not (np.isfinite(linear).all() and np.isfinite(shift).all() and np.linalg.det(linear)):
        raise ValueError(
            f"a scan's pose must be finite and invertible, got {linear.tolist()} and the "
            f"translation {shift.tolist()}"
        )
    if np.array_equal(linear, np.eye(3)) and not shift.any():
        return scan
    attributes = dict(scan.attributes)
    with np.errstate(invalid="ignore", over="ignore"):
        if (normals := attributes.get("normals")) is not None:
            attributes["normals"] = _mapped(normals, linear).astype(np.result_type(normals, "f4"))
        return replace(scan, points=_mapped(scan.points, linear) + shift, attributes=attributes)


def _mapped(vectors: Array, linear: Array) -> Array:
    """Not by `@`, whose rounding depends on the machine."""
    result = np.zeros(vectors.shape)
    for column, axis in enumerate(linear.T):
        result += vectors[:, column, None] * axis
    return result
