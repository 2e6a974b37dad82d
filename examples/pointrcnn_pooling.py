"""PointRCNN's input: KITTI sweeps cropped, sampled, and pooled in each labelled box's own frame.

python -m examples.pointrcnn_pooling velodyne/*.bin --labels label_2/*.txt --calib calib/*.txt
"""

import argparse

import raggedpc
from raggedpc import RaggedPointCloud, RoiPool

AHEAD = (0, -40, -3), (70.4, 40, 1)  # in the LiDAR's frame, in metres
POINTS_PER_SWEEP = 16_384
POINTS_PER_BOX = 512
CONTEXT = 0.5  # how far each face of a box moves outward


def pool(
    sweeps: RaggedPointCloud, label_files: list[str], calibration_files: list[str]
) -> tuple[RoiPool, list[str]]:
    boxes, names = raggedpc.read_kitti_boxes(label_files)
    to_camera = raggedpc.read_kitti_calibration(calibration_files).tolist()  # lists suit any device
    pc = sweeps.crop(*AHEAD).random_sample(POINTS_PER_SWEEP).transform(to_camera)
    pooled = pc.roi_pool(
        boxes.to(pc.device), POINTS_PER_BOX, convention="kitti_camera", margin=CONTEXT, frame="box"
    )
    return pooled, names


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweeps", nargs="+")
    parser.add_argument("--labels", nargs="+", required=True)
    parser.add_argument("--calib", nargs="+", required=True)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    options = parser.parse_args()
    batch = raggedpc.read(options.sweeps).to(options.device)
    pooled, names = pool(batch, options.labels, options.calib)
    print(f"pooled points {pooled.points.shape}")
    for name, count in zip(names, pooled.counts.tolist(), strict=True):
        print(f"{name}: {count} points")
