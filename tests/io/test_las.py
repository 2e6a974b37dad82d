import multiprocessing
import warnings

import numpy as np
import pytest

import raggedpc
from raggedpc import _io
from tests.io.support import assert_same, cloud, needs_io_extra, rich_cloud, round_trip, sweep

pytestmark = [needs_io_extra, pytest.mark.filterwarnings("error")]
EIGHTHS = {"las_scale": 0.125, "las_offset": 0}
WKT = 'GEOGCS["WGS 84",DATUM["WGS_1984",SPHEROID["WGS 84",6378137,298.257223563]]]'


@pytest.mark.parametrize("suffix", [".las", ".laz"])
def test_laspy_finds_attributes_in_standard_fields_and_extra_bytes(suffix, tmp_path):
    import laspy

    pc = rich_cloud(metadata={**EIGHTHS, "crs": WKT}).with_attributes(classification=np.arange(50))
    found = round_trip(tmp_path / f"a{suffix}", pc, attributes=list(pc.attributes))
    deep_colors = pc.attributes["colors"].astype(np.uint16) * 257
    assert_same(found, pc.with_attributes(colors=deep_colors), dtypes=False)
    assert found.metadata[0]["crs"] == WKT

    las = laspy.read(tmp_path / f"a{suffix}")
    assert las.header.are_points_compressed == (suffix == ".laz")
    assert las.header.global_encoding.wkt
    np.testing.assert_array_equal(las.xyz, pc.points)
    np.testing.assert_array_equal(las.green, deep_colors[:, 1])
    np.testing.assert_array_equal(las.classification, np.arange(50))
    np.testing.assert_array_equal(las["NormalY"], pc.attributes["normals"][:, 1])
    np.testing.assert_array_equal(las["label"], pc.attributes["label"])
    bounds = [pc.points.min(axis=0), pc.points.max(axis=0)]
    np.testing.assert_array_equal(_io.summarize(tmp_path / f"a{suffix}").bounds, bounds)


@pytest.mark.parametrize(
    "attributes",
    [
        {"intensity": sweep(3).attributes["intensity"]},
        {"intensity": np.array([-2048, 0, 2047])},
        {"intensity": np.ones((3, 4))},
        {"return_number": np.array([1, 2, 99], np.uint8)},
        {"colors": np.full((3, 3), 0.3)},
        {"two words": np.arange(3)},
    ],
)
def test_values_that_no_standard_field_holds_come_back_exactly(attributes, tmp_path):
    pc = cloud(3, metadata=EIGHTHS, **attributes)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*other programs see")
        assert_same(round_trip(tmp_path / "a.las", pc, attributes=list(attributes)), pc)


def test_scaled_extra_bytes_and_long_records_survive(tmp_path):
    import laspy

    header = laspy.LasHeader(version="1.4", point_format=1)
    header.add_extra_dim(laspy.ExtraBytesParams("depth", "i2", "below", [5.0], [0.1], [-999]))
    las = laspy.LasData(header)
    las.x, las.y, las.z = np.eye(3)
    las["depth"] = [5.1, 4.3, 100.0]
    las.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("survey", 7, "notes", b"n" * 70000)])
    las.write(tmp_path / "a.las")

    pc = raggedpc.read(tmp_path / "a.las")
    np.testing.assert_array_equal(pc.attributes["depth"], las["depth"])
    assert pc.metadata[0]["las"]["extra_bytes"]["depth"]["no_data"] == [-999]
    assert round_trip(tmp_path / "b.laz", pc).metadata[0]["las"] == pc.metadata[0]["las"]
    written = laspy.read(tmp_path / "b.laz")
    assert written.points.array.tobytes() == las.points.array.tobytes()
    assert written.evlrs[0].record_data == b"n" * 70000

    finer = pc.with_attributes(depth=np.array([5.123, 0, 1e9]), colors=np.ones((3, 3), np.uint16))
    assert_same(round_trip(tmp_path / "c.las", finer), finer)
    assert laspy.read(tmp_path / "c.las").point_format.id == 3


def test_a_cloud_without_a_scale_gets_one_fine_enough_for_its_extent(tmp_path):
    points = np.random.default_rng(0).uniform(0, 1000, (99, 3)) + np.array([5e5, 4.3e6, 0])
    found = round_trip(tmp_path / "a.las", raggedpc.RaggedPointCloud(points))
    assert found.metadata[0]["las_scale"] == [1e-6] * 3
    np.testing.assert_allclose(found.points, points, rtol=0, atol=0.51e-6)


def test_rounding_to_the_clouds_own_scale_is_announced(tmp_path):
    with pytest.warns(UserWarning, match="rounded to the LAS scale") as caught:
        found = round_trip(tmp_path / "a.las", cloud(metadata={"las_scale": 1, "las_offset": 0}))
    assert len(caught) == 1
    np.testing.assert_array_equal(found.points, np.rint(cloud().points))


def test_a_moved_cloud_gets_a_new_offset_and_one_too_wide_is_refused(tmp_path):
    pc = cloud(metadata=EIGHTHS)
    moved = pc.with_points(pc.points + 1e10)
    assert_same(round_trip(tmp_path / "a.las", moved, attributes=[]), moved)
    with pytest.raises(ValueError, match="a larger 'las_scale'"):
        raggedpc.write(tmp_path / "b.las", pc.with_points(pc.points * 1e8))
    with pytest.raises(ValueError, match="a scale not zero"):
        raggedpc.write(tmp_path / "b.las", cloud(metadata={"las_scale": 0}))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_laz_reads_after_a_fork(tmp_path):
    # Several compressed chunks, so that the parent has started lazrs's threads.
    round_trip(tmp_path / "a.laz", cloud(120_000, metadata=EIGHTHS))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(raggedpc.read, [tmp_path / "a.laz"]).get(60).num_points == 120_000
