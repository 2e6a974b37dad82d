"""Open3D has no CPU version of these, so SciPy and its documented example are the oracles."""

import numpy as np
import pytest

from raggedpc.compat import open3d as ours
from raggedpc.compat.open3d import trilinear_devoxelize, trilinear_devoxelize_grad

SIDE = 4


def scene(dtype=np.float64, channels=3, size=50):
    """Points inside, on whole coordinates, near the border and far outside."""
    rng = np.random.default_rng(0)
    coords = rng.uniform(-1.2, SIDE + 0.2, (2, 3, size))
    coords[..., ::3] = np.round(coords[..., ::3] * 2) / 2
    coords[0, 0, 0], coords[1, 2, 1] = 1e12, -1e12
    return coords.astype(dtype), rng.normal(size=(2, channels, SIDE, SIDE, SIDE)).astype(dtype)


def test_open3ds_example(kind):
    coords = np.float32([[0.2, 1, 0.2], [0, 0.9, 0.8], [1, 0, 0.7], [0, 1.2, 0.6], [1.5, 0.7, 1.1]])
    features = np.float32(
        [
            [0, 0.5, 0.6, 0.4, 0.5, 0.7, 0.6, 0.5],
            [0.4, 0.8, 0.6, 0.3, 0.4, 0.2, 0.8, 0.6],
            [0.1, 0.2, 0, 0.6, 0.9, 0, 0.2, 0.3],
        ]
    )
    found = kind.call(
        trilinear_devoxelize, coords.T[None], features.reshape(1, 3, 2, 2, 2), 2, True
    )
    expected = [
        [0.564, 0.584, 0.14],
        [0.436, 0.396, 0.45],
        [0.64, 0.26, 0.27],
        [0.384, 0.336, 0.288],  # for these two, Open3D reads other voxels in place of zeros
        [0.252, 0.216, 0.0945],
    ]
    np.testing.assert_allclose(found.outputs[0].T, expected, atol=2e-7)
    assert found.indices[0].T[:3].tolist() == [
        [2, 3, 2, 3, 6, 7, 6, 7],
        [0, 1, 2, 3] * 2,
        [4, 5] * 4,
    ]
    np.testing.assert_allclose(
        found.weights[0, :, 0], [0.64, 0.16, 0, 0, 0.16, 0.04, 0, 0], atol=1e-7
    )
    assert [part.dtype for part in found] == [np.float32, np.int32, np.float32]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_outputs_and_corners_agree_with_scipy(kind, dtype):
    ndimage = pytest.importorskip("scipy.ndimage")
    coords, features = scene(dtype)
    expected = [
        [ndimage.map_coordinates(grid, at, np.float64, 1, "grid-constant") for grid in grids]
        for at, grids in zip(coords, features, strict=True)
    ]
    outputs, indices, weights = kind.call(trilinear_devoxelize, coords, features, SIDE, True)
    assert 0 <= indices.min() <= indices.max() < SIDE**3
    corners = np.take_along_axis(features.reshape(2, 3, 1, -1), indices[:, None], axis=3)
    for found in (outputs, (corners * weights[:, None]).sum(axis=2)):
        assert found.dtype == dtype
        np.testing.assert_allclose(found, expected, rtol=0, atol=16 * np.finfo(dtype).eps)

    plain = kind.call(trilinear_devoxelize, coords, features, SIDE, False)
    np.testing.assert_array_equal(plain.outputs, outputs)
    assert plain.indices.shape == plain.weights.shape == (0,)


def test_the_gradient_adds_at_each_index(kind):
    coords, features = scene(channels=19)
    outputs, indices, weights = kind.call(trilinear_devoxelize, coords, features, SIDE, True)
    grad_y = np.random.default_rng(1).normal(size=outputs.shape)
    expected = np.zeros((2, 19, SIDE**3))
    for cloud, corner, point in np.ndindex(indices.shape):
        term = weights[cloud, corner, point] * grad_y[cloud, :, point]
        expected[cloud, :, indices[cloud, corner, point]] += term
    grad_y[0, :, 0] = np.nan  # a point far outside must spoil no voxel
    found = kind.call(trilinear_devoxelize_grad, grad_y, indices, weights, SIDE)
    np.testing.assert_allclose(found, expected.reshape(features.shape), atol=1e-14, strict=True)


def test_gradcheck_and_the_two_gradients_agree(torch):
    coords, features = map(torch.from_numpy, scene(channels=1, size=12))
    features.requires_grad_()
    assert torch.autograd.gradcheck(
        lambda grid: trilinear_devoxelize(coords, grid, SIDE, False).outputs, features
    )
    outputs, indices, weights = ours.trilinear_devoxelize_forward(SIDE, True, coords, features)
    assert outputs.is_contiguous()
    grad_y = torch.arange(24.0, dtype=torch.float64).reshape(outputs.shape)
    (automatic,) = torch.autograd.grad(outputs, features, grad_y)
    assert automatic.abs().sum() > 1
    torch.testing.assert_close(
        ours.trilinear_devoxelize_backward(grad_y, indices, weights, SIDE), automatic.flatten(2)
    )


def test_the_shapes_of_the_pytorch_operators(kind):
    coords, features = scene()
    outputs, *unused = kind.call(ours.trilinear_devoxelize_forward, SIDE, False, coords, features)
    for found, dtype in zip(unused, (np.int32, features.dtype), strict=True):
        np.testing.assert_array_equal(found, np.zeros(1, dtype), strict=True)
    _, *corners = kind.call(ours.trilinear_devoxelize_forward, SIDE, True, coords, features)
    flat = kind.call(ours.trilinear_devoxelize_backward, outputs, *corners, SIDE)
    grid = kind.call(ours.trilinear_devoxelize_grad, outputs, *corners, SIDE)
    np.testing.assert_array_equal(flat, grid.reshape(2, 3, SIDE**3), strict=True)


@pytest.mark.parametrize("sizes", [(0, 2, 5), (2, 0, 5), (2, 2, 0)])
def test_any_axis_may_be_empty(kind, sizes):
    clouds, channels, size = sizes
    coords, grid = np.zeros((clouds, 3, size)), np.zeros((clouds, channels, 2, 2, 2))
    outputs, indices, weights = kind.call(trilinear_devoxelize, coords, grid, 2, True)
    assert (outputs.shape, indices.shape) == (sizes, (clouds, 8, size))
    gradient = kind.call(trilinear_devoxelize_grad, outputs, indices, weights, 2)
    np.testing.assert_array_equal(gradient, grid, strict=True)


COORDS, GRID, CORNERS = np.zeros((1, 3, 5)), np.zeros((1, 1, 2, 2, 2)), np.zeros((1, 8, 5))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((COORDS.mT, GRID, 2, True), ValueError, r"coords must have shape \(B, 3, N\)"),
        ((COORDS + np.inf, GRID, 2, True), ValueError, "coords.*finite"),
        ((COORDS, GRID, 3, True), ValueError, r"features must have shape \(1, C, 3, 3, 3\)"),
        ((COORDS, GRID, 0, True), ValueError, "resolution must be at least 1"),
        ((COORDS, GRID, 1291, True), ValueError, "resolution must be at most 1290"),
        ((COORDS, GRID, 2, "yes"), TypeError, "is_training must be True or False"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        trilinear_devoxelize(*arguments)


@pytest.mark.parametrize(
    ("indices", "weights", "error", "message"),
    [
        (CORNERS.astype(int) + 8, CORNERS, ValueError, "indices holds 8, which is out of range"),
        (CORNERS.astype(int) - 1, CORNERS, ValueError, "indices holds -1"),
        (np.zeros(0, int), CORNERS, ValueError, r"indices must have shape \(1, 8, 5\), got \(0,\)"),
        (CORNERS, CORNERS, TypeError, "indices must be integers"),
        (CORNERS.astype(int), CORNERS.astype(int), TypeError, "weights must be floats"),
    ],
)
def test_bad_gradient_arguments(kind, indices, weights, error, message):
    with pytest.raises(error, match=message):
        kind.call(trilinear_devoxelize_grad, np.ones((1, 1, 5)), indices, weights, 2)
