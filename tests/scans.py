"""The real scans as plain NumPy arrays, read without raggedpc's own readers.

They live outside the repository, in the folder that RAGGEDPC_DATA names. A test that asks for one
that is missing is skipped with that reason. Every call reads anew, so a test may edit the array.
"""

import os
from pathlib import Path

import numpy as np
import pytest
from numpy.typing import NDArray

DEFAULT_FOLDER = Path(__file__).resolve().parents[2] / "shared" / "data"
NO_SCANS = "no folder of real scans; see docs/contributing/testing.md"


def path(relative: str) -> Path:
    """The path of a file or folder of the scans, such as "lidar/kitti_000000.bin"."""
    named = os.environ.get("RAGGEDPC_DATA")
    if not named and not DEFAULT_FOLDER.exists():
        pytest.skip(NO_SCANS)
    folder = Path(named or DEFAULT_FOLDER)
    if not (folder / relative).exists():
        pytest.skip(f"{folder} lacks some of the real scans")
    return folder / relative


def sweep(number: int = 1) -> NDArray[np.float32]:
    """KITTI sweep 0 or 1, as (N, 4) float32: x, y, z in metres, and intensity."""
    return np.fromfile(path(f"lidar/kitti_{number:06d}.bin"), dtype="<f4").reshape(-1, 4)


def room() -> NDArray[np.float32]:
    """A laser scan of a room, as (112586, 3) float32 in metres. Very dense around the scanner."""
    file = path("indoor/pcl_room_scan1.pcd")
    cloud = pytest.importorskip("pypcd4").PointCloud.from_path(file)
    return np.ascontiguousarray(cloud.numpy(("x", "y", "z")), dtype=np.float32)


def aerial() -> NDArray[np.float64]:
    """An aerial tile in map coordinates, as (110000, 3) float64 in feet."""
    file = path("aerial/autzen_trim.laz")
    pytest.importorskip("lazrs")
    return np.ascontiguousarray(pytest.importorskip("laspy").read(file).xyz, dtype=np.float64)
