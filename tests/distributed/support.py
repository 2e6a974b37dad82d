import os
import signal
from itertools import pairwise
from pathlib import Path

import numpy as np

import raggedpc
from raggedpc import RaggedPointCloud


def terrain(count, side=12.0, dtype=np.float64, seed=0):
    """Rough ground around the origin, in no spatial order, with attributes of several kinds."""
    rng = np.random.default_rng(seed)
    points = (rng.random((count, 3)) - 0.5) * [side, side, 0.6]
    attributes = {
        "row": np.arange(count, dtype=np.int32),
        "colors": rng.integers(0, 256, (count, 3), dtype=np.uint8),
        "flag": rng.random(count) < 0.5,
        "name": rng.choice(["oak", "birch"], count),
        "time": rng.integers(0, 10**9, count).astype("datetime64[s]"),
    }
    return RaggedPointCloud(points.astype(dtype), attributes=attributes, metadata=[{"crs": "x"}])


def in_files(pc, folder, cuts=(0.3, 0.3, 0.7)):
    """The cloud cut into files, by default with an empty one among them."""
    folder.mkdir()
    edges = [0, *(int(cut * pc.num_points) for cut in cuts), pc.num_points]
    for number, (start, stop) in enumerate(pairwise(edges)):
        raggedpc.write(folder / f"{number}.parquet", pc.select(np.arange(start, stop)))
    return folder


def as_one_cloud(paths):
    batch = raggedpc.read(paths)
    return RaggedPointCloud(batch.points, attributes=batch.attributes)


def assert_holds(path, expected):
    """The file has these clouds: the same bits, order, attributes and dtypes."""
    found = raggedpc.read(path)
    assert found.counts.tolist() == expected.counts.tolist()
    np.testing.assert_array_equal(found.points, expected.points, strict=True)
    assert list(found.attributes) == list(expected.attributes)
    for name, values in expected.attributes.items():
        np.testing.assert_array_equal(found.attributes[name], values, name, strict=True)


def names_in(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def die_once(marker):
    """Kill the worker that first gets here, as the kernel does when memory runs out."""
    try:
        Path(marker).touch(exist_ok=False)
    except FileExistsError:
        return
    os.kill(os.getpid(), signal.SIGKILL)
