import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raggedpc import RaggedPointCloud
from tests import scans
from tests.backends import host


def oracle(cloud, count, start=0):
    picks, distances = [], np.full(len(cloud), np.inf, cloud.dtype)
    for _ in range(min(count, len(cloud))):
        picks.append(int(np.argmax(distances)) if picks else start)
        with np.errstate(over="ignore"):
            dx, dy, dz = (cloud - cloud[picks[-1]]).T
            distances = np.minimum(distances, (dx * dx + dy * dy) + dz * dz)
        distances[picks[-1]] = -1
    return picks


def check(backend, clouds, counts, starts=None):
    pc, starts = backend.cloud(clouds), starts or [0] * len(clouds)
    sample = pc.farthest_point_sample(counts, start=starts).to("cpu")
    expected = [oracle(*each) for each in zip(pc.to("cpu").to_list(), counts, starts, strict=True)]
    offsets = np.repeat(host(pc.row_splits)[:-1], sample.counts)
    assert sample.counts.tolist() == [len(picks) for picks in expected]
    assert (sample.source_indices - offsets).tolist() == [i for picks in expected for i in picks]
    np.testing.assert_array_equal(sample.points, host(pc.points)[sample.source_indices])


def set_limits(monkeypatch, limit):
    for name in ("numba", "cuda"):
        for constant in ("POINTS_PER_WALK", "SCANS_PER_BUILD"):
            path = f"raggedpc._backends.{name}.farthest_point_sample.{constant}"
            monkeypatch.setattr(path, limit)


@pytest.fixture(params=["scanned", "pruned"])
def either_way(request, monkeypatch):
    set_limits(monkeypatch, 10**9 if request.param == "scanned" else 0)


SHAPES = {
    "normal": lambda rng, n: rng.normal(size=(n, 3)),
    "lattice": lambda rng, n: rng.integers(0, 6, (n, 3)),
    "few places": lambda rng, n: rng.integers(0, 2, (n, 3)),
    "equal": lambda rng, n: np.ones((n, 3)),
    "collinear": lambda rng, n: np.outer(rng.permutation(n), [1, 2, 3]),
    "heavy tail": lambda rng, n: rng.standard_cauchy((n, 3)) ** 3,
    "map": lambda rng, n: 5e6 + rng.random((n, 3)),
    "squares overflow": lambda rng, n: (
        rng.normal(size=(n, 3)) * 10.0 ** rng.choice([0, 30], (n, 1))
    ),
}


@pytest.mark.usefixtures("either_way")
@given(
    sizes=st.lists(
        st.tuples(st.sampled_from([0, 1, 2, 8, 33, 129, 300]), st.integers(0, 12)), max_size=4
    ),
    shape=st.sampled_from(sorted(SHAPES)),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_matches_the_plain_loop(backend, sizes, shape, dtype):
    rng = np.random.default_rng(len(sizes))
    clouds = [SHAPES[shape](rng, size).astype(dtype) for size, _ in sizes]
    starts = [int(rng.integers(max(size, 1))) for size, _ in sizes]
    check(backend, clouds, [count for _, count in sizes], starts)


@pytest.mark.parametrize("shape", SHAPES)
def test_deep_trees_among_tiny_clouds(backend, monkeypatch, shape):
    set_limits(monkeypatch, 30)
    rng = np.random.default_rng(0)
    clouds = [SHAPES[shape](rng, size).astype(np.float32) for size in (5, 2500, 1100, 0, 4, 300)]
    check(backend, clouds, [9, 60, 40, 3, 2, 5])


@pytest.mark.usefixtures("either_way")
def test_every_point_in_the_end(backend):
    check(backend, [SHAPES["lattice"](np.random.default_rng(0), 140)], [140])


def test_never_repeats_a_sample(backend):
    sample = backend.cloud([[0, 0, 1]]).farthest_point_sample(3)
    assert host(sample.source_indices).tolist() == [0, 2, 1]


def test_equal_points_take_no_step_each(backend):
    size = 8000 if backend.emulator else 100_000
    sample = backend.cloud([np.ones((size, 3))]).farthest_point_sample(size, start=2)
    assert host(sample.source_indices).tolist() == [2, 0, 1, *range(3, size)]


@pytest.mark.parametrize("load", [scans.sweep, scans.room, scans.aerial])
def test_real_scans(backend, load):
    step, count = (6, 60) if backend.emulator else (4, 400)
    check(backend, [load()[::step, :3]], [count])


@pytest.mark.parametrize("load", [scans.sweep, scans.room, scans.aerial])
def test_matches_plain_fpsample(load):
    fpsample = pytest.importorskip("fpsample")
    points = load()[:, :3]
    points = (points - points[0]).astype(np.float32)  # the only precision that fpsample has
    theirs = fpsample.fps_sampling(points, 1024, start_idx=7)
    ours = RaggedPointCloud(points).farthest_point_sample(1024, start=7)
    np.testing.assert_array_equal(ours.points, points[theirs])  # of duplicates, it takes the last


def test_attributes_and_metadata_follow():
    points = [[0, 0, 0], [1, 0, 0], [9, 0, 0]]
    pc = RaggedPointCloud(points, attributes={"labels": [4, 5, 6]}, metadata=[{"crs": "local"}])
    sample = pc.farthest_point_sample(2, start=1)
    assert (sample.attributes["labels"].tolist(), sample.metadata) == ([5, 6], pc.metadata)


@pytest.mark.parametrize(
    ("start", "error", "message"),
    [
        (1, ValueError, "for cloud 2 it must be below 1, got 1"),
        (-1, ValueError, "start must be at least 0"),
        ([0, 0], ValueError, "start must be one integer or one per cloud"),
        (0.0, TypeError, "start must be an integer"),
    ],
)
def test_bad_starts(backend, start, error, message):
    with pytest.raises(error, match=message):
        backend.cloud([[0, 1], [], [2]]).farthest_point_sample(1, start=start)


def measure(emulated, clouds, count, **options):
    pc = emulated.cloud(list(clouds))
    with emulated.emulator.measure(**options) as cost:
        pc.farthest_point_sample(count)
    return cost


@pytest.mark.usefixtures("either_way")
def test_launches_and_waits_grow_with_neither_clouds_nor_samples(emulated):
    clouds = np.random.default_rng(0).random((8, 100, 3))
    few, many = measure(emulated, clouds[:2], 2), measure(emulated, clouds, 20)
    assert (few.launches, few.host_waits) == (many.launches, many.host_waits)


def test_a_pick_in_a_large_cloud_touches_few_points(emulated):
    def work_of_later_picks(size):
        cloud = np.random.default_rng(0).random((1, size, 3), np.float32)
        few, many = (measure(emulated, cloud, count, work=True).work for count in (100, 140))
        return many - few

    assert work_of_later_picks(36_000) < 2 * work_of_later_picks(9_000)
