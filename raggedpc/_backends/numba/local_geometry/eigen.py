"""Eigenvalues and eigenvectors of many symmetric 3 x 3 matrices, a lane for each, as the twin's."""

from typing import Any

from raggedpc._backends.numba.runtime.compiling import helper, subroutine
from raggedpc._backends.numba.simd import LANES, divide, load, select, splat, square_root, store
from raggedpc._backends.protocol.local_geometry import NEGLIGIBLE, SWEEPS, TINY
from raggedpc._basics.devices import Array

# A table has a column for each matrix, and these rows.
DIAGONAL = 0
OFF = 3
"""Row `OFF + r` couples the two axes other than r."""
VECTORS = 6
"""Row `VECTORS + 3 * i + axis` belongs to the eigenvector of `DIAGONAL + i`."""
EIGEN_ROWS = 15


@subroutine
def diagonalise(table: Array, count: int) -> None:
    """Turn the first `count` columns' diagonals into eigenvalues, and write their vectors."""
    for entry in range(9):
        for at in range(0, count, LANES):
            store(table, (VECTORS + entry, at), splat(1.0 if entry % 4 == 0 else 0.0))
    # A rotation is a long chain of slow steps. With the columns innermost, the chains overlap.
    for rotation in range(3 * SWEEPS):
        p, q, r = (rotation + 1) % 3, (rotation + 2) % 3, rotation % 3
        for at in range(0, count, LANES):
            coupling = (load(table, (OFF + r, at)) + NEGLIGIBLE) - NEGLIGIBLE
            first, second = load(table, (DIAGONAL + p, at)), load(table, (DIAGONAL + q, at))
            half_gap = (second - first) * 0.5
            length = square_root(half_gap * half_gap + coupling * coupling) + TINY
            tangent = divide(coupling, select(half_gap < 0, half_gap - length, half_gap + length))
            cosine = divide(splat(1.0), square_root(tangent * tangent + 1))
            sine = tangent * cosine
            store(table, (DIAGONAL + p, at), first - tangent * coupling)
            store(table, (DIAGONAL + q, at), second + tangent * coupling)
            store(table, (OFF + r, at), splat(0.0))
            _turn(table, OFF + q, OFF + p, at, cosine, sine)
            for axis in range(VECTORS, VECTORS + 3):
                _turn(table, axis + 3 * p, axis + 3 * q, at, cosine, sine)


@helper
def _turn(table: Array, row: int, other_row: int, at: int, cosine: Any, sine: Any) -> None:
    a, b = load(table, (row, at)), load(table, (other_row, at))
    store(table, (row, at), cosine * a - sine * b)
    store(table, (other_row, at), sine * a + cosine * b)
