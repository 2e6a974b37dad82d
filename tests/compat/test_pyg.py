"""An unmodified PyTorch Geometric, after `install`."""

import subprocess
import sys

import numpy as np
import pytest

from raggedpc.compat import pyg, torch_cluster
from tests.compat.test_torch_cluster import BATCH_X, BATCH_Y, sides

torch = pytest.importorskip("torch")
geometric = pytest.importorskip("torch_geometric")
nn = geometric.nn


@pytest.fixture(autouse=True)
def installed():
    pyg.install()


def tensors(width):
    x, y = (torch.tensor(side).requires_grad_() for side in sides(width))
    return x, y, torch.tensor(BATCH_X), torch.tensor(BATCH_Y)


@pytest.mark.parametrize("width", [3, 6])
def test_functions_equal_those_of_torch_cluster(width):
    x, y, batch_x, batch_y = tensors(width)
    for name, *arguments in [
        ("knn", x, y, 1),
        ("knn", x, y, 4, batch_x, batch_y, True),
        ("knn_graph", x, 3, batch_x),
        ("radius", x, y, 1.0),
        ("radius", x, y, 2.5, batch_x.int(), batch_y.int(), 3),
        ("radius_graph", x, 2.5, batch_x, False, 3),
        ("radius_graph", x, 2.5, None, True, 3, "target_to_source"),
        ("nearest", x, y),
        ("nearest", y[:12], x, batch_y[:12], batch_x),
        ("fps", x, batch_x, 0.5, False),
    ]:
        found = getattr(nn, name)(*arguments)
        assert found.numel()
        assert torch.equal(found, getattr(torch_cluster, name)(*arguments))


def test_voxel_grid_keeps_clouds_apart():
    pos = torch.tensor([[0.0, 0], [0.5, 0], [1, 1], [0, 0], [1, 0]])
    batch = torch.tensor([0, 0, 0, 1, 1])
    assert nn.voxel_grid(pos, 1.0, batch).tolist() == [0, 0, 3, 4, 5]
    assert nn.voxel_grid(pos, [1, 2], batch, start=-1, end=1).tolist() == [1, 1, 5, 7, 8]


def test_transforms_and_other_layers():
    transforms, pos = geometric.transforms, torch.tensor([[0.0, 0, 0], [1, 0, 0], [4, 0, 0]])
    data = geometric.data.Data(pos=pos)
    assert transforms.KNNGraph(1)(data).edge_index.tolist() == [[1, 0, 1], [0, 1, 2]]
    assert transforms.RadiusGraph(2)(data).edge_index.tolist() == [[1, 0], [0, 1]]
    assert transforms.GridSampling(2.0)(data).pos[:, 0].tolist() == [0.5, 4]
    blended = nn.knn_interpolate(torch.tensor([[10.0], [20]]), pos[::2], pos[1:2], k=2)
    assert blended.item() == pytest.approx(11)
    assert nn.XConv(0, 4, dim=3, kernel_size=2, hidden_channels=2)(None, pos).shape == (3, 4)


def test_the_operators_pass_opcheck():
    x, y = (torch.tensor(side) for side in sides(3))
    checks = ("test_schema", "test_autograd_registration", "test_faketensor")
    for name, *arguments in [
        ("knn", x, y),
        ("radius", x, y),
        ("fps", x, torch.tensor([0, 50]), 0.5, False),
        ("nearest", x, y),
        ("grid_cluster", x, torch.ones(3)),
    ]:
        torch.library.opcheck(getattr(torch.ops.pyg, name), tuple(arguments), test_utils=checks)


def test_a_layer_compiles_whole():
    x, layer = tensors(6)[0], nn.DynamicEdgeConv(torch.nn.Linear(12, 2), k=3)
    compiled = torch.compile(layer, backend="eager", fullgraph=True)
    torch.testing.assert_close(compiled(x), layer(x))


def test_the_other_operators_compile_whole():
    def loss(x, batch):
        picks = nn.fps(x, batch, 0.5, False, batch_size=6)
        centres, members = nn.radius(x, x[picks], 1.0, batch, batch[picks], batch_size=6)
        numbers = nn.voxel_grid(x, 0.5, batch) + nn.nearest(x, x)
        return (x[members] - x[picks][centres]).square().sum() + numbers.sum()

    x, _, batch, _ = tensors(3)
    compiled = torch.compile(loss, backend="eager", fullgraph=True)
    torch.testing.assert_close(compiled(x, batch), loss(x, batch))


def test_what_pyg_lib_provides_is_left_alone():
    script = """
import sys, types, torch
# A pyg-lib that has knn alone.
schema = "(Tensor x, Tensor y, Tensor? a, Tensor? b, int k, bool c, int w) -> Tensor"
torch.library.define("pyg::knn", schema)
torch.library.impl("pyg::knn", "cpu", lambda *_: torch.tensor(42))
library = sys.modules["pyg_lib"] = types.ModuleType("pyg_lib")
library.ops = types.SimpleNamespace(knn=None)
library.sampler = types.SimpleNamespace(neighbor_sample=lambda: None)

import raggedpc.compat.pyg
raggedpc.compat.pyg.install()
from torch_geometric import nn, typing
x = torch.zeros(1, 3)
assert typing.WITH_PYG_LIB and nn.knn(x, x, 1) == 42 and nn.voxel_grid(x, 1.0).tolist() == [0]
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=200)


def test_an_older_version_is_told_what_to_do(monkeypatch):
    monkeypatch.delattr(geometric.typing, "WITH_KNN")
    with pytest.raises(ImportError, match=r"2\.8 or later.*Upgrade"):
        pyg.install()


class Shapes(torch.utils.data.Dataset):
    """Spheres and discs of 24 to 60 points. The workers find each one's graph."""

    def __len__(self):
        return 16

    def __getitem__(self, index):
        rng, label = np.random.default_rng(index), index % 2
        points = rng.normal(size=(rng.integers(24, 61), 3))
        points *= [1, 1, label] / np.linalg.norm(points, axis=1, keepdims=True)
        data = geometric.data.Data(pos=torch.tensor(points).float(), y=torch.tensor([label]))
        return geometric.transforms.KNNGraph(4)(data)


class Network(torch.nn.Module):
    def __init__(self, name):
        super().__init__()
        self.embed, self.head = torch.nn.Linear(3, 8), torch.nn.Linear(16, 2)
        self.layer = {
            "DynamicEdgeConv": nn.DynamicEdgeConv(nn.MLP([16, 16, 16]), k=4),
            "GravNetConv": nn.GravNetConv(8, 16, space_dimensions=4, propagate_dimensions=8, k=4),
            "PointNetConv": nn.PointNetConv(nn.MLP([11, 16, 16]), add_self_loops=False),
        }[name]

    def forward(self, data):
        x, pos, batch = self.embed(data.pos), data.pos, data.batch
        if isinstance(self.layer, nn.PointNetConv):
            picks = nn.fps(pos, batch, 0.25)
            edges = nn.radius(pos, pos[picks], 0.8, batch, batch[picks], max_num_neighbors=8)
            x, batch = self.layer((x, None), (pos, pos[picks]), edges.flip(0)), batch[picks]
        else:
            x = self.layer(x, batch)
        return self.head(nn.global_max_pool(x.relu(), batch))


@pytest.mark.parametrize("name", ["DynamicEdgeConv", "GravNetConv", "PointNetConv"])
def test_training(name):
    torch.manual_seed(0)
    network, losses = Network(name), []
    optimizer = torch.optim.Adam(network.parameters(), lr=0.02)
    next(iter(Shapes()))  # so that the workers start from loaded kernels
    loader = geometric.loader.DataLoader(
        Shapes(), batch_size=8, shuffle=True, num_workers=2, persistent_workers=True
    )
    for _ in range(12):
        for data in loader:
            assert data.ptr.diff().unique().numel() > 1
            assert data.num_edges == 4 * data.num_nodes
            loss = torch.nn.functional.cross_entropy(network(data), data.y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
    print(f"{name}: {np.mean(losses[:2]):.3f} -> {np.mean(losses[-2:]):.3f}")
    assert np.mean(losses[-2:]) < 0.3 * np.mean(losses[:2])
    assert all(weight.grad is not None for weight in network.parameters())
