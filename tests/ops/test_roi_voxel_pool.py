import numpy as np
import pytest

from raggedpc import Boxes
from tests.backends import host
from tests.ops.box_cases import CONVENTIONS, boxes_near, in_frames

SHAPE = (4, 2, 3)


@pytest.mark.parametrize(
    ("convention", "how"), [*zip(CONVENTIONS, ("max", "mean", "sum"), strict=True)]
)
def test_against_a_loop(backend, convention, how):
    rng = np.random.default_rng(0)
    clouds = [rng.normal(size=(size, 3)) for size in (300, 0, 90)]
    sets = [boxes_near(cloud, count, rng) for cloud, count in zip(clouds, (3, 1, 2), strict=True)]
    features = [rng.normal(size=(len(cloud), 2)) for cloud in clouds]
    expected = []
    for cloud, values, own in zip(clouds, features, sets, strict=True):
        for local, half in zip(*in_frames(cloud, own, convention), strict=True):
            cells, grid = np.floor((local + half) / (2 * half) * SHAPE), np.zeros((*SHAPE, 2))
            for cell in np.ndindex(SHAPE):
                if (inside := (cells == cell).all(axis=1)).any():
                    grid[cell] = getattr(np, how)(values[inside], axis=0)
            expected.append(grid)
    boxes = Boxes.from_list(sets, convention=convention).to(backend.device)
    values = backend.array(np.concatenate(features))
    pooled = backend.cloud(clouds).roi_voxel_pool(boxes, SHAPE, values, how)
    assert np.count_nonzero(expected) > 50
    np.testing.assert_allclose(host(pooled), expected, atol=1e-14)


def test_faces_flat_boxes_and_no_boxes(backend):
    pc, values = backend.cloud([[-2, 0, 2, 2.1]], float), [1.0, 2.0, 4.0, 8.0]
    pooled = pc.roi_voxel_pool([[0, 0, 0, 4, 0, 0, 0]], (2, 2, 1), values, "sum")
    assert host(pooled).tolist() == [[[[1], [0]], [[6], [0]]]]
    assert pc.roi_voxel_pool([], SHAPE, values, "max").shape == (0, *SHAPE)
    with pytest.raises(ValueError, match="one row per point"):
        pc.roi_voxel_pool([], SHAPE, values[1:], "max")
    with pytest.raises(MemoryError, match="smaller shape"):
        pc.roi_voxel_pool([[0] * 7], (10**5,) * 3, values, "max")
