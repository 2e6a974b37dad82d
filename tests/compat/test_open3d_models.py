"""The parts of Open3D-ML's models that call its operators, with only their imports changed."""

import importlib
import sys
from unittest import mock

import numpy as np
import pytest

from raggedpc.compat import open3d as ours


@pytest.fixture
def compare(ml3d, torch, monkeypatch):
    def run_both(work, *modules):
        expected, replaced = work(), 0
        for module in modules:
            for source in (ours, ours.layers):
                for name in source.__all__:
                    if getattr(getattr(module, name, None), "__module__", "").startswith(
                        "open3d.ml."
                    ):
                        monkeypatch.setattr(module, name, getattr(source, name))
                        replaced += 1
        assert replaced >= 2
        torch.testing.assert_close(work(), expected)

    torch.manual_seed(0)
    return run_both


@pytest.fixture(autouse=True)
def without_tensorboard(ml3d, monkeypatch):
    """Only the training pipelines use it, but importing a model imports them."""
    monkeypatch.setitem(sys.modules, "torch.utils.tensorboard", mock.Mock())


def source(name):
    return importlib.import_module(f"open3d._ml3d.torch.{name}")


def test_kpconv_s_neighbours(compare, torch):
    kpconv, points = source("models.kpconv"), torch.rand(60, 3).numpy()

    def work():
        return np.sort(kpconv.batch_neighbors(points[::2].copy(), points, [20, 10], [40, 20], 0.4))

    compare(work, kpconv)


def test_pointpillars_pillars(compare, torch):
    pillars, points = source("models.point_pillars"), torch.rand(200, 4) * 5 - 1
    layer = pillars.PointPillarsVoxelization([0.5, 0.5, 4], [0, 0, -1, 3, 3, 3], 3, [20, 20])
    compare(lambda: layer(points), pillars)


def test_point_transformer_s_step_down(compare, torch):
    model, points, features = source("models.point_transformer"), *torch.rand(2, 60, 3)
    layer = model.TransitionDown(3, 4, stride=4, nsample=5)
    arguments = [points, features, torch.tensor([0, 40, 60])]
    compare(lambda: layer(arguments), model, source("utils.pointnet.pointnet2_utils"))


def test_pointrcnn_s_pointnet(compare, torch):
    modules, points = source("modules.pointnet"), torch.rand(2, 40, 3)
    down = modules.PointnetSAModule(mlp=[0, 4], npoint=8, radius=0.4, nsample=5)
    up = modules.PointnetFPModule(mlp=[4, 3])

    def work():
        centers, features = down(points, None)
        result = up(points, centers, None, features)
        return result, torch.autograd.grad(result.square().sum(), features)

    compare(work, source("utils.pointnet.pointnet2_utils"))


def test_pvcnn_s_devoxelization(ml3d, torch, monkeypatch):
    pvcnn = source("models.pvcnn")
    for name in ("trilinear_devoxelize_forward", "trilinear_devoxelize_backward"):
        monkeypatch.setattr(pvcnn, name, getattr(ours, name))
    coords = torch.linspace(0, 1, 12).double().reshape(1, 3, 4)
    grid = torch.ones(1, 1, 2, 2, 2).double().requires_grad_()
    assert torch.autograd.gradcheck(lambda x: pvcnn.trilinear_devoxelize(x, coords, 2, True), grid)
