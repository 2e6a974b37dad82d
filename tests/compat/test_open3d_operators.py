"""Each operator beside the real one."""

import inspect
import itertools

import numpy as np
import pytest

from raggedpc.compat import open3d as ours
from tests import scans
from tests.compat.real_open3d import assert_same, call, with_ascending_rows

FLAGS = (False, True)
SPLITS, QUERY_SPLITS = np.array([0, 0, 70, 70, 73, 100]), np.array([0, 0, 20, 23, 26, 30])
PRECISIONS = pytest.mark.parametrize(("dtype", "code"), [(np.float32, 3), (np.float64, 4)])
DTYPES = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def sides(dtype=np.float32):
    points, queries = normal(100, 3, dtype=dtype), normal(30, 3, dtype=dtype)
    queries[:5] = points[:5]
    return points, queries


@pytest.fixture
def both(kind, ml3d):
    def results(name, *arguments, **options):
        return (
            kind.call(getattr(ours, name), *arguments, **options),
            call(getattr(ml3d.ops, name), *arguments, **options),
        )

    return results


def test_every_operator_but_the_convolutions_has_open3d_s_parameters(ml3d):
    names = [name for name, _ in inspect.getmembers(ml3d.ops, inspect.isfunction)]
    names = [name for name in names if "conv" not in name and name != "nms"]
    assert len(names) >= 17
    for name in names:
        mine, theirs = (inspect.signature(getattr(each, name)) for each in (ours, ml3d.ops))
        assert list(mine.parameters) == list(theirs.parameters)
        for label, parameter in theirs.parameters.items():
            if parameter.default is not parameter.empty and label != "index_dtype":
                assert mine.parameters[label].default == parameter.default


@PRECISIONS
@pytest.mark.parametrize("metric", ["L2", "L1"])
def test_knn_search(both, dtype, code, metric):
    for k, ignore, distances in itertools.product((1, 5), FLAGS, FLAGS):
        arguments = (*sides(dtype), k, SPLITS, QUERY_SPLITS, code, metric, ignore, distances)
        found, expected = both("knn_search", *arguments)
        assert len(expected.neighbors_index) > 20
        assert_same(found, expected, rounding=2)


@PRECISIONS
@pytest.mark.parametrize("metric", ["L2", "L1"])
def test_radius_search(both, dtype, code, metric):
    radii = np.abs(normal(30, dtype=dtype)) * 2
    radii[0] = 0
    for flags in itertools.product(FLAGS, repeat=3):
        arguments = (*sides(dtype), radii, SPLITS, QUERY_SPLITS, code, metric, *flags)
        found, expected = both("radius_search", *arguments)
        assert len(expected.neighbors_index) > 50
        assert_same(found, with_ascending_rows(expected), rounding=2)


def test_the_boundary_of_radius_search_is_outside(both):
    points, splits = np.float32([[0, 0, 0], [3, 4, 0], [0, 4, 0]]), np.array([0, 3])
    found, expected = both("radius_search", points, points, np.float32([5, 3, 4]), splits, splits)
    assert found.neighbors_index.tolist() == [0, 2, 1, 1, 2]
    assert_same(found, with_ascending_rows(expected))


@pytest.mark.parametrize(("points", "queries"), [(0, 0), (0, 2), (2, 0)])
def test_searches_of_nothing(both, points, queries):
    given, splits = (normal(points, 3), normal(queries, 3)), np.array([[0, points], [0, queries]])
    assert_same(*both("knn_search", *given, 2, *splits, return_distances=True))
    radii = np.ones(queries, np.float32)
    assert_same(*both("radius_search", *given, radii, *splits, 3, "L2", True, True, True))


@DTYPES
@pytest.mark.parametrize("width", [1, 2, 3, 8])
def test_voxelize(both, dtype, width):
    points = np.round(normal(100, width) * 4).astype(dtype) * dtype(0.1)  # many on a voxel's face
    points[3] = np.nan
    grid = [np.full(width, value, dtype) for value in (0.3, -0.6, 0.65)]
    for caps in [(), (2,), (1, 3), (0, 2), (2, 0)]:
        assert_same(*both("voxelize", points, SPLITS, *grid, *caps))
    assert len(both("voxelize", points, SPLITS, *grid)[0].voxel_coords) > 5
    assert_same(*both("voxelize", points + 9, SPLITS, *grid))
    assert_same(*both("voxelize", points[:0], np.array([0, 0]), *grid))


def test_a_point_on_the_upper_face_shares_no_voxel(both):
    points, one = np.float32([[2, 0, 0], [0, 0, 2], [0, 1, 0]]), np.ones(3, np.float32)
    assert_same(*both("voxelize", points[:2], np.array([0, 2]), one, 0 * one, 2 * one))
    found, theirs = both("voxelize", points, np.array([0, 3]), one, 0 * one, 2 * one)
    assert found.voxel_coords.tolist() == [[2, 0, 0], [0, 1, 0]]
    assert theirs.voxel_coords.tolist() == [[2, 0, 0]]


def test_the_pillars_of_a_sweep(ml3d):
    points = np.ascontiguousarray(scans.sweep(1)[:, :3])
    grid = np.float32([[0.16, 0.16, 4], [0, -39.68, -3], [69.12, 39.68, 1]])
    arguments = (points, np.array([0, len(points)]), *grid, 32, 12000)
    assert_same(ours.voxelize(*arguments), call(ml3d.ops.voxelize, *arguments))


def by_voxel(result, size):
    order = np.lexsort(np.floor(result.pooled_positions / size).T[::-1])
    return result._make(part[order] for part in result)


@pytest.mark.parametrize(
    ("dtype", "feature_dtype"),
    [("f4", "f4"), ("f8", "f8"), ("f4", "i4"), ("f8", "i8")],
)
def test_voxel_pooling(both, dtype, feature_dtype):
    points, features = normal(100, 3, dtype=dtype), (normal(100, 2) * 3).astype(feature_dtype)
    for position_fn, feature_fn in itertools.product(
        ("average", "nearest_neighbor", "center"), ("average", "nearest_neighbor", "max")
    ):
        given = np.abs(features) if feature_fn == "max" else features
        found, expected = both("voxel_pooling", points, given, 1.3, position_fn, feature_fn)
        assert_same(found, by_voxel(expected, 1.3), rounding=4)
        options = (1.3, position_fn, feature_fn, True)
        assert_same(*both("voxel_pooling", points[:0], given[:0], *options))


def test_a_pooled_maximum_can_be_negative(both):
    found, theirs = both(
        "voxel_pooling", *np.float32([[[0] * 3], [[-2] * 3]]), 1.0, "center", "max"
    )
    assert (found.pooled_features.max(), theirs.pooled_features.max()) == (-2, 0)


@pytest.mark.parametrize("feature_fn", ["average", "nearest_neighbor", "max"])
def test_the_gradient_of_voxel_pooling(ml3d, torch, feature_fn):
    points, features = torch.tensor(normal(100, 3)), torch.tensor(normal(100, 2)).requires_grad_()
    gradients = []
    for module in (ours, ml3d.ops):
        centers, pooled = module.voxel_pooling(points, features, 1.3, "center", feature_fn)
        gradients += torch.autograd.grad(pooled, features, centers[:, :2].detach().contiguous())
    assert gradients[0].abs().sum() > 1
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("dtype", ["u1", "i4", "i8", "f4", "f8"])
def test_ragged_to_dense(both, dtype):
    for entry, width, splits in itertools.product(
        [(), (2,), (2, 3)], (0, 2, 9), ([0, 0, 1, 7, 10], [2, 5, 6], [0])
    ):
        values = (np.abs(normal(10, *entry)) * 20).astype(dtype)
        default = np.array(np.arange(values[0].size).reshape(entry) + 99, dtype)
        assert_same(*both("ragged_to_dense", values, np.array(splits), width, default))
    assert_same(*both("ragged_to_dense", values[:0], np.array([0, 0]), 2, default))


@pytest.mark.parametrize("dtype", ["i4", "i8", "f4", "f8"])
def test_reduce_subarrays_sum(both, dtype):
    values = (normal(10) * 3).astype(dtype)
    for splits in ([0, 0, 1, 7, 10], [2, 5, 6], [0]):
        assert_same(
            *both(
                "reduce_subarrays_sum",
                values,
                np.array(splits),
            ),
            rounding=8,
        )
    found, theirs = both("reduce_subarrays_sum", values[:0], np.array([0, 0, 0]))
    assert (found.tolist(), theirs.tolist()) == ([0, 0], [])


@pytest.mark.parametrize("dtype", ["i4", "f4"])
def test_invert_neighbors_list(both, dtype):
    indices, splits, _ = ours.fixed_radius_search(*sides(), 1, SPLITS, QUERY_SPLITS)
    for shape in [(len(indices),), (len(indices), 2), (0,), (0, 2)]:
        attributes = (normal(*shape) * 9).astype(dtype)
        found, expected = both("invert_neighbors_list", 103, indices, splits, attributes)
        assert_same(found, with_ascending_rows(expected))
    assert_same(*both("invert_neighbors_list", 3, indices[:0], np.array([0, 0]), attributes))


def test_furthest_point_sampling(both):
    points = normal(3, 40, 3)
    points[1, 10:] = np.tile(points[1, :10], (3, 1))  # as RoI pooling repeats them
    points[2] *= 0.01
    for size in (1, 16, 45):
        assert_same(*both("furthest_point_sampling", points, size))
    assert_same(*both("furthest_point_sampling", points[:0], 4))


def test_ball_query(both):
    points, centers = normal(2, 60, 3), normal(2, 20, 3)
    lattice = np.round(points * 2) * np.float32(0.1)
    for radius, width in [(0.0, 2), (0.5, 4), (1.5, 4), (9.0, 70)]:
        assert_same(*both("ball_query", points, centers, radius, width))
    assert_same(*both("ball_query", lattice, lattice, 0.1, 8))
    assert_same(*both("ball_query", points[:, :0], centers, 1.0, 2))
    assert_same(*both("ball_query", points, centers[:, :0], 1.0, 2))


@pytest.mark.parametrize(("queries", "points"), [(20, 30), (4, 2), (4, 0), (0, 4)])
def test_three_nn(both, queries, points):
    assert_same(*both("three_nn", normal(2, queries, 3), normal(2, points, 3)), rounding=2)


@pytest.mark.parametrize(("channels", "queries"), [(18, 20), (1, 0), (0, 3)])
def test_three_interpolate_and_its_gradient(both, channels, queries):
    indices = np.random.default_rng(0).integers(0, 9, (2, queries, 3), np.int32)
    triples = indices, normal(2, queries, 3)
    assert_same(*both("three_interpolate", normal(2, channels, 9), *triples), rounding=4)
    gradient = normal(2, channels, queries)
    assert_same(*both("three_interpolate_grad", gradient, *triples, 11), rounding=16)


@pytest.mark.parametrize("name", ["FixedRadiusSearch", "RadiusSearch", "KNNSearch"])
def test_search_layers(ml3d, torch, name):
    mine, theirs = getattr(ours.layers, name), getattr(ml3d.layers, name)
    size = {"FixedRadiusSearch": 0.8, "RadiusSearch": np.abs(normal(30)), "KNNSearch": 4}[name]
    changed = {"metric": "L1", "ignore_query_point": True, "index_dtype": torch.int64}
    changed |= {"return_distances": True, "normalize_distances": True}
    for options, splits in [({}, ()), (changed, (SPLITS, QUERY_SPLITS))]:
        found, expected = (
            with_ascending_rows(call(layer(**options), *sides(), size, *splits))
            for layer in (mine, theirs)
        )
        assert_same(found, expected, rounding=2)


def test_layers_have_open3d_s_parameters(ml3d, torch):
    for name, method in itertools.product(ours.layers.__all__, ("__init__", "forward")):
        mine, theirs = (getattr(getattr(each.layers, name), method) for each in (ours, ml3d))
        assert list(inspect.signature(mine).parameters) == list(
            inspect.signature(theirs).parameters
        )


def test_a_layer_takes_ragged_tensors_and_a_table(ml3d, torch):
    points, splits = torch.tensor(normal(100, 3)), torch.tensor(SPLITS)
    expected = ours.fixed_radius_search(points, points, 0.8, splits, splits).neighbors_index
    table = ml3d.ops.build_spatial_hash_table(points, 0.8, splits, 1 / 32)
    for holder in (ours.RaggedTensor, ml3d.classes.RaggedTensor):
        rows = holder.from_row_splits(points, splits)
        found = ours.layers.FixedRadiusSearch()(rows, rows, 0.8, hash_table=table)
        assert torch.equal(found.neighbors_index, expected)


def test_the_pooling_layer(ml3d, torch):
    arguments = normal(100, 3), np.abs(normal(100, 2)), torch.tensor(1.3)
    for options in [(), ("nearest_neighbor", "average")]:
        found, expected = (
            call(each.layers.VoxelPooling(*options), *arguments) for each in (ours, ml3d)
        )
        assert_same(found, by_voxel(expected, 1.3), rounding=4)


POINTS, ONE, PADDED = normal(4, 3), np.ones(3), normal(1, 4, 3)
TRIPLE = np.array([[[0, 1, 3]]])


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("knn_search", (POINTS, POINTS, 0, [0, 4], [0, 4]), "k must be at least 1"),
        ("knn_search", (POINTS, POINTS, 1, [0, 4], [0, 3]), "queries_row_splits must end at"),
        ("radius_search", (POINTS, POINTS, ONE, [0, 4], [0, 4]), r"radii must have shape \(4,\)"),
        ("radius_search", (POINTS, POINTS[:3], -ONE, [0, 4], [0, 3]), "radii must be finite and"),
        ("voxelize", (POINTS, [0, 4], 0 * ONE, -ONE, ONE), "voxel_size must be finite and > 0"),
        ("voxelize", (POINTS, [0, 4], ONE[:2], -ONE, ONE), r"voxel_size must have shape \(3,\)"),
        ("voxelize", (POINTS, [0, 4], ONE, ONE, -ONE), "Keep points_range_min below"),
        ("voxelize", (POINTS, [0, 4], ONE / 1e7, -ONE, ONE), "larger voxels"),
        ("voxelize", (POINTS, [0, 5], ONE, -ONE, ONE), "row_splits must end at"),
        ("voxel_pooling", (POINTS, POINTS, 1e-12), "int32 cannot hold"),
        ("voxel_pooling", (POINTS, POINTS, 1, "max"), "position_fn must be one of"),
        ("voxel_pooling", (POINTS, POINTS[:3], 1), r"features must have shape \(4, C\)"),
        ("voxel_pooling", (POINTS * np.nan, POINTS, 1), "positions must be finite"),
        ("ragged_to_dense", (POINTS, [0, 5], 2, 0), "row_splits holds 5"),
        ("ragged_to_dense", (POINTS, [0, 4], 2, [0, 0]), "default_value must be a number or one"),
        ("ragged_to_dense", (np.uint8([1]), [0, 1], 2, -1), "default_value -1 does not fit"),
        ("reduce_subarrays_sum", (ONE, [0, 3, 2]), "row_splits must never decrease"),
        ("invert_neighbors_list", (2, [2], [0, 1], []), "inp_neighbors_index holds 2"),
        ("invert_neighbors_list", (3, [2], [0, 1], ONE), "one row per pair"),
        ("furthest_point_sampling", (PADDED[:, :0], 1), "a point in each cloud"),
        ("ball_query", (PADDED, POINTS, 1, 2), r"center must have shape \(1, M, 3\)"),
        ("three_interpolate", (PADDED, TRIPLE, TRIPLE * 1.0), "idx holds 3"),
        ("three_interpolate_grad", (PADDED[..., :1], TRIPLE, TRIPLE * 1.0, 3), "idx holds 3"),
    ],
)
def test_bad_arguments(name, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(ours, name)(*arguments)
