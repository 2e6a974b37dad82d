"""KPConv's input: five levels of points, with neighbour, pooling and upsampling indices.

python -m examples.kpconv_pyramid sweeps/*.bin --voxel-size 0.06
"""

import argparse
from typing import NamedTuple

import raggedpc
from raggedpc import Neighbors, RaggedPointCloud

LEVELS = 5
RADIUS_IN_VOXELS = 2.5
MAX_NEIGHBORS = 40


class Level(NamedTuple):
    cloud: RaggedPointCloud
    neighbors: Neighbors  # for each point, its neighbours in this level
    pooling: Neighbors | None  # for each point, its neighbours in the finer level
    upsampling: Neighbors | None  # for each point of the finer level, the nearest in this one


def pyramid(pc: RaggedPointCloud, voxel_size: float) -> list[Level]:
    levels: list[Level] = []
    for depth in range(LEVELS):
        size = voxel_size * 2**depth
        finer, pc = pc, pc.voxel_downsample(size)
        radius = RADIUS_IN_VOXELS * size
        neighbors = pc.radius_search(radius, max_neighbors=MAX_NEIGHBORS, order="distance")
        pooling = upsampling = None
        if depth > 0:
            pooling = finer.radius_search(radius / 2, queries=pc, max_neighbors=MAX_NEIGHBORS)
            upsampling = pc.knn(1, queries=finer)
        levels.append(Level(pc, neighbors, pooling, upsampling))
    return levels


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--voxel-size", type=float, default=0.06)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    options = parser.parse_args()
    batch = raggedpc.read(options.files, attributes=[]).to(options.device)
    for level in pyramid(batch, options.voxel_size):
        # KPConv pads its rows with the index of a shadow point, one past the last.
        table = level.neighbors.to_padded(level.cloud.num_points)
        print(f"points {level.cloud.counts.tolist()}, neighbour table {table.shape}")
