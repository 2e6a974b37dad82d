"""Arithmetic on (N, 3) vectors in one fixed order, so that every device rounds alike."""

from raggedpc._basics.devices import Array, namespace


def is_vectors(values: Array) -> bool:
    return values.dtype.kind == "f" and values.shape[1:] == (3,)


def dot(a: Array, b: Array) -> Array:
    return (a[:, 0] * b[:, 0] + a[:, 1] * b[:, 1]) + a[:, 2] * b[:, 2]


def lengths(vectors: Array) -> Array:
    return namespace(vectors).sqrt(dot(vectors, vectors))


def unit(vectors: Array) -> Array:
    """`vectors` at length 1. One of length 0 has no direction, and stays as it is."""
    norms = lengths(vectors)
    return vectors / namespace(vectors).where(norms > 0, norms, 1.0)[:, None]
