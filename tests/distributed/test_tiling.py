"""The geometry and the verdicts of tiles against brute force, without a cluster."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raggedpc import RaggedPointCloud
from raggedpc.distributed._poisson_in_tile import decide
from raggedpc.distributed._tiling import Balanced, Squares, reach_of

seeds = st.integers(0, 2**32)
dtypes = st.sampled_from([np.float32, np.float64])


def lattice(seed, dtype, count, side):
    """Multiples of 0.1, so that points lie on borders and pairs at the radius, up to rounding."""
    steps = np.random.default_rng(seed).integers(-side, side, (count, 3)) // [1, 1, side // 2]
    return (steps * 0.1).astype(dtype)


def squares_between(points):
    x, y, z = np.square(points[:, None] - points).T
    return (x + y) + z


@pytest.mark.parametrize("balanced", [False, True])
@given(seeds, dtypes, st.sampled_from([0, 0.1, 0.3]), st.sampled_from([0.2, 0.7]), st.booleans())
def test_each_point_has_one_tile_which_sees_its_neighbours(balanced, seed, dtype, halo, size, far):
    points = lattice(seed, dtype, 150, 12) + dtype(far * 1e5)
    points[0] = 1e12
    reach = reach_of(halo, dtype)
    tiling = Balanced(points[::3], 7, reach) if balanced else Squares(size, reach)
    near = squares_between(points) <= np.square(dtype(halo))
    owners = np.zeros(len(points), int)
    for tile, rows in tiling.members(points):
        owned = tile.owns(points)
        owners += owned
        assert set(np.flatnonzero(near[owned].any(axis=0))) <= set(rows)
        assert (np.diff(rows) > 0).all()
        assert (points[rows] >= np.subtract(tile.low, reach)).all()
        assert (points[rows] <= np.add(tile.high, reach)).all()
    assert (owners == 1).all()


def test_balanced_tiles_share_out_uneven_points():
    points = np.random.default_rng(0).normal(size=(20_000, 3)) ** 5
    points[:9] *= 1e12
    counts = [len(rows) for _, rows in Balanced(points[::10], 10, 0).members(points)]
    assert len(counts) == 10
    assert max(counts) < 2500


@given(seeds, dtypes, st.sampled_from([1e-30, 0.1, 0.3, 0.5, 1e30]))
def test_a_verdict_holds_whatever_becomes_of_the_halo(seed, dtype, radius):
    rng = np.random.default_rng(seed)
    points, priorities = lattice(seed, dtype, 400, 12), rng.permutation(400).astype(np.uint64)
    owned = points[:, 0] < 0.5
    kept, undecided = decide(points, priorities, owned, radius)
    assert not (kept | undecided)[~owned].any()
    assert kept[priorities.argmax()] == owned[priorities.argmax()]
    for share in (0, 0.3, 1):
        rows = np.flatnonzero(owned | (rng.random(400) < share))
        sample = RaggedPointCloud(points[rows]).poisson_sample(radius, priority=priorities[rows])
        truth = np.isin(np.arange(400), rows[sample.source_indices])
        assert (truth == kept)[owned & ~undecided].all()


def test_doubt_stays_near_the_border():
    rng = np.random.default_rng(0)
    points = rng.random((20_000, 3)) * [40, 40, 0]
    _, undecided = decide(points, rng.permutation(20_000), points[:, 0] > 1, 1.0)
    assert 0 < undecided.mean() < 0.05
