"""Aerial tiles in map coordinates: outliers out, geometric features, and clumps of foliage.

python -m examples.aerial_clusters tiles/*.laz --radius 6 --output foliage.parquet
"""

import argparse

import raggedpc
from raggedpc import RaggedArray, RaggedPointCloud

NEIGHBORS = 16
LEAST_SPHERICITY = 0.15  # ground and roofs are flat, and wires thin, but foliage fills a volume


def foliage(tiles: RaggedPointCloud, radius: float) -> RaggedPointCloud:
    """The scattered points, with their features and a `cluster` number, which is -1 for noise."""
    pc = tiles.remove_statistical_outliers(NEIGHBORS, 3.0).remove_radius_outliers(radius, 2)
    shape = pc.local_geometry(k=NEIGHBORS)
    pc = pc.with_attributes(planarity=shape.planarity, verticality=shape.verticality)
    pc = pc.select(shape.sphericity >= LEAST_SPHERICITY)
    return pc.with_attributes(cluster=pc.cluster(radius, min_points=8))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--radius", type=float, required=True, help="in the files' unit")
    parser.add_argument("--output", help="where to write the points that were found")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    options = parser.parse_args()
    found = foliage(raggedpc.read(options.files).to(options.device), options.radius)
    clusters = RaggedArray(found.attributes["cluster"], found.row_splits).max(fill=-1) + 1
    print(f"points {found.counts.tolist()}, clusters {clusters.tolist()}")
    if options.output:
        raggedpc.write(options.output, found.to("cpu"))
