"""Against loops that state the rules of torch_cluster's and pyg-lib's GPU kernels."""

import numpy as np
import pytest

from raggedpc.compat import torch_cluster as ours

# Clouds 1 and 3 have no x, and 2 and 5 no y.
BATCH_X, BATCH_Y = np.repeat([0, 2, 4, 5], [40, 5, 2, 3]), np.repeat([0, 1, 4], [12, 2, 3])
WIDTHS = pytest.mark.parametrize("width", [1, 3, 6])


def sides(width):
    rng = np.random.default_rng(width)
    return [rng.normal(size=(len(batch), width)).astype(np.float32) for batch in (BATCH_X, BATCH_Y)]


def squares(x, row):
    return sum(((x - row) ** 2).T)


def pairs(y, batch_x, batch_y, pick):
    rows = [pick(i, np.flatnonzero(batch_x == batch_y[i])) for i in range(len(y))]
    return np.array([(i, j) for i, row in enumerate(rows) for j in row], np.int64).reshape(-1, 2).T


def knn_loop(x, y, k, batch_x, batch_y, cosine=False, skips_self=False):
    def pick(i, own):
        own = own[own != i] if skips_self else own
        scores = (
            -(x[own] @ y[i]) / np.linalg.norm(x[own], axis=1) if cosine else squares(x[own], y[i])
        )
        return own[np.argsort(scores, kind="stable")[:k]]

    return pairs(y, batch_x, batch_y, pick)


def radius_loop(x, y, r, batch_x, batch_y, cap, skips_self=False):
    def pick(i, own):
        own = own[own != i] if skips_self else own
        return own[squares(x[own], y[i]) < x.dtype.type(r * r)][:cap]

    return pairs(y, batch_x, batch_y, pick)


def fps_loop(x, batch, sizes):
    picks = []
    for cloud, size in enumerate(sizes):
        own = np.flatnonzero(batch == cloud)
        scores = np.full(len(own), np.inf, x.dtype)
        for _ in range(size):
            picks.append(own[scores.argmax()])
            scores = np.minimum(scores, squares(x[own], x[picks[-1]]))
    return np.array(picks, np.int64)


def assert_equal(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)


@WIDTHS
def test_knn(kind, width):
    x, y = sides(width)
    for cosine in (False, True) if width > 1 else (False,):
        arguments = (x, y, 4, BATCH_X, BATCH_Y, cosine)
        assert_equal(kind.call(ours.knn, *arguments), knn_loop(*arguments))
    assert_equal(kind.call(ours.knn, x, y, 4), knn_loop(x, y, 4, 0 * BATCH_X, 0 * BATCH_Y))


@WIDTHS
def test_radius(kind, width):
    (x, y), r = sides(width), width**0.5
    for cap, skips in [(3, False), (3, True), (99, True)]:
        arguments = (x, y, r, BATCH_X, BATCH_Y, cap)
        found = kind.call(ours.radius, *arguments, batch_size=8, ignore_same_index=skips)
        assert found.shape[1] > 20
        assert_equal(found, radius_loop(*arguments, skips))


@pytest.mark.parametrize("loop", [False, True])
@pytest.mark.parametrize(("flow", "step"), [("source_to_target", -1), ("target_to_source", 1)])
def test_graphs(kind, loop, flow, step):
    x, _ = sides(3)
    x[1:7] = x[0]  # more equal points than k
    expected = knn_loop(x, x, 3, BATCH_X, BATCH_X, skips_self=not loop)
    assert_equal(kind.call(ours.knn_graph, x, 3, BATCH_X, loop, flow), expected[::step])
    expected = radius_loop(x, x, 1.5, BATCH_X, BATCH_X, 3, skips_self=not loop)
    assert_equal(kind.call(ours.radius_graph, x, 1.5, BATCH_X, loop, 3, flow), expected[::step])


def test_the_boundary_is_outside_and_rounded_as_upstream(kind):
    for r in (0.1, 0.3, 0.7, 1.1, 2.0):
        steps = np.float32(r) + np.arange(-3, 4, dtype=np.float32) * np.spacing(np.float32(r))
        x = np.float32([(step, side * r / 4096) for step in steps for side in range(3)])
        y, batch = np.zeros((1, 2), np.float32), np.zeros(len(x), int)
        assert_equal(kind.call(ours.radius, x, y, r), radius_loop(x, y, r, batch, batch, 32))
    assert kind.call(ours.radius, x, x, 0).shape == (2, 0)


@WIDTHS
def test_nearest(kind, width):
    x, y = sides(width)
    batch_y = np.repeat([0, 2], [12, 5])
    expected = knn_loop(x, y, 1, BATCH_X, batch_y)[1]
    assert_equal(kind.call(ours.nearest, y, x, batch_y, BATCH_X), expected)


@WIDTHS
def test_fps(kind, width):
    x, _ = sides(width)
    expected = fps_loop(x, BATCH_X, [20, 0, 3, 0, 1, 2])
    assert_equal(kind.call(ours.fps, x, BATCH_X, random_start=False), expected)
    ratios, splits = np.float32([0.1, 1, 1, 1, 0.1, 0.5]), [0, 40, 40, 45, 45, 47, 50]
    found = kind.call(ours.fps, x, None, ratios, False, ptr=splits)
    assert_equal(found, fps_loop(x, BATCH_X, [4, 0, 5, 0, 1, 2]))
    assert kind.call(ours.fps, np.zeros_like(x[:4]), None, 1.0, False).tolist() == [0, 1, 2, 3]


def test_the_ratio_is_rounded_in_float32():
    assert len(ours.fps(np.arange(50.0), ratio=0.3)) == 16
    assert len(ours.fps(np.arange(100.0), ratio=0.07)) == 7


@pytest.mark.parametrize("width", [3, 6])
def test_a_random_start_follows_pytorch_s_seed(torch, width):
    x, starts = torch.tensor(sides(width)[0]), []
    for seed in [0, 0, 1, 2, 3]:
        torch.manual_seed(seed)
        picks = ours.fps(x, BATCH_X, 0.01)
        assert BATCH_X[picks].tolist() == [0, 2, 4, 5]
        starts.append(tuple(picks.tolist()))
    assert starts[0] == starts[1]
    assert len(set(starts)) == 4


def test_grid_cluster(kind):
    pos, size = np.float32([[1, 1], [12, 1], [7, 9], [3, 3], [-3, 1]]), np.float32([5, 4])
    assert_equal(kind.call(ours.grid_cluster, pos[:4], size), np.int64([0, 2, 7, 0]))
    found = kind.call(ours.grid_cluster, pos, size, np.float32([0, -4]), np.float32([20, 20]))
    assert found.tolist() == [5, 7, 16, 5, 5]


def test_nothing(kind):
    (x, y), none = sides(3), np.zeros(0, np.int64)
    for function, size in [(ours.knn, 2), (ours.radius, 1.0)]:
        assert_equal(kind.call(function, x[:0], y, size, none, BATCH_Y), none.reshape(2, 0))
        assert_equal(kind.call(function, x, y[:0], size), none.reshape(2, 0))
    assert_equal(kind.call(ours.knn_graph, x[:0], 2, none), none.reshape(2, 0))
    assert_equal(kind.call(ours.nearest, x[:0], y), none)
    assert_equal(kind.call(ours.fps, x[:0], none), none)
    assert_equal(kind.call(ours.grid_cluster, x[:0], np.ones(3)), none)


def test_tensors_as_networks_give_them(torch):
    x, batch = torch.tensor(sides(6)[0]), torch.tensor(BATCH_X, dtype=torch.int32)
    for given in (x.half(), x.bfloat16(), x[:, ::2], x[:, 0], x.clone().requires_grad_()):
        plain = given.detach().float().numpy().reshape(len(x), -1)
        expected = knn_loop(plain, plain, 3, BATCH_X, BATCH_X)
        assert_equal(ours.knn(given, given, 3, batch, batch).numpy(), expected)


X, Y = sides(3)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("knn", (X, Y[:, :2], 1), "x and y must have as many columns, got 3 and 2"),
        ("knn", (X, Y, 1, BATCH_X), "x has 6 clouds, so y needs a batch vector too"),
        ("knn", (X, Y, 1, BATCH_X, BATCH_X), r"batch_y must have shape \(17,\)"),
        ("knn", (X, Y * np.nan, 1), "y must be finite"),
        ("knn_graph", (X, 1, BATCH_X[::-1]), "batch must be in ascending order"),
        ("knn_graph", (X, 1, BATCH_X - 1), "batch holds -1"),
        ("knn_graph", (X, 1, None, False, "up"), "flow must be one of"),
        ("radius", (X, Y, -1), "r must be finite and >= 0"),
        ("radius", (X, Y, 1, BATCH_X, BATCH_Y, 32, 1, 5), "batch_x holds 5"),
        ("nearest", (X, Y, BATCH_X, BATCH_Y), "cloud 2 has points in x but none in y"),
        ("fps", (X, None, 2.0), "ratio must be a share of the points"),
        ("fps", (X, BATCH_X, [0.5, 0.5]), "ratio must be one number or one per cloud"),
        ("fps", (X, None, 0.5, True, None, [0, 9]), "ptr must end at"),
        ("grid_cluster", (X, [1e-9] * 3), "int64 cannot hold"),
        ("grid_cluster", (X, [1, 1, 0]), "size must be finite and > 0"),
    ],
)
def test_bad_arguments(name, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(ours, name)(*arguments)


def test_a_compiled_function_breaks_its_graph_at_a_call(torch):
    def lengths(x):
        neighbors, centres = ours.knn_graph(2 * x, 2)
        return (x[neighbors] - x[centres]).norm(dim=1)

    x = torch.tensor(X)
    assert torch.equal(torch.compile(lengths, backend="eager")(x), lengths(x))
