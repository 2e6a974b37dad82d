import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import raggedpc
from tests import scans
from tests.backends import host
from tests.ops.search_cases import scenes, scores


def mix(state):
    """SplitMix64's finaliser, in Python's own integers."""
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
    return state ^ state >> 31


def default_priority(size, seed):
    return [mix((mix(seed) + (i + 1) * 0x9E3779B97F4A7C15) % 2**64) for i in range(size)]


def greedy_loop(clouds, radius, seed=0, priority=None):
    """The global indices that the defining loop keeps."""
    result, first = [], 0
    for cloud, own_radius in zip(clouds, np.broadcast_to(radius, len(clouds)), strict=True):
        size = len(cloud)
        own = default_priority(size, seed) if priority is None else priority[first:][:size].tolist()
        with np.errstate(over="ignore"):
            limit = cloud.dtype.type(own_radius) ** 2
        kept = []
        for point in sorted(range(size), key=lambda point, own=own: -own[point]):
            if not (scores(cloud[kept], cloud[[point]]) < limit).any():
                kept.append(point)
        result += sorted(first + point for point in kept)
        first += size
    return result


def sampled(pc, radius, **options):
    return host(pc.poisson_sample(radius, **options).source_indices).tolist()


@given(
    scene=scenes(sizes=(0, 1, 2, 9, 60, 600)),
    radius=st.sampled_from([0.02, 0.3, 0.5, 1.0, 99.0]),
    per_cloud=st.booleans(),
    seed=st.sampled_from([0, 1, 2**64 - 1]),
    priority=st.sampled_from([None, None, "ties", "along x"]),
)
def test_matches_the_greedy_loop(backend, scene, radius, per_cloud, seed, priority):
    new_cloud, count, unit = scene
    clouds = [new_cloud() for _ in range(count)]
    radius = (radius * unit / (1 + np.arange(count))).tolist() if per_cloud else radius * unit
    x = np.concatenate(clouds)[:, 0]
    priority = {None: None, "ties": np.arange(len(x)) % 3 - 1, "along x": x}[priority]
    given_priority = None if priority is None else backend.array(priority)
    found = sampled(backend.cloud(clouds), radius, seed=seed, priority=given_priority)
    assert found == greedy_loop(clouds, radius, seed, priority)


@pytest.mark.parametrize("offset", [0.0, 2.0**31 * 1.00001, -3e13])
@pytest.mark.parametrize("sides", [(9, 9, 9), (1, 1, 900), (60, 60, 0), (2, 2, 2)])
def test_clouds_large_enough_for_a_grid_in_each_tile(backend, offset, sides):
    """The second offset lies where the CPU's grid folds back on itself."""
    cloud = np.random.default_rng(0).uniform(-1, 1, (5000, 3)) * sides + offset
    kept = sampled(backend.cloud([cloud]), 1.0)
    # The loop's result is the one set in which just the points outranked by a close member are out.
    priority = np.array(default_priority(len(cloud), 0), np.uint64)
    dropped = np.zeros(len(cloud), bool)
    for point in kept:
        dropped |= (scores(cloud, cloud[[point]])[0] < 1) & (priority < priority[point])
    assert kept == np.flatnonzero(~dropped).tolist()


def test_stored_seeds_keep_their_meaning(backend):
    assert default_priority(2, 0) == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]  # SplitMix64's own
    pc = backend.cloud([np.arange(12.0)])
    assert sampled(pc, 2.5) == greedy_loop([host(pc.points)], 2.5) == [0, 3, 6, 9]
    assert sampled(pc, 2.5, seed=7) == greedy_loop([host(pc.points)], 2.5, seed=7) != [0, 3, 6, 9]


@pytest.mark.parametrize("scale", [1, 0.01])
def test_the_radius_is_not_taken_as_its_square(backend, scale):
    pc = backend.cloud([np.array([0, 3, 6, 9.0]) * scale])
    assert sampled(pc, 4 * scale, priority=[4, 3, 2, 1]) == [0, 2]


def test_points_exactly_a_radius_apart_both_stay(backend):
    assert sampled(backend.cloud([[0.0, 1, 2]]), 1) == [0, 1, 2]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("radius", [1e-15, 0.3, 1e19, 1e30, 1e200])
def test_extreme_extents_and_radii(backend, dtype, radius):
    rng, largest = np.random.default_rng(1), np.finfo(dtype).max
    far = [[1e12] * 3, [largest] * 3, [-largest] * 3, [largest, 0, 0], [largest, 0.1, 0]]
    scaled = rng.normal(size=(300, 3)) * 10.0 ** rng.integers(-8, 30, (300, 1))
    cloud = np.concatenate([rng.random((300, 3)), scaled, scaled[:9], far]).astype(dtype)
    assert sampled(backend.cloud([cloud]), radius) == greedy_loop([cloud], radius)


def test_equal_points_keep_one_however_small_the_radius(backend):
    pc = backend.cloud([np.ones(2000)], np.float32)
    best = int(np.argmax(np.array(default_priority(2000, 0), np.uint64)))
    assert sampled(pc, 1e-30) == sampled(pc, 0.5, relative=True) == [best]


def test_a_relative_radius_follows_each_cloud(backend):
    cloud = np.random.default_rng(2).random((80, 3)) * [1, 4, 2]
    clouds = [cloud, cloud[:0], cloud * 128]
    radius = 0.2 * np.ptp(cloud[:, 1])
    expected = greedy_loop(clouds, [radius, 1, radius * 128])
    assert sampled(backend.cloud(clouds), 0.2, relative=True) == expected


@pytest.mark.parametrize(
    "priority",
    [
        np.array([-np.inf, -1e-300, np.inf]),
        np.array([-2, -1, 0], np.float16),
        np.array([2**62, 2**62 + 1, 2**62 + 2]),
        np.array([1, 2**63, 2**63 + 1], np.uint64),
        np.array([False, False, True]),
    ],
)
def test_priorities_of_every_kind_keep_their_order(backend, priority):
    assert sampled(backend.cloud([[0.0, 0.1, 0.2]]), 1, priority=backend.array(priority)) == [2]


def test_the_two_zeros_tie(backend):
    assert sampled(backend.cloud([[0.0, 0.1]]), 1, priority=[-0.0, 0.0]) == [0]


def test_attributes_and_empty_clouds_follow(backend):
    labels = [np.int8([]), np.int8([5, 6, 7]), np.int8([])]
    pc = backend.cloud([[], [0, 0.1, 9], []], attributes={"label": labels})
    sample = pc.poisson_sample(1, priority=[0, 1, 0])
    assert host(sample.row_splits).tolist() == [0, 0, 2, 2]
    assert host(sample.attributes["label"]).tolist() == [6, 7]
    assert len(backend.cloud([]).poisson_sample(1)) == 0
    assert len(backend.cloud([[], []]).poisson_sample(1, relative=True)) == 2


@pytest.mark.parametrize(
    ("scan", "radius"), [(scans.sweep, 0.3), (scans.room, 0.05), (scans.aerial, 6.0)]
)
def test_real_scans(backend, scan, radius):
    cloud = scan()[: 6000 if backend.name == "emulated" else None, :3]
    with raggedpc.use_backend("numba" if backend.name == "numpy" else "numpy"):
        expected = sampled(raggedpc.RaggedPointCloud(cloud), radius)
    assert sampled(backend.cloud([cloud]), radius) == expected


@pytest.mark.parametrize(
    ("radius", "options", "error", "message"),
    [
        (0, {}, ValueError, "radius must be finite and > 0, got 0"),
        (np.nan, {}, ValueError, "radius must be finite"),
        ([1, 1], {}, ValueError, r"one per cloud, shape \(1,\)"),
        (1, {"seed": -1}, ValueError, "seed must be at least 0"),
        (1, {"seed": 2**64}, ValueError, r"seed must be below 2\*\*64"),
        (1, {"seed": 0.5}, TypeError, "seed must be an integer"),
        (1, {"relative": 1}, TypeError, "relative must be True or False"),
        (1, {"priority": [1, 2]}, ValueError, "priority must have one row per point"),
        (1, {"priority": [1, np.nan, 2]}, ValueError, "priority is NaN at row 1"),
        (1, {"priority": [[1], [2], [3]]}, ValueError, "priority must be one-dimensional"),
        (1, {"priority": [1j, 2, 3]}, TypeError, "priority must be real numbers"),
    ],
)
def test_bad_arguments(backend, radius, options, error, message):
    with pytest.raises(error, match=message):
        backend.cloud([[0.0, 1, 2]]).poisson_sample(radius, **options)
