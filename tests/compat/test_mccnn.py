"""MCCNN has no CPU version, so the oracle is a plain loop over its 27 phases."""

import numpy as np
import pytest

from raggedpc.compat import mccnn
from tests import scans

VISITS = "24 11 17 16 14 10 6 9 22 20 23 8 4 18 15 1 7 13 12 25 21 19 5 26 3 0 2"
F = np.float32


def scene(channels=200):
    """Five clouds of different extents in shuffled rows: one is empty, one has equal points."""
    rng = np.random.default_rng(0)
    ids = rng.permutation(np.repeat(np.int32([0, 2, 3, 4]), [150, 90, 4, 1]))
    points = (
        rng.random((len(ids), 3), F) * F([[1, 2, 0.5], [0] * 3, [3, 1, 3], [0] * 3, [1] * 3])[ids]
    )
    return points - F(0.3), ids[:, None], rng.random((len(ids), channels), F)


def plain_boxes(points, ids, size, scale_inv):
    clouds = [points[ids[:, 0] == cloud] if scale_inv else points for cloud in range(size)]
    clouds = [cloud if len(cloud) else np.zeros((1, 3), F) for cloud in clouds]
    return F([c.min(axis=0) for c in clouds]), F([c.max(axis=0) for c in clouds])


def plain_cells(points, ids, low, high, cell_size, scale_inv):
    sides = (high - low).max(axis=1)
    count = max(1, int((F(1) if scale_inv else sides[0]) / F(cell_size)))
    cells = np.zeros((len(points), 3), int)
    for row, cloud in enumerate(ids[:, 0]):
        if sides[cloud]:
            cells[row] = np.floor((points[row] - low[cloud]) / (sides[cloud] / F(count)))
    return cells.clip(0, count - 1), count


def plain_sample(points, ids, cells, low, high, radius, scale_inv):
    codes, kept = cells % 3 @ [9, 3, 1], []
    for cloud, side in enumerate((high - low).max(axis=1)):
        distance, own = F(radius) * side if scale_inv else F(radius), []
        for code in map(int, VISITS.split()):
            for row in np.flatnonzero((ids[:, 0] == cloud) & (codes == code)):
                squares = ((points[own] - points[row]) ** 2).sum(axis=1)
                if not ((squares < distance * distance) | (squares == 0)).any():
                    own.append(row)
        kept += own
    return kept


def check_sequence(kind, points, ids, features, size, cell_size, radius, scale_inv):
    low, high = kind.call(mccnn.compute_aabb, points, ids, size, scale_inv)
    np.testing.assert_array_equal([low, high], plain_boxes(points, ids, size, scale_inv))
    grid = (low, high, size, cell_size, scale_inv)

    keys, positions = kind.call(mccnn.sort_points_step1, points, ids, *grid)
    cells, count = plain_cells(points, ids, low, high, cell_size, scale_inv)
    np.testing.assert_array_equal(keys, np.hstack([ids, cells]) @ count ** np.arange(3, -1, -1))
    order = sorted(range(len(keys)), key=keys.__getitem__)
    np.testing.assert_array_equal(positions[order], range(len(keys)))

    *moved, table = kind.call(
        mccnn.sort_points_step2, points, ids, features, keys, positions, *grid
    )
    for found, given in zip(moved, (points, ids, features), strict=True):
        np.testing.assert_array_equal(found, given[order], strict=True)
    expected = np.zeros((size, count, count, count, 2), np.int32)
    for row, old in enumerate(order):
        span = expected[ids[old, 0], *cells[old]]
        span[:] = span[0] if span[1] else row, row + 1
    np.testing.assert_array_equal(table, expected, strict=True)

    sample, sample_ids, indices = kind.call(
        mccnn.poisson_sampling, *moved[:2], table, low, high, radius, size, scale_inv
    )
    assert indices.tolist() == plain_sample(*moved[:2], cells[order], low, high, radius, scale_inv)
    original = kind.call(mccnn.transform_indexs, indices, positions)
    sampled = kind.call(mccnn.get_sampled_features, indices, moved[2])
    for found, given in zip((sample, sample_ids, sampled), (points, ids, features), strict=True):
        np.testing.assert_array_equal(found, given[original], strict=True)
    assert keys.dtype == positions.dtype == indices.dtype == original.dtype == np.int32
    return indices


@pytest.mark.parametrize("scale_inv", [True, False])
@pytest.mark.parametrize(("cell_size", "radius"), [(0.2, 0.2), (0.3, 0.15), (9.0, 0.5)])
def test_the_sequence_equals_a_plain_loop(kind, scale_inv, cell_size, radius):
    assert 8 < len(check_sequence(kind, *scene(), 5, cell_size, radius, scale_inv)) < 220


@pytest.mark.parametrize("kind", ["numba2"], indirect=True)
@pytest.mark.parametrize(("radius", "scale_inv"), [(0.02, True), (3.0, False)])
def test_the_sequence_on_sweeps(kind, radius, scale_inv):
    sweeps = [scans.sweep(number)[::60] for number in (0, 1)]
    rows, ids = np.vstack(sweeps), np.repeat(np.int32([0, 1]), list(map(len, sweeps)))[:, None]
    assert (
        len(check_sequence(kind, rows[:, :3], ids, rows[:, 3:], 2, radius, radius, scale_inv)) > 200
    )


@pytest.mark.parametrize("scale_inv", [True, False])
@pytest.mark.parametrize("size", [0, 3])
def test_no_points_and_boxes_of_no_size(kind, scale_inv, size):
    points, ids = np.ones((size, 3), F), np.ones((size, 1), np.int32)
    indices = check_sequence(kind, points, ids, points, 2, 0.5, 0.5, scale_inv)
    assert indices.tolist() == [0][:size]


@pytest.mark.parametrize("scale_inv", [True, False])
@pytest.mark.parametrize("radius", [0.2, 1e-4])
def test_sampling_without_the_sort(kind, scale_inv, radius):
    """At the smaller radius no table could be held."""
    points, ids, _ = scene(0)
    low, high = plain_boxes(points, ids, 5, scale_inv)
    found = kind.call(mccnn.poisson_sampling, points, ids, None, low, high, radius, 5, scale_inv)
    cells, _ = plain_cells(points, ids, low, high, radius, scale_inv)
    assert found[2].tolist() == plain_sample(points, ids, cells, low, high, radius, scale_inv)


def test_repeated_indices_add_their_gradients(kind):
    gradients = np.random.default_rng(1).integers(-9, 9, (4, 200)).astype(F)
    indices, features = np.int32([2, 0, 2, 2]), np.ones((4, 200), F)
    expected = np.zeros_like(features)
    np.add.at(expected, indices, gradients)
    found = kind.call(mccnn.get_sampled_features_grad, indices, features, gradients)
    np.testing.assert_array_equal(found, expected, strict=True)
    none = kind.call(mccnn.get_sampled_features_grad, indices[:0], features, gradients[:0])
    np.testing.assert_array_equal(none, features * 0, strict=True)


def test_gradcheck(torch):
    points, ids, features = (torch.tensor(part[:8]) for part in scene(2))
    points, features = points.double().requires_grad_(), features.double().requires_grad_()
    grid = (*mccnn.compute_aabb(points, ids, 5), 5, 0.3, True)
    keys, positions = mccnn.sort_points_step1(points, ids, *grid)

    def sort(points, features):
        return mccnn.sort_points_step2(points, ids, features, keys, positions, *grid)[::2]

    assert torch.autograd.gradcheck(sort, (points, features))
    indices = torch.tensor([3, 1, 3], dtype=torch.int32)
    assert torch.autograd.gradcheck(lambda f: mccnn.get_sampled_features(indices, f), features)


POINTS, IDS = F([[0, 0, 0], [1, 1, 1]]), np.int32([[0], [0]])
BOX, ROWS = (POINTS[:1], POINTS[1:]), np.int32([0, 1])
GRID = (*BOX, 1, 0.5, True)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("compute_aabb", (POINTS, IDS, 0), "batch_size must be at least 1"),
        ("compute_aabb", (POINTS, IDS + 1, 1), "batch_ids holds 1"),
        ("compute_aabb", (POINTS, IDS[:1], 1), r"batch_ids must have shape \(2, 1\)"),
        ("compute_aabb", (POINTS + np.nan, IDS, 1), "finite"),
        ("sort_points_step1", (POINTS, IDS, *BOX, 1, 0, True), "cell_size must be finite and > 0"),
        ("sort_points_step1", (POINTS, IDS, *BOX, 1, 1e-4, True), "too large.*cell_indexs=None"),
        ("sort_points_step1", (POINTS, IDS, *BOX, 1, 1e-300, False), "too large"),
        ("sort_points_step1", (POINTS, IDS, *BOX[::-1], 1, 1, True), "aabb_max - aabb_min must"),
        ("sort_points_step1", (POINTS, IDS, *BOX, 2, 1, True), r"aabb_min .* shape \(2, 3\)"),
        ("sort_points_step2", (POINTS, IDS, POINTS[:1], ROWS, ROWS, *GRID), "features must have"),
        ("sort_points_step2", (POINTS, IDS, POINTS, ROWS + 7, ROWS, *GRID), "keys holds 8"),
        ("sort_points_step2", (POINTS, IDS, POINTS, ROWS, 1 - ROWS, *GRID), "must sort the keys"),
        ("transform_indexs", (ROWS, ROWS * 0), "name every row once, but it lacks 1"),
        ("transform_indexs", (ROWS + 1, ROWS), "indices holds 2"),
        (
            "poisson_sampling",
            (POINTS, IDS, None, *BOX, 0, 1, True),
            "radius must be finite and > 0",
        ),
        (
            "poisson_sampling",
            (POINTS, IDS, np.zeros((1, 2, 2, 3, 2), int), *BOX, 1, 1, True),
            r"cell_indexs must have shape \(1, 2, 2, 2, 2\)",
        ),
        ("get_sampled_features", (ROWS - 1, POINTS), "indices holds -1"),
        ("get_sampled_features_grad", (ROWS, POINTS, POINTS[:1]), r"sampled_gradients .*\(2, 3\)"),
    ],
)
def test_bad_arguments(kind, name, arguments, message):
    with pytest.raises(ValueError, match=message):
        kind.call(getattr(mccnn, name), *arguments)


def test_a_table_too_large_to_hold(monkeypatch):
    monkeypatch.setattr("raggedpc._basics.memory._free_on_host", lambda: 2**30)
    with pytest.raises(MemoryError, match=r"\(1, 1024, 1024, 1024, 2\).*cell_indexs=None"):
        mccnn.sort_points_step2(POINTS, IDS, POINTS, ROWS, ROWS, *BOX, 1, 2**-10, True)
