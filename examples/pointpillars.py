"""Around a PointPillars network: KITTI scenes augmented, made into pillars, and reduced by NMS.

python -m examples.pointpillars velodyne/*.bin --labels label_2/*.txt --calib calib/*.txt
"""

import argparse

import numpy as np

import raggedpc
from raggedpc import Boxes, RaggedPointCloud, Voxels

CLASSES = ["Car", "Van", "Truck", "Pedestrian", "Cyclist"]
PILLAR, ORIGIN, GRID = (0.16, 0.16, 4), (0, -39.68, -3), (432, 496, 1)
PROPOSALS_PER_OBJECT = 100
Scenes = tuple[RaggedPointCloud, Boxes]


def load(sweeps: list[str], labels: list[str], calibrations: list[str]) -> Scenes:
    boxes = raggedpc.read_kitti_boxes(labels, as_boxes=True, classes=CLASSES)
    to_lidar = np.linalg.inv(raggedpc.read_kitti_calibration(calibrations))
    return raggedpc.read(sweeps), boxes.transform(to_lidar, convention="center")


def paste(pc: RaggedPointCloud, boxes: Boxes) -> Scenes:
    """Each sweep gets those objects of the sweep before it that collide with none of its own."""
    clouds = np.arange(len(pc))
    donors, offered = pc[clouds - 1], boxes[clouds - 1]
    pasted = offered.select(offered.overlaps(boxes, mode="bev").counts == 0)
    objects = donors.select(np.unique(donors.points_in_boxes(pasted).indices))
    is_clear = np.ones(pc.num_points, bool)
    is_clear[pc.points_in_boxes(pasted).indices] = False
    both = RaggedPointCloud.concatenate([pc.select(is_clear), objects])
    return both.merge(np.tile(clouds, 2)), Boxes.concatenate([boxes, pasted], axis=1)


def augment(pc: RaggedPointCloud, boxes: Boxes, rng: np.random.Generator) -> Scenes:
    """A flip, a turn and a scale for each sweep."""
    flip, scale = rng.choice([-1, 1], len(pc)), rng.uniform(0.95, 1.05, len(pc))
    angle = rng.uniform(-np.pi / 4, np.pi / 4, len(pc))
    cos, sin = scale * np.cos(angle), scale * np.sin(angle)
    matrices = np.tile(np.eye(4), (len(pc), 1, 1))
    matrices[:, :2, :2] = np.moveaxis([[cos, -sin * flip], [sin, cos * flip]], 2, 0)
    matrices[:, 2, 2] = scale
    return pc.transform(matrices.tolist()), boxes.transform(
        matrices.tolist()
    )  # lists suit any device


def make_pillars(pc: RaggedPointCloud) -> Voxels:
    return pc.voxelize(PILLAR, origin=ORIGIN, shape=GRID, max_points=32, max_voxels=16_000)


def propose(boxes: Boxes, rng: np.random.Generator) -> Boxes:
    """In the place of a network: noisy copies of each box, scored by their noise."""
    copies = boxes.to("cpu").select(np.arange(len(boxes.values)).repeat(PROPOSALS_PER_OBJECT))
    noise = rng.normal(0, 0.05, copies.values.shape)
    attributes = {"label": copies.attributes["label"], "score": 1 - np.linalg.norm(noise, axis=1)}
    return Boxes(copies.values + noise, copies.row_splits, attributes=attributes).to(boxes.device)


def run(
    scenes: Scenes, device: str, seed: int = 0
) -> tuple[RaggedPointCloud, Boxes, Voxels, Boxes]:
    rng, (pc, boxes) = np.random.default_rng(seed), paste(*scenes)
    pc, boxes = augment(pc.to(device), boxes.to(device), rng)
    detections = propose(boxes, rng).nms("score", 0.1, labels="label", max_keep=100)
    return pc, boxes, make_pillars(pc), detections


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweeps", nargs="+")
    parser.add_argument("--labels", nargs="+", required=True)
    parser.add_argument("--calib", nargs="+", required=True)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    options = parser.parse_args()
    scenes = load(options.sweeps, options.labels, options.calib)
    pc, boxes, pillars, detections = run(scenes, options.device)
    print(f"objects {scenes[1].counts.tolist()}, after pasting {boxes.counts.tolist()}")
    print(f"pillars {pillars.gather(pc.points).to_padded(0, 32).shape}")
    print(f"detections {detections.counts.tolist()}")
    print(f"each object's best IoU {boxes.iou(detections).max().round(2).tolist()}")
