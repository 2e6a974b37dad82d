"""The PointNet++ of examples/ learns from unequal clouds that two workers prepare."""

import pytest

pytest.importorskip("torch")

import torch

from examples import train_pointnet

EPOCHS, SCENES = 5, 12


@pytest.fixture(scope="module")
def losses():
    # Numba compiles here, once, and not in each worker.
    assert len({train_pointnet.Scenes(SCENES)[at].pc.num_points for at in range(3)}) == 3
    return train_pointnet.train(EPOCHS, SCENES)


def test_the_loss_falls(losses):
    assert losses[-1] < 0.5 * losses[0]


@torch._dynamo.config.patch(error_on_recompile=True)
def test_it_falls_alike_in_one_compiled_graph(losses):
    torch.compiler.reset()
    assert train_pointnet.train(EPOCHS, SCENES, "aot_eager") == pytest.approx(losses, rel=0.02)
