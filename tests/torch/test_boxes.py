import numpy as np
import pytest

pytest.importorskip("torch")

import torch

import raggedpc.torch as rt
from raggedpc import Boxes
from tests.torch.cases import leaf, random_batch

TABLE = np.array([[[1, 1, 0, 2, 1, 2, 0.4]], [[1, 1, 1, 2, 2, 2, 0]]])


@pytest.mark.parametrize(
    "boxes", [TABLE, torch.tensor(TABLE), list(TABLE), Boxes(TABLE, convention="bottom")]
)
def test_pooling_is_the_method_s_in_every_layout(boxes):
    pc, values = random_batch(30, 20), leaf("cpu", 50, 3)
    found = rt.roi_voxel_pool(pc, boxes, (2, 3, 1), values, "mean", convention="bottom")
    expected = pc.roi_voxel_pool(TABLE, (2, 3, 1), values.detach(), "mean", convention="bottom")
    assert expected.any()
    np.testing.assert_array_equal(found.detach(), expected, strict=True)


def test_boxes_that_want_a_gradient_are_refused():
    boxes = torch.tensor(TABLE, requires_grad=True)
    with pytest.raises(ValueError, match="boxes requires a gradient"):
        rt.roi_voxel_pool(random_batch(1, 1), boxes, (1, 1, 1), leaf("cpu", 2, 1), "max")


def test_collate_joins_boxes():
    joined = rt.collate([Boxes(TABLE[1], attributes={"name": ["Car"]}), Boxes([])])
    assert (joined.counts.tolist(), joined.attributes["name"].tolist()) == ([1, 0], ["Car"])
