import numpy as np
import pytest

from raggedpc.compat import open3d as ours
from tests.ops.box_cases import jittered_proposals

TABLE = jittered_proposals(200, 6, np.random.default_rng(0), extent=8).astype(np.float32)
SCORES = np.random.default_rng(1).integers(50, size=len(TABLE)).astype(np.float32)


@pytest.mark.parametrize("threshold", [0.01, 0.5])
def test_nms_keeps_what_open3d_keeps(kind, ml3d, torch, threshold):
    boxes = np.c_[TABLE[:, :2] - TABLE[:, 3:5] / 2, TABLE[:, :2] + TABLE[:, 3:5] / 2, TABLE[:, 6]]
    expected = ml3d.ops.nms(torch.from_numpy(boxes), torch.from_numpy(SCORES), threshold).numpy()
    assert 1 < len(expected) < len(boxes) / 2
    found = kind.call(ours.nms, boxes, SCORES, nms_overlap_thresh=threshold)
    np.testing.assert_array_equal(found, expected, strict=True)
    assert kind.call(ours.nms, boxes[:0], SCORES[:0], threshold).shape == (0,)


@pytest.mark.parametrize(
    ("name", "columns"), [("iou_bev_cpu", [0, 1, 3, 4, 6]), ("iou_3d_cpu", [0, 2, 1, 3, 5, 4, 6])]
)
@pytest.mark.usefixtures("ml3d")
def test_iou_is_open3d_s(kind, name, columns):
    from open3d.ml import contrib

    one, other = (np.ascontiguousarray(part[:, columns]) for part in (TABLE[:30], TABLE[30:70]))
    expected = getattr(contrib, name)(one, other)
    assert (expected > 0.1).mean() > 0.1
    np.testing.assert_allclose(
        kind.call(getattr(ours, name), one, other), expected, 0, 1e-4, strict=True
    )
    assert kind.call(getattr(ours, name), one, other[:0]).shape == (30, 0)


def test_bad_boxes():
    with pytest.raises(ValueError, match=r"boxes_b must have shape \(N, 5\)"):
        ours.iou_bev_cpu(TABLE[:, [0, 1, 3, 4, 6]], TABLE)
    with pytest.raises(ValueError, match=r"boxes, as x.*sizes >= 0.*box 0"):
        ours.nms([[1, 1, 0, 0, 0]], [1], 0.5)
