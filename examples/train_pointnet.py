"""Train a PointNet++ with neighbourhood attention: python -m examples.train_pointnet --compile.

It labels each point of a simulated scene as ground, pole or ball. The loader's workers sample and
search each scene, and `collate` joins their results. That leaves the network only functions of
tensors, so it compiles into one graph for scenes of any size. Nothing is padded.
"""

import argparse
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

import raggedpc.torch as rt
from examples.train_point_voxel import CLASSES, SimulatedScenes
from raggedpc import Neighbors, RaggedArray, RaggedPointCloud

WIDTH, HEADS = 32, 4


class Groups(NamedTuple):
    """The points around each centre, and each pair's offset, scaled to about 1."""

    centres: RaggedPointCloud
    neighbors: Neighbors
    offsets: RaggedArray


class Scene(NamedTuple):
    pc: RaggedPointCloud
    fine: Groups
    coarse: Groups
    peers: Groups  # of each coarse centre, among those


def grouped(
    pc: RaggedPointCloud, centres: RaggedPointCloud, rows: Neighbors, reach: float
) -> Groups:
    around = rows.gather(pc.points)
    return Groups(centres, rows, (around - around.broadcast(centres.points)) / reach)


def ball_query(pc: RaggedPointCloud, radius: float) -> Groups:
    centres = pc.farthest_point_sample(pc.counts // 3)
    rows = pc.radius_search(radius, queries=centres, max_neighbors=16, keep="first")
    return grouped(pc, centres, rows, radius)


class Scenes(Dataset[Scene]):
    def __init__(self, count: int) -> None:
        self.count = count

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Scene:
        pc = SimulatedScenes()[index]
        fine = ball_query(pc, 0.4)
        coarse = ball_query(fine.centres, 0.8)
        tokens = coarse.centres
        return Scene(pc, fine, coarse, grouped(tokens, tokens, tokens.knn(8), 1.6))


def mlp(inputs: int, outputs: int = WIDTH) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, WIDTH), nn.ReLU(), nn.Linear(WIDTH, outputs))


class SetAbstraction(nn.Module):
    """A small network on each pair, and then the maximum over each centre's pairs."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.encode = mlp(inputs + 3)

    def forward(self, features: Tensor, groups: Groups) -> Tensor:
        pairs = [rt.gather(features, groups.neighbors.indices), rt.as_tensor(groups.offsets.values)]
        return rt.segment_reduce(self.encode(torch.cat(pairs, dim=1)), groups.neighbors, "max")


class Attention(nn.Module):
    """Each point attends to its neighbours, with their offsets as the positions."""

    def __init__(self) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(WIDTH, WIDTH) for _ in range(3))
        self.position = mlp(3)

    def forward(self, features: Tensor, groups: Groups) -> Tensor:
        rows, position = groups.neighbors, self.position(rt.as_tensor(groups.offsets.values))
        query = rt.gather(self.query(features), groups.offsets.row_ids)
        key = rt.gather(self.key(features), rows.indices) + position
        value = rt.gather(self.value(features), rows.indices) + position
        scores = (query * key).unflatten(1, (HEADS, -1)).sum(2) * (WIDTH // HEADS) ** -0.5
        weighted = rt.segment_softmax(scores, rows)[..., None] * value.unflatten(1, (HEADS, -1))
        return features + rt.segment_reduce(weighted, rows, "sum").flatten(1)


class PointNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fine, self.coarse, self.attend = SetAbstraction(1), SetAbstraction(WIDTH), Attention()
        self.merge, self.classify = mlp(2 * WIDTH), mlp(WIDTH, len(CLASSES))

    def forward(self, scene: Scene) -> Tensor:
        heights = rt.as_tensor(scene.pc.points)[:, 2:]
        fine = self.fine(heights, scene.fine)
        coarse = self.attend(self.coarse(fine, scene.coarse), scene.peers)
        context = rt.interpolate(scene.coarse.centres, coarse, scene.fine.centres)
        merged = self.merge(torch.cat([fine, context], dim=1))
        return self.classify(rt.interpolate(scene.fine.centres, merged, scene.pc))


def train(epochs: int, scenes: int, compiler: str | None = None) -> list[float]:
    """The mean loss of each epoch."""
    torch.manual_seed(0)
    loader = DataLoader(
        Scenes(scenes),
        batch_size=2,
        shuffle=True,
        collate_fn=rt.collate,
        num_workers=2,
        persistent_workers=True,
    )
    network = PointNet()
    if compiler:
        network.compile(backend=compiler, fullgraph=True, dynamic=True)
    optimizer = torch.optim.Adam(network.parameters(), lr=0.005)
    means = []
    for epoch in range(1, epochs + 1):
        losses = []
        for scene in loader:
            labels = rt.as_tensor(scene.pc.attributes["label"])
            loss = nn.functional.cross_entropy(network(scene), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        means.append(float(np.mean(losses)))
        print(f"epoch {epoch}: loss {means[-1]:.3f}")
    return means


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--scenes", type=int, default=32)
    parser.add_argument("--compile", nargs="?", const="inductor", metavar="BACKEND")
    options = parser.parse_args()
    train(options.epochs, options.scenes, options.compile)
