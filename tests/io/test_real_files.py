"""The public sample files, against their manifest and against other programs."""

import csv
import warnings

import numpy as np
import pytest

import raggedpc
from raggedpc import _io
from tests import scans
from tests.io.support import assert_same, needs_io_extra, round_trip

pytestmark = needs_io_extra


def test_every_file_of_the_manifest_has_its_count_and_bounds():
    with open(scans.path("manifest.csv"), encoding="utf-8") as stream:
        rows = [row for row in csv.DictReader(stream) if row["points"]]
    assert len(rows) >= 31
    for row in rows:
        path, dropped = scans.path(row["path"]), int(row["nonfinite_points"])
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            pc = raggedpc.read(path)
        assert [str(w.message).split()[1] for w in caught] == [str(dropped)] * bool(dropped), path
        assert pc.counts.tolist() == [int(row["points"]) - dropped], path
        assert _io.summarize(path).counts == (int(row["points"]),), path
        bounds = np.array([row["xyz_min"].split(), row["xyz_max"].split()], float)
        found = [pc.points.min(axis=0), pc.points.max(axis=0)]
        # The manifest has ten digits, from a reader that may have kept text as float64.
        tolerance = 1e-7 if pc.points.dtype == np.float32 else 1e-9
        np.testing.assert_allclose(found, bounds, rtol=tolerance, err_msg=str(path))


@pytest.mark.parametrize(
    "name",
    [
        "aerial/autzen_trim.laz",
        "aerial/several_extra_bytes.laz",
        "aerial/sample_c.las",
        "formats/laspy_extrabytes.las",
        "formats/laspy_test1_4.las",
    ],
)
@pytest.mark.filterwarnings("error")
def test_las_records_and_header_survive_parquet_and_back(name, tmp_path):
    import laspy

    count = 3000
    with laspy.open(scans.path(name)) as reader:
        header, records = reader.header, reader.read_points(count)
    pc = next(_io.read_chunks(scans.path(name), count))
    np.testing.assert_array_equal(pc.points, np.column_stack([records.x, records.y, records.z]))
    for field in ("intensity", "classification", "return_number", "withheld", "gps_time"):
        np.testing.assert_array_equal(pc.attributes[field], records[field])

    stored = round_trip(tmp_path / "stored.parquet", pc)
    for suffix in (".las", ".laz"):
        again = round_trip(tmp_path / f"again{suffix}", stored)
        assert_same(again, pc)
        assert {**again.metadata[0], "source": ""} == {**pc.metadata[0], "source": ""}
        written = laspy.read(tmp_path / f"again{suffix}")
        # laspy leaves the field of a second Extra Bytes record unnamed.
        fields = str(records.array.dtype).replace("ExtraBytes", "confidence")
        assert str(written.points.array.dtype) == fields
        assert written.points.array.tobytes() == records.array.tobytes()
        assert projection(written.header) == projection(header)


def projection(header):
    return [record.record_data_bytes() for record in header.vlrs.get_by_id("LASF_Projection")]


@pytest.mark.parametrize(
    "name",
    ["indoor/redwood_frag_115.ply", "formats/pcl_colored_cloud.pcd", "formats/pcl_pcl_logo.pcd"],
)
def test_colors_and_normals_are_those_that_open3d_reads(name):
    theirs = pytest.importorskip("open3d").io.read_point_cloud(str(scans.path(name)))
    pc = raggedpc.read(scans.path(name))
    np.testing.assert_array_equal(pc.points, theirs.points)
    np.testing.assert_allclose(pc.attributes["colors"] / 255, theirs.colors, atol=1e-12)
    if theirs.has_normals():
        np.testing.assert_array_equal(pc.attributes["normals"], theirs.normals)


def test_sweeps_have_their_columns():
    kitti = raggedpc.read(scans.path("lidar") / "kitti_*.bin")
    rows = np.concatenate([scans.sweep(0), scans.sweep(1)])
    assert kitti.counts.tolist() == [115384, 120268]
    np.testing.assert_array_equal(kitti.points, rows[:, :3], strict=True)
    np.testing.assert_array_equal(kitti.attributes["intensity"], rows[:, 3], strict=True)


def test_a_nuscenes_sweep_is_recognised_under_another_name(tmp_path):
    original = scans.path("lidar/nuscenes_n015.pcd.bin")
    (tmp_path / "renamed.bin").write_bytes(original.read_bytes())
    pc = raggedpc.read(tmp_path / "renamed.bin")
    assert_same(pc, raggedpc.read(original))
    assert set(pc.attributes["ring"].tolist()) == set(range(32))


def test_kitti_boxes_hold_the_points_of_their_objects():
    boxes, names = raggedpc.read_kitti_boxes(scans.path("lidar/kitti_000000_label.txt"))
    matrix = raggedpc.read_kitti_calibration(scans.path("lidar/kitti_000000_calib.txt"))
    assert names == ["Pedestrian"]
    assert boxes.tolist() == [[1.84, 1.47, 8.41, 1.89, 0.48, 1.20, 0.01]]
    pc = raggedpc.read(scans.path("lidar/kitti_000000.bin"))
    with raggedpc.use_backend("numpy"):
        pooled = pc.transform(matrix).roi_pool(boxes, 8, convention="kitti_camera")
    assert 300 < pooled.counts[0] < 450
