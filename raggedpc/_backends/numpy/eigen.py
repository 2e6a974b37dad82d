"""Eigenvalues and eigenvectors of many symmetric 3 x 3 matrices, by Jacobi rotations."""

import numpy as np

from raggedpc._backends.protocol.local_geometry import NEGLIGIBLE, SWEEPS, TINY
from raggedpc._basics.devices import Array


def diagonalise(diagonal: Array, off: Array) -> Array:
    """Turn `diagonal` into the eigenvalues, and return their vectors as (vector, axis, Q).

    Both are (3, Q), with entries of at most 1. `off[r]` couples the two axes other than r.
    """
    vectors = np.repeat(np.eye(3)[:, :, None], diagonal.shape[1], axis=2)
    for p, q, r in SWEEPS * [(1, 2, 0), (2, 0, 1), (0, 1, 2)]:
        coupling = (off[r] + NEGLIGIBLE) - NEGLIGIBLE
        half_gap = (diagonal[q] - diagonal[p]) * 0.5
        length = np.sqrt(half_gap * half_gap + coupling * coupling) + TINY
        tangent = coupling / np.where(half_gap < 0, half_gap - length, half_gap + length)
        cosine = 1 / np.sqrt(tangent * tangent + 1)
        sine = tangent * cosine
        diagonal[p] -= tangent * coupling
        diagonal[q] += tangent * coupling
        off[r] = 0
        off[q], off[p] = _turned(off[q], off[p], cosine, sine)
        vectors[p], vectors[q] = _turned(vectors[p], vectors[q], cosine, sine)
    return vectors


def _turned(a: Array, b: Array, cosine: Array, sine: Array) -> tuple[Array, Array]:
    return cosine * a - sine * b, sine * a + cosine * b
