"""A Point Transformer's input, and the way from its predictions back to every original point.

python -m examples.point_transformer tiles/*.laz --voxel-size 3 --labels classification
"""

import argparse
from typing import Any

import raggedpc
from raggedpc import Neighbors, RaggedPointCloud

NEIGHBORS = 16


def tokenize(pc: RaggedPointCloud, voxel_size: float) -> tuple[RaggedPointCloud, Neighbors, Any]:
    """A token for each voxel, in Morton order; the tokens' neighbours; and each point's token."""
    voxels = pc.voxelize(voxel_size)
    # A token is its voxel's first point, with that point's attributes, so labels stay labels.
    tokens = pc.select(voxels.indices[voxels.row_splits[:-1]]).morton_sort(voxel_size)
    token_of_voxel = tokens.source_indices.argsort()
    return tokens, tokens.knn(NEIGHBORS), token_of_voxel[voxels.inverse]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--voxel-size", type=float, required=True)
    parser.add_argument("--labels", default="classification", help="the labels' attribute")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    options = parser.parse_args()
    batch = raggedpc.read(options.files, attributes=[options.labels]).to(options.device)
    tokens, neighbors, token_of_point = tokenize(batch, options.voxel_size)
    print(f"tokens {tokens.counts.tolist()}, attention pairs {len(neighbors.indices)}")
    # A network goes here. One that gets every token right shows what the voxels alone cost.
    predictions = tokens.attributes[options.labels]
    correct = predictions[token_of_point] == batch.attributes[options.labels]
    print(f"the tokens' labels on the original points: {float(correct.mean()):.1%}")
