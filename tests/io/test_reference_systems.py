import struct

import numpy as np
import pytest

import raggedpc
from raggedpc._basics.reference_systems import require_one_frame, same
from tests import scans
from tests.io.support import cloud, round_trip
from tests.io.test_las_fields import DATA, las_file, laspy

pyproj = pytest.importorskip("pyproj")
pytestmark = pytest.mark.filterwarnings("error")
UTM = pyproj.CRS(32633)
SITE = "+proj=tmerc +lon_0=9.5 +x_0=1000 +datum=WGS84 +units=us-ft"


def with_crs(pc, crs):
    metadata = [{**pc.metadata[0], "crs": crs}]
    return raggedpc.RaggedPointCloud(pc.points, attributes=pc.attributes, metadata=metadata)


def crs_of(path):
    return raggedpc.read(path, attributes=[]).metadata[0].get("crs")


def keyed(path, keys):
    entries = b"".join(struct.pack("<4H", key, 0, 1, value) for key, value in keys.items())
    directory = struct.pack("<4H", 1, 1, 0, len(keys)) + entries
    return las_file(path, 3, records=[laspy.VLR("LASF_Projection", 34735, "", directory)])


@pytest.mark.parametrize("code", ["EPSG:32633", "EPSG:4326", "EPSG:31467", "EPSG:26910+5703"])
def test_spellings_of_one_system_are_the_same(code):
    system = pyproj.CRS(code)
    for spelling in (system, system.to_wkt(), system.to_wkt("WKT1_GDAL"), system.to_json_dict()):
        assert same(code, spelling)
    assert same(32633, UTM.to_wkt("WKT1_ESRI"))


@pytest.mark.parametrize(
    "pair",
    [
        (32633, 32634),
        ("EPSG:26910+5703", "EPSG:26910+6360"),
        ("EPSG:26910+5703", "EPSG:26910"),
        (SITE, SITE.replace("us-ft", "ft")),
        ('LOCAL_CS["a",UNIT["metre",1]]', 'LOCAL_CS["b",UNIT["metre",1]]'),
        ("site a", "site b"),
    ],
)
def test_systems_that_differ_cannot_be_one_cloud(pair):
    with pytest.raises(ValueError, match=r"one CRS, but a has .* and b has"):
        require_one_frame(zip("ab", ({"crs": crs} for crs in pair), strict=True), timed=False)


@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize(
    "crs", ["EPSG:32633", 4326, ("EPSG", "2154"), UTM, UTM.to_wkt(), "EPSG:26910+5703", SITE]
)
def test_any_form_of_a_system_is_written_validly(crs, old, tmp_path):
    pc = raggedpc.read(DATA / "epsg.las") if old else cloud()
    assert same(round_trip(tmp_path / "a.las", with_crs(pc, crs)).metadata[0]["crs"], crs)
    header = laspy.read(tmp_path / "a.las").header
    has_wkt = bool(header.vlrs.get("WktCoordinateSystemVlr"))
    assert header.global_encoding.wkt == has_wkt == (str(header.version) == "1.4")
    assert has_wkt != bool(header.vlrs.get("GeoKeyDirectoryVlr"))
    # laspy leaves out the vertical key.
    assert same(header.parse_crs(), "EPSG:26910" if not has_wkt and "+" in str(crs) else crs)


def test_parquet_stores_a_pyproj_system_as_wkt(tmp_path):
    assert (
        round_trip(tmp_path / "a.parquet", with_crs(cloud(), UTM)).metadata[0]["crs"]
        == UTM.to_wkt()
    )


def test_a_label_is_not_stored_and_takes_the_old_system_away(tmp_path):
    pc = with_crs(raggedpc.read(DATA / "epsg.las"), "site grid")
    with pytest.warns(UserWarning, match=r"cannot hold the metadata \['crs'\]"):
        assert "crs" not in round_trip(tmp_path / "a.las", pc).metadata[0]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({1024: 1, 3072: 26910, 4096: 5703}, "EPSG:26910+5703"),
        ({1024: 1, 3072: 26910, 3076: 9001, 4099: 9001}, "EPSG:26910"),
        ({1024: 1, 3072: 26910, 4096: 5703, 4099: 9003}, "EPSG:26910+6360"),
        ({1024: 1, 2048: 4326, 3072: 32767, 3074: 16033}, "EPSG:32633"),
    ],
)
def test_geotiff_keys_are_read_whole_and_become_wkt_in_a_wide_format(keys, expected, tmp_path):
    pc = raggedpc.read(keyed(tmp_path / "a.las", keys))
    assert same(pc.metadata[0]["crs"], expected)
    raggedpc.write(tmp_path / "b.las", pc.with_attributes(classification=np.full(3, 64)))
    header = laspy.read(tmp_path / "b.las").header
    assert header.global_encoding.wkt
    assert same(header.parse_crs(), expected)


def test_real_user_defined_systems(tmp_path):
    assert crs_of(scans.path("more/pdal_interesting.las")).startswith("PROJCS[")
    # This file has both, so its WKT is a witness for its keys.
    with laspy.open(scans.path("aerial/autzen_trim.laz")) as reader:
        records, witness = reader.header.vlrs, reader.header.parse_crs()
    keys = [record for record in records if 34735 <= record.record_id <= 34737]
    found = pyproj.CRS(crs_of(las_file(tmp_path / "a.las", 3, records=keys)))
    point = (636000.0, 849000.0)
    moved = pyproj.Transformer.from_crs(found, witness).transform(*point)
    np.testing.assert_allclose(moved, point, rtol=0, atol=1e-3)


def test_reprs_show_the_system_and_its_unit():
    pc = raggedpc.read(DATA / "epsg.las")
    for text in (repr(pc), pc._repr_html_()):
        assert "WGS 84 / UTM zone 33N, in metre" in text
    assert "in metre with heights in US survey foot" in repr(with_crs(pc, "EPSG:26910+6360"))
    join = raggedpc.RaggedPointCloud.concatenate
    assert "zone 33N" in repr(join([pc, with_crs(pc, UTM.to_wkt())]))
    assert "several" in repr(join([pc, with_crs(pc, 4326)]))
