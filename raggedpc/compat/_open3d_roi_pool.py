"""Open3D's RoI pooling."""

from typing import Any, NamedTuple

from raggedpc._basics.devices import ArrayLike, namespace
from raggedpc._basics.untraced import untraced
from raggedpc._basics.validation import as_integer
from raggedpc.compat._caller import calling, equal_clouds


class PooledFeatures(NamedTuple):
    features: Any
    flags: Any


@untraced
def roi_pool(
    xyz: ArrayLike, boxes3d: ArrayLike, pts_feature: ArrayLike, sampled_pts_num: int
) -> PooledFeatures:
    """Pool each box's first points and their features, by `RaggedPointCloud.roi_pool`.

    Unlike Open3D, this keeps points that are more than 10 from their box's centre.

    Parameters
    ----------
    xyz : array, shape (B, N, 3)
    boxes3d : array, shape (B, M, 7)
        x, y, z, h, w, l, ry in KITTI's camera frame: y points down, and is the bottom face.
    pts_feature : array, shape (B, N, C)
    sampled_pts_num : int
        S, at least 1. A box with fewer points repeats them.

    Returns
    -------
    features : array, shape (B, M, S, 3 + C)
        Each point as it was given, then its features. As in Open3D, there is no gradient.
    flags : array of int32, shape (B, M)
        1 for an empty box, whose features are zero.
    """
    num_samples = as_integer(sampled_pts_num, "sampled_pts_num", minimum=1)
    with calling(xyz=xyz, boxes3d=boxes3d, pts_feature=pts_feature) as caller:
        xyz = caller.array(xyz, "xyz", "B", "N", 3)
        xp, (clouds, size, _) = namespace(xyz), xyz.shape
        boxes = caller.array(boxes3d, "boxes3d", clouds, "M", 7)
        features = caller.array(pts_feature, "pts_feature", clouds, size, "C")
        if features.dtype.kind not in "biuf":
            raise TypeError(f"pts_feature must be real numbers, got {features.dtype}")
        batch = equal_clouds(xyz, "xyz")
        rows = xp.concatenate(
            [batch.points, features.reshape(clouds * size, features.shape[2])], axis=1
        )
        pooled = batch.with_attributes(rows=rows).roi_pool(
            boxes, num_samples, convention="kitti_camera"
        )
        shape = (*boxes.shape[:2], num_samples, rows.shape[1])
        return PooledFeatures(
            caller.give(pooled.attributes["rows"].reshape(shape)),
            caller.give_int32(pooled.empty.reshape(shape[:2])),
        )
