"""split_by, blocks and merge."""

import math
from collections import defaultdict
from fractions import Fraction

import numpy as np
import pytest

import raggedpc
from raggedpc import RaggedPointCloud
from tests.backends import host

COUNTS = [40, 0, 1, 90]


def batch(backend, counts=COUNTS, offset=0.0):
    """On a grid of eighths, so that many points lie on the edges of windows."""
    rng = np.random.default_rng(0)
    clouds = [rng.integers(-20, 20, (count, 3)) / 8 + offset for count in counts]
    rows = np.split(np.arange(sum(counts)), np.cumsum(counts))[:-1]
    metadata = [{"name": number} for number in range(len(counts))]
    pc = RaggedPointCloud.from_list(clouds, attributes={"row": rows}, metadata=metadata)
    return pc.to(backend.device)


def assert_cut_into(found, pc, keys_of, least=1):
    groups, whole = defaultdict(list), pc.to("cpu")
    for row, cloud in enumerate(whole.cloud_ids.tolist()):
        for key in keys_of(row):
            groups[cloud, key].append(row)
    expected = [(key[0], rows) for key, rows in sorted(groups.items()) if len(rows) >= least]
    found, flat = found.to("cpu"), [row for _, rows in expected for row in rows]
    assert found.counts.tolist() == [len(rows) for _, rows in expected]
    assert found.source_indices.tolist() == found.attributes["row"].tolist() == flat
    assert found.points.tolist() == whole.points[flat].tolist()
    assert [entry["name"] for entry in found.metadata] == [cloud for cloud, _ in expected]


@pytest.mark.parametrize(
    "choices",
    [
        np.array([-1, 0, 3, -7], np.int8),
        np.array([2**63 - 1, 5, -(2**63)]),
        np.array([2**64 - 1, 2**63, 1], np.uint64),
        np.array([True, False]),
        np.array([0.5, -0.0, 0.0, np.nan, np.inf, -2], np.float32),
        np.array([-1]),
    ],
)
def test_split_by(backend, choices):
    pc = batch(backend)
    labels = np.random.default_rng(1).choice(choices, pc.num_points)
    found = pc.with_attributes(label=backend.array(labels, labels.dtype)).split_by("label")
    assert_cut_into(found, pc, lambda row: [labels[row].item()] * int(labels[row] >= 0))


def test_split_by_strings():
    pc = RaggedPointCloud(np.zeros((3, 3)), attributes={"kind": ["oak", "ash", "oak"]})
    assert pc.split_by("kind").source_indices.tolist() == [1, 0, 2]


@pytest.mark.parametrize("offset", [0, 5_400_000])
@pytest.mark.parametrize(
    ("size", "stride", "least"),
    [(1, None, 1), (2, 0.5, 1), (1.25, 0.5, 4), (0.5, 2, 1), ([4, 1], [2, 1], 3), (9, 8, 999)],
)
def test_blocks(backend, offset, size, stride, least):
    pc = batch(backend, offset=offset)
    points, sizes = host(pc.points), np.broadcast_to(size, 2).tolist()
    strides = np.broadcast_to(stride or size, 2).tolist()

    def along(row, axis):
        value, size, stride = map(Fraction, (points[row, axis], sizes[axis], strides[axis]))
        return range(math.floor((value - size) / stride) + 1, math.floor(value / stride) + 1)

    found = pc.blocks(size, stride=stride, min_points=least)
    assert_cut_into(found, pc, lambda r: [(i, j) for i in along(r, 0) for j in along(r, 1)], least)


def test_rounding_loses_and_repeats_no_point():
    x = np.r_[np.arange(-50, 50) * 0.1, -1e-300]
    pc = RaggedPointCloud(np.c_[x, x, x])
    assert sorted(pc.blocks(0.1).source_indices) == list(range(len(x)))
    assert set(np.bincount(pc.blocks(0.3, stride=0.1).source_indices)) == {9}


@pytest.mark.parametrize("counts", [[], [0, 0]])
def test_nothing(backend, counts):
    pc = batch(backend, counts)
    assert len(pc.split_by("row")) == len(pc.blocks(1)) == len(pc.blocks(2, stride=1)) == 0
    assert host(pc.merge().counts).tolist() == [0]
    assert len(pc.merge([0] * len(pc))) == min(len(pc), 1)


def test_merge(backend):
    pc = batch(backend)
    whole, grouped = pc.merge().to("cpu"), pc.merge(backend.array([2, 2, 0, 0], int)).to("cpu")
    assert (whole.counts.tolist(), whole.metadata) == ([131], ({},))
    assert whole.points.tolist() == host(pc.points).tolist()
    assert grouped.counts.tolist() == [91, 0, 40]
    assert grouped.attributes["row"].tolist() == [*range(40, 131), *range(40)]
    assert grouped.metadata == ({}, {}, {"name": 0})


def stating(*metadata, **attributes):
    clouds = [[[number, 0, 0]] for number in range(len(metadata))]
    return RaggedPointCloud.from_list(clouds, metadata=metadata, attributes=attributes)


def test_merge_keeps_the_frame_and_what_is_agreed(tmp_path):
    laspy = pytest.importorskip("laspy")
    pytest.importorskip("pyproj")
    for name, scale in (("a", 0.01), ("b", 0.001)):
        entry = {"crs": 32633, "las_scale": scale, "las": {"version": "1.2", "point_format": 1}}
        raggedpc.write(tmp_path / f"{name}.las", stating(entry))
    merged = raggedpc.read(tmp_path).merge()
    assert "source" not in merged.metadata[0]
    raggedpc.write(tmp_path / "merged.las", merged)
    header = laspy.read(tmp_path / "merged.las").header
    assert (header.point_format.id, header.point_count, str(header.version)) == (1, 2, "1.2")
    assert (header.parse_crs().to_epsg(), header.scales.tolist()) == (32633, [0.001] * 3)
    long = np.zeros(5000)
    other = np.where(np.arange(5000) == 2500, 1.0, long)
    entries = {"site": "x", "map": long, "own": 1}, {"site": "x", "map": other}
    assert stating(*entries).merge().metadata == ({"site": "x", "own": 1},)


def test_merge_refuses_a_clash():
    pytest.importorskip("pyproj")
    pc = stating({"crs": "EPSG:32633"}, {"crs": 32634}, {"crs": 32633})
    with pytest.raises(ValueError, match=r"cloud 0 has .*33N.* and cloud 1 has .*34N"):
        pc.merge()
    assert pc.merge([0, 1, 0]).metadata == ({"crs": "EPSG:32633"}, {"crs": 32634})
    assert pc.select([1]).merge().metadata == ({"crs": 32634},)
    clocks = [{"las": {"global_encoding": bit}} for bit in (0, 1)]
    with pytest.raises(ValueError, match="one kind of GPS time"):
        stating(*clocks, gps_time=[[1.0], [2.0]]).merge()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda pc: pc.split_by("label"), ValueError, "labels names 'label'"),
        (lambda pc: pc.split_by([1]), ValueError, "one row per point"),
        (lambda pc: pc.split_by([1j, 2j]), TypeError, "labels must be real"),
        (lambda pc: pc.blocks(0), ValueError, "size must be finite and > 0"),
        (lambda pc: pc.blocks([1, 1, 1]), ValueError, "one for x and one for y"),
        (lambda pc: pc.blocks(1, min_points=0), ValueError, "min_points"),
        (lambda pc: pc.blocks(1e-300), ValueError, "too small for a coordinate of 1"),
        (lambda pc: pc.blocks(1e200, stride=1e-200), MemoryError, "larger stride"),
        (lambda pc: pc.merge([0]), ValueError, "one row per cloud"),
        (lambda pc: pc.merge([0, -1]), ValueError, "groups holds -1"),
        (lambda pc: pc.merge([0, 10**12]), ValueError, "out of range"),
        (lambda pc: pc.merge([0.5, 1]), TypeError, "integers"),
        (lambda pc: pc.from_list([[]], metadata=[{}, {}]), ValueError, "one mapping per cloud"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(stating({}, {}))
