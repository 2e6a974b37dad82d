"""Pickles open whole, also those that earlier releases wrote."""

import pickle
import pickletools
from pathlib import Path

import numpy as np
import pytest

from raggedpc import RaggedArray, RaggedPointCloud

STORED = sorted((Path(__file__).parent / "data").glob("version_*.pickle"))


def examples():
    points = np.float32([[0, 0, 0], [9, 9, 9], [1, 0, 0], [0, 2, 0], [5, 5, 5]])
    attributes, metadata = {"label": np.uint8([1, 2, 3, 4, 5])}, [{"file": "a"}, {}, {"crs": 7}]
    pc = RaggedPointCloud(points, [0, 4, 4, 5], attributes=attributes, metadata=metadata)
    pc, boxes = pc.select([0, 2, 3, 4]), [[[0, 0, 0, 3, 1, 1, 0]]] * 3
    return {
        "batch": pc,
        "ragged": RaggedArray(np.int16([1, 2, 3]), [0, 2, 2, 3]),
        "neighbors": pc.radius_search(1, return_distances=True),
        "box points": pc.points_in_boxes(boxes),
        "pool": pc.roi_pool(boxes, 3),
        "voxels": pc.voxelize(2),
        "geometry": pc.local_geometry(k=3),
        "index": pc.build_index(1),
    }


def contents(value):
    """Everything public, as plain data."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tolist()
    if isinstance(value, dict):
        return type(value), {name: contents(item) for name, item in value.items()}
    if type(value).__module__ != "raggedpc":
        return value
    members = {name: getattr(value, name) for name in dir(value) if not name.startswith("_")}
    found = {name: contents(item) for name, item in members.items() if not callable(item)}
    if "to_awkward" in members and "indices" in members:
        found["per cloud"] = value.to_awkward().tolist()
    if "radius_search" in members:
        found["search"] = value.radius_search(1).indices.tolist()
    return type(value), found


@pytest.mark.parametrize("protocol", [2, pickle.HIGHEST_PROTOCOL])
def test_round_trip(protocol):
    assert contents(pickle.loads(pickle.dumps(examples(), protocol))) == contents(examples())


def test_stored_pickles_open():
    assert STORED
    for file in STORED:
        for name, value in pickle.loads(file.read_bytes()).items():
            assert contents(value) == contents(examples()[name]), (file.name, name)


def test_pickles_name_no_private_module():
    texts = [str(argument) for _, argument, _ in pickletools.genops(pickle.dumps(examples()))]
    assert {text for text in texts if text.startswith("raggedpc")} == {"raggedpc"}
