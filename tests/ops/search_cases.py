"""Brute force for the distance test, and generated batches that stress it."""

import numpy as np
import pytest
from hypothesis import strategies as st

from raggedpc._backends.cuda import small_clouds
from tests import backends

_UNSCANNED = [
    pytest.param(f"{gpu.values[0]}-unscanned", marks=gpu.marks)
    for gpu in (backends.EMULATED, backends.CUDA)
]


@pytest.fixture(name="backend", params=[*backends.ALL, *_UNSCANNED])
def backend_both_ways(request, monkeypatch):
    """In place of `backend`. A GPU would scan small clouds: they also take its grid and tree."""
    name, _, unscanned = request.param.partition("-")
    if unscanned:
        monkeypatch.setattr(small_clouds, "MAX_SCANNED", 0)
    with backends.activated(name) as active:
        yield active


def scores(points, queries, metric="L2"):
    """(Q, N), in the points' dtype, written out as the manual states it."""
    with np.errstate(over="ignore", under="ignore"):
        dx, dy, dz = (points[None, :, axis] - queries[:, None, axis] for axis in range(3))
        if metric == "L2":
            return (dx * dx + dy * dy) + dz * dz
        if metric == "L1":
            return (abs(dx) + abs(dy)) + abs(dz)
        return np.maximum(np.maximum(abs(dx), abs(dy)), abs(dz))


def _layout(rng, kind, size):
    if kind == "lattice":  # ties, duplicates, and pairs exactly on the boundary
        return rng.integers(-3, 4, (size, 3)) * 0.5
    if kind == "line":
        return np.outer(rng.normal(size=size) * 8, np.eye(3)[rng.integers(3)])
    if kind == "heavy tail":
        return rng.standard_cauchy((size, 3))
    if kind == "clumps":
        return rng.normal(size=(4, 3))[rng.integers(4, size=size)] + rng.normal(size=(size, 3)) / 99
    return rng.uniform(-2, 2, (size, 3))


@st.composite
def scenes(draw, sizes=(0, 1, 2, 9, 40, 150)):
    """A function that makes one cloud per call, the number of clouds, and the scene's unit."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    dtype = draw(st.sampled_from([np.float32, np.float64]))
    kind = draw(st.sampled_from(["uniform", "lattice", "line", "heavy tail", "clumps"]))
    unit = draw(st.sampled_from([1.0, 0.1, 1e-6, 1e6]))
    offset = draw(st.sampled_from([0.0, 0.0, -77.7, 5e6]))

    def new_cloud():
        return ((_layout(rng, kind, rng.choice(sizes)) + offset) * unit).astype(dtype)

    return new_cloud, draw(st.integers(1, 4)), unit
