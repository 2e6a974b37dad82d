"""Train a small point-voxel network on the CPU: python -m examples.train_point_voxel.

The task is to label each point of a simulated scene as ground, pole or ball. The network sees no
coordinates, only local shape: a point branch pools over neighbourhoods, and a voxel branch
convolves a dense grid. Scenes differ in size, and nothing is padded.
"""

import argparse

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

import raggedpc
import raggedpc.torch as rt

CLASSES = ("ground", "pole", "ball")
VOXEL_SIZE = 0.5
GRID_SHAPE = (12, 12, 6)
RADIUS = 0.4


class SimulatedScenes(Dataset[raggedpc.RaggedPointCloud]):
    def __len__(self) -> int:
        return 32

    def __getitem__(self, index: int) -> raggedpc.RaggedPointCloud:
        rng = np.random.default_rng(index)
        parts = [(0, rng.uniform(0, (6, 6, 0.05), (500, 3)))]
        for x, y in rng.uniform(1, 5, (rng.integers(1, 6), 2)):
            parts.append((1, rng.uniform((x, y, 0.2), (x + 0.05, y + 0.05, 2.8), (100, 3))))
        for centre in rng.uniform((1, 1, 1), (5, 5, 2), (rng.integers(1, 4), 3)):
            rays = rng.normal(size=(200, 3))
            parts.append((2, centre + 0.6 * rays / np.linalg.norm(rays, axis=1, keepdims=True)))
        points = np.concatenate([part for _, part in parts]).astype(np.float32)
        labels = np.concatenate([np.full(len(part), label) for label, part in parts])
        # raggedpc works in forked workers too, so augmentation and sampling can go here.
        scene = raggedpc.RaggedPointCloud(points, attributes={"label": labels})
        return scene.poisson_sample(0.08, seed=index)


class PointVoxelNet(nn.Module):
    def __init__(self, width: int = 16) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(3, width), nn.ReLU())
        self.convolve = nn.Sequential(nn.Conv3d(width, width, 3, padding=1), nn.ReLU())
        self.classify = nn.Linear(2 * width, len(CLASSES))

    def forward(self, pc: raggedpc.RaggedPointCloud) -> torch.Tensor:
        # The search has no gradient: it only gives indices.
        neighbors = pc.radius_search(RADIUS)
        around = neighbors.gather(pc.points)
        spread = (around.max() - around.min()) / RADIUS
        features = self.embed(rt.as_tensor(spread) - 1)

        pooled = rt.reduce(features, neighbors, "max")

        grid = rt.splat(pc, features, GRID_SHAPE, voxel_size=VOXEL_SIZE)
        mass = rt.splat(pc, torch.ones(pc.num_points), GRID_SHAPE, voxel_size=VOXEL_SIZE)
        context = rt.devoxelize(pc, self.convolve(grid / (mass + 1)), voxel_size=VOXEL_SIZE)

        return self.classify(torch.cat([pooled, context], dim=1))


def train(epochs: int) -> None:
    torch.manual_seed(0)
    loader = DataLoader(
        SimulatedScenes(),
        batch_size=4,
        shuffle=True,
        collate_fn=rt.collate,
        num_workers=2,
        multiprocessing_context="fork",
        persistent_workers=True,
        worker_init_fn=lambda _: raggedpc.set_num_threads(1),  # the workers share the cores
    )
    network = PointVoxelNet()
    optimizer = torch.optim.Adam(network.parameters(), lr=0.01)
    for epoch in range(1, epochs + 1):
        losses, hits = [], []
        for pc in loader:
            logits, labels = network(pc), rt.as_tensor(pc.attributes["label"])
            loss = nn.functional.cross_entropy(logits, labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
            hits.append(logits.argmax(dim=1) == labels)
        accuracy = torch.cat(hits).float().mean()
        print(f"epoch {epoch}: loss {np.mean(losses):.3f}, training accuracy {accuracy:.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=10)
    train(parser.parse_args().epochs)
