import numpy as np
import pytest

import raggedpc
from raggedpc.compat.open3d import roi_pool
from tests import scans
from tests.ops.box_cases import boxes_near, brute_force

CAR = (1.5, 1.6, 3.9)


def their_pool(ml3d, torch, *arrays, samples):
    return [part.numpy() for part in ml3d.ops.roi_pool(*map(torch.from_numpy, arrays), samples)]


@pytest.mark.parametrize(("channels", "samples"), [(1, 1), (5, 16), (130, 70)])
def test_random_boxes_equal_open3ds(kind, ml3d, torch, channels, samples):
    rng = np.random.default_rng(0)
    xyz = rng.normal(0, 1.5, (3, 300, 3)).astype(np.float32)
    boxes = np.stack([boxes_near(cloud, 5, rng, CAR) for cloud in xyz])
    boxes[1, :, 0] = boxes[2, 3, 1] = 50
    features = rng.random((3, 300, channels), np.float32)
    pooled = kind.call(roi_pool, xyz, boxes, features, samples)
    expected, flags = their_pool(ml3d, torch, xyz, boxes, features, samples=samples)
    assert 6 <= flags.sum() < 9
    np.testing.assert_array_equal(pooled.features, expected, strict=True)
    np.testing.assert_array_equal(pooled.flags, flags, strict=True)


def test_a_sweep_equals_open3ds(ml3d, torch):
    """Its labelled objects, and cars placed all over it."""
    sweep = scans.sweep(1)
    matrix = raggedpc.read_kitti_calibration(scans.path("lidar/kitti_000001_calib.txt"))
    labels, _ = raggedpc.read_kitti_boxes(scans.path("lidar/kitti_000001_label.txt"))
    xyz = (sweep[:, :3] @ matrix[:3, :3].T + matrix[:3, 3]).astype(np.float32)
    boxes = np.vstack([labels, boxes_near(xyz, 125, np.random.default_rng(1), CAR)], dtype="f4")
    arrays = xyz[None], boxes[None], sweep[None]
    expected, flags = their_pool(ml3d, torch, *arrays, samples=512)
    assert not flags[0, : len(labels)].any()

    compatible = roi_pool(*arrays, 512)
    np.testing.assert_array_equal(compatible.features, expected, strict=True)
    np.testing.assert_array_equal(compatible.flags, flags, strict=True)
    pc = raggedpc.RaggedPointCloud(xyz, attributes={"features": sweep})
    pooled = pc.roi_pool(boxes, 512, convention="kitti_camera")
    assert pooled.counts.min() < 512 < pooled.counts.max()
    np.testing.assert_array_equal(pooled.points, expected[0, ..., :3])
    np.testing.assert_array_equal(pooled.attributes["features"], expected[0, ..., 3:])
    np.testing.assert_array_equal(pooled.empty, flags[0])


def test_long_boxes_are_not_cut_short(kind, ml3d, torch):
    xyz = np.float32([[[x, -1, 0] for x in (-16, -14, 0, 9, 14)]])
    tram, ids = np.float32([[[0, 0, 0, 3, 3, 30, 0]]]), np.arange(5, dtype="f4").reshape(1, 5, 1)
    (inside,) = brute_force(xyz, tram, "kitti_camera")
    assert kind.call(roi_pool, xyz, tram, ids, 4).features[0, 0, :, 3].tolist() == inside
    assert inside == [1, 2, 3, 4]
    assert set(their_pool(ml3d, torch, xyz, tram, ids, samples=4)[0][0, 0, :, 3]) == {2, 3}


@pytest.mark.parametrize("sizes", [(0, 4, 2, 1), (2, 0, 2, 1), (2, 4, 0, 1), (2, 4, 2, 0)])
def test_any_axis_may_be_empty(kind, sizes):
    clouds, size, boxes, channels = sizes
    shapes = (clouds, size, 3), (clouds, boxes, 7), (clouds, size, channels)
    features, flags = kind.call(roi_pool, *(np.zeros(s, np.float32) for s in shapes), 3)
    expected = np.zeros((clouds, boxes, 3, 3 + channels), np.float32)
    np.testing.assert_array_equal(features, expected, strict=True)
    np.testing.assert_array_equal(flags, np.full((clouds, boxes), size == 0, "i4"), strict=True)


def test_as_in_open3d_there_is_no_gradient(torch):
    features = torch.ones(1, 2, 1, requires_grad=True)
    pooled = roi_pool(torch.zeros(1, 2, 3), torch.zeros(1, 1, 7), features, 1).features
    assert (pooled.tolist(), pooled.requires_grad) == ([[[[0, 0, 0, 1]]]], False)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"xyz": np.zeros((2, 3))}, ValueError, r"xyz must have shape \(B, N, 3\), got \(2, 3\)"),
        ({"xyz": np.full((1, 2, 3), np.nan)}, ValueError, "xyz.*finite.*cloud 0"),
        ({"boxes3d": np.zeros((2, 1, 7))}, ValueError, r"boxes3d must have shape \(1, M, 7\)"),
        ({"boxes3d": -np.ones((1, 1, 7))}, ValueError, "sizes >= 0.*cloud 0, box 0"),
        ({"pts_feature": np.zeros((1, 3, 1))}, ValueError, r"pts_feature .* \(1, 2, C\)"),
        ({"pts_feature": np.zeros((1, 2, 1), "c8")}, TypeError, "pts_feature must be real"),
        ({"sampled_pts_num": 0}, ValueError, "sampled_pts_num must be at least 1"),
    ],
)
def test_bad_arguments(change, error, message):
    good = {"xyz": np.zeros((1, 2, 3)), "boxes3d": np.zeros((1, 1, 7)), "sampled_pts_num": 1}
    with pytest.raises(error, match=message):
        roi_pool(**{**good, "pts_feature": np.zeros((1, 2, 1)), **change})
