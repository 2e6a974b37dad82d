import numpy as np
import pytest

from raggedpc import RaggedPointCloud
from tests.backends import host


def affine(rng, count):
    matrices = rng.normal(size=(count, 4, 4))
    matrices[:, 3] = [0, 0, 0, 1]
    return matrices


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("per_cloud", [False, True])
def test_rounds_as_documented(backend, dtype, per_cloud):
    rng = np.random.default_rng(0)
    pc = backend.cloud([rng.normal(size=(n, 3)) * 1e6 for n in (40, 0, 20)], dtype)
    matrices = affine(rng, 3)
    moved = pc.transform(backend.array(matrices) if per_cloud else matrices[0].tolist())
    expected = [
        [((a * x + b * y) + c * z) + d for a, b, c, d in matrices[cloud * per_cloud, :3]]
        for (x, y, z), cloud in zip(host(pc.points).tolist(), host(pc.cloud_ids), strict=True)
    ]
    np.testing.assert_array_equal(host(moved.points), np.array(expected, dtype), strict=True)


@pytest.mark.parametrize("scale", [1.0, 1e-200, 1e200])
def test_normals_follow_the_inverse_transpose_and_keep_their_length(backend, scale):
    rng = np.random.default_rng(1)
    matrices, normals = affine(rng, 8), rng.normal(size=(8, 5, 3))
    assert {-1, 1} == set(np.sign(np.linalg.det(matrices)))
    expected = normals @ np.linalg.inv(matrices[:, :3, :3])
    expected *= (np.linalg.norm(normals, axis=2) / np.linalg.norm(expected, axis=2))[..., None]
    matrices[:, :3] *= scale
    pc = backend.cloud(list(normals), attributes={"normals": list(normals), "same": list(normals)})
    moved = pc.transform(backend.array(matrices)).to("cpu")
    np.testing.assert_allclose(moved.attributes["normals"], expected.reshape(-1, 3), atol=1e-12)
    np.testing.assert_array_equal(moved.attributes["same"], normals.reshape(-1, 3))
    on_host = pc.to("cpu").transform(matrices)
    assert moved.attributes["normals"].tobytes() == on_host.attributes["normals"].tobytes()


def test_flattening_makes_up_no_direction(backend):
    normals = np.float32([[0, 0, 0], [1, 0, 0], [0, 3, -4]])
    pc = backend.cloud([[1, 2, 3]], attributes={"normals": [normals]})
    turned = host(pc.transform(np.diag([1, 1, 0, 1]).tolist()).attributes["normals"])
    np.testing.assert_array_equal(turned, np.float32([[0] * 3, [0] * 3, [0, 0, -5]]), strict=True)


@pytest.mark.parametrize("clouds", [[], [[]]])
def test_no_points(backend, clouds):
    pc = backend.cloud(clouds).with_attributes(normals=backend.array(np.zeros((0, 3))))
    for matrix in (np.eye(4), affine(np.random.default_rng(0), len(clouds))):
        assert pc.transform(backend.array(matrix)).attributes["normals"].shape == (0, 3)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (np.eye(4)[:3], "matrix must have shape"),
        (np.stack([np.eye(4)] * 2), r"\(1, 4, 4\) with one per cloud"),
        (np.eye(4) + np.eye(4, k=-3), "transpose the matrix"),
        (np.full((4, 4), np.nan), "matrix must be finite"),
        (np.diag([1e39, 1, 1, 1]), "beyond the range of float32"),
    ],
)
def test_bad_matrices(backend, matrix, message):
    with pytest.raises(ValueError, match=message):
        backend.cloud([[1]], np.float32).transform(matrix.tolist())


def test_normals_that_cannot_be_turned():
    with pytest.raises(ValueError, match=r"normals.* must be floats of shape \(N, 3\)"):
        RaggedPointCloud([[0, 0, 0]], attributes={"normals": [[0, 0, 1]]}).transform(np.eye(4))
