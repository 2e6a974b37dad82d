"""Two LiDAR sweeps to their ground, their objects' boxes, and the motion between them.

python -m examples.sweep_objects velodyne/000000.bin velodyne/000001.bin
"""

import argparse

import numpy as np

import raggedpc
from raggedpc import Boxes, RaggedPointCloud, Registration

CLEARANCE = 0.25  # all lengths are in metres
LEAST_FITNESS = 0.8  # sweeps of two different places can settle too, but share less


def objects(sweeps: RaggedPointCloud) -> Boxes:
    """For each sweep, a box around each thing that stands on the ground."""
    ground = sweeps.classify_ground(cell=0.5, window=4, threshold=CLEARANCE, scalar=0.25)
    things = sweeps.select(sweeps.height_above_ground(ground, max_distance=10) > CLEARANCE)
    things = things.with_attributes(cluster=things.cluster(0.5, min_points=10))
    clusters = raggedpc.RaggedArray(things.attributes["cluster"], things.row_splits)
    counts = clusters.max(fill=-1) + 1
    # `split_by` makes a cloud of each cluster, so its boxes are put back in a row for each sweep.
    fitted = things.split_by("cluster").fit_boxes()
    return Boxes(raggedpc.RaggedArray.from_counts(fitted.values, counts))


def motion(sweeps: RaggedPointCloud) -> Registration:
    """The pose of each sweep in the frame of the one before: from afar, and then closely."""
    rough = sweeps.voxel_downsample(1.0)
    guess = rough[1:].register(rough[:-1], 3.0)
    return sweeps[1:].register(sweeps[:-1], 0.5, initial=guess.matrices)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", help="in the order in which they were taken")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    options = parser.parse_args()
    batch = raggedpc.read(options.files, attributes=[]).to(options.device).voxel_downsample(0.1)
    boxes, found = objects(batch).to("cpu"), motion(batch).to("cpu")
    print(f"objects {np.diff(boxes.row_splits).tolist()}")
    for pose, converged, fitness in zip(
        found.matrices, found.converged, found.fitness, strict=True
    ):
        if converged and fitness >= LEAST_FITNESS:
            turn = np.degrees(np.arctan2(pose[1, 0], pose[0, 0]))
            print(f"moved {pose[:3, 3].round(2) + 0} m, turned {turn:.2f} degrees")
        else:
            print(f"no motion found: {fitness:.0%} of the points match")
