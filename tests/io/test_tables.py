"""Tables with a row per point: in memory, in other programs' Parquet, and in Feather."""

import datetime
import json
import struct
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest

import raggedpc
from raggedpc import RaggedPointCloud, _io
from tests import scans
from tests.io.support import assert_same, cloud, needs_io_extra, refusal, rich_cloud

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")
pytestmark = [needs_io_extra, pytest.mark.filterwarnings("error::UserWarning")]
XYZ = {"x": [1.0, 4.0], "y": [2.0, 5.0], "z": [3.0, 6.0]}
POINTS = [[1, 2, 3], [4, 5, 6]]


def saved_table(path, table):
    if path.suffix == ".parquet":
        pq.write_table(table, path, row_group_size=1)
    else:
        with pa.ipc.new_file(path, table.schema) as writer:
            writer.write_table(table, max_chunksize=1)
    return path


@pytest.fixture(params=["memory", ".parquet", ".feather"])
def load(request, tmp_path):
    def through(table):
        table = pa.table(table)
        if request.param == "memory":
            return RaggedPointCloud.from_table(table)
        return raggedpc.read(saved_table(tmp_path / f"a{request.param}", table))

    return through


NOON = datetime.datetime(2020, 1, 2, 12, tzinfo=datetime.UTC)
COLUMNS = {
    "integers": (pa.array([1, 2], pa.uint16()), np.array([1, 2], np.uint16)),
    "large": (pa.array([2**63 + 1, 0], pa.uint64()), np.array([2**63 + 1, 0], np.uint64)),
    "missing integer": (pa.array([7, None]), np.array([7, np.nan])),
    "missing float": (pa.array([7, None], pa.float32()), np.array([7, np.nan], np.float32)),
    "missing bool": (pa.array([True, None]), np.array([1, np.nan])),
    "all missing": (pa.nulls(2), np.full(2, np.nan)),
    "strings": (pa.array(["007", "été"]), np.array(["007", "été"])),
    "categories": (pa.array(["car", "bus"]).dictionary_encode(), np.array(["car", "bus"])),
    "times": (
        pa.array([NOON, None], pa.timestamp("us", "Europe/Paris")),
        np.array(["2020-01-02T12", "NaT"], "M8[us]"),
    ),
    "dates": (pa.array([NOON.date(), None]), np.array(["2020-01-02", "NaT"], "M8[D]")),
    "clock": (pa.array([5, None], pa.time32("ms")), np.array([5, "NaT"], "m8[ms]")),
    "durations": (pa.array([5, 6], pa.duration("ns")), np.array([5, 6], "m8[ns]")),
    "decimals": (pa.array([Decimal("5400000.13"), None]), np.array([5400000.13, np.nan])),
    "lists": (pa.array([[1, 2], [3, 4]]), np.array([[1, 2], [3, 4]])),
    "missing list": (pa.array([None, [3, 4]]), np.array([[np.nan, np.nan], [3, 4]])),
    "matrices": (pa.array([[[1], [2]], [[3], [4]]]), np.arange(1, 5).reshape(2, 2, 1)),
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_columns_keep_their_values(kind, load):
    column, expected = COLUMNS[kind]
    pc = load({**XYZ, "a": column})
    assert pc.points.tolist() == POINTS
    np.testing.assert_array_equal(pc.attributes["a"], expected, strict=True)
    assert pc.attributes["a"].flags.writeable


def test_what_changes_or_is_left_out_is_said(load):
    with pytest.warns(UserWarning, match="1 missing strings of column 'a'"):
        assert load({**XYZ, "a": ["x", None]}).attributes["a"].tolist() == ["x", ""]
    with pytest.warns(UserWarning, match=r"left out the columns \['a', 'b'\]"):
        assert not load({**XYZ, "a": [[1], []], "b": [b"\0", b""]}).attributes
    with pytest.warns(UserWarning, match="rounded to float64"):
        load({**XYZ, "a": [Decimal("0.12345678901234567891")] * 2})
    with pytest.raises(ValueError, match="'a' has missing values, and integers that would be"):
        load({**XYZ, "a": [2**53 + 1, None]})
    with pytest.raises(ValueError, match="one number per point"):
        load({**XYZ, "z": ["3", "6"]})
    with pytest.raises(ValueError, match="x, y and z are needed"):
        load({"x": [1], "y": [2]})


def wkb(point, code=1001):
    return struct.pack(f"<BI{len(point)}d", 1, code, *point)


@pytest.mark.parametrize(
    "columns",
    [
        {"xyz": pa.array(POINTS, pa.list_(pa.float64(), 3))},
        {"pos": POINTS},
        {"position": [dict(zip("xyz", point, strict=True)) for point in POINTS]},
        {"geometry": [wkb(point) for point in POINTS]},
        {"geometry": [wkb(point[:2], 1) for point in POINTS], "elevation": XYZ["z"]},
        {"xyz": pa.array(POINTS, pa.list_(pa.float64(), 3)), "wkb": [wkb(p) for p in POINTS]},
    ],
)
def test_points_in_one_column(columns, load):
    pc = load({"sensor": [{"ring": 1}, {"ring": 2}], **columns})
    assert pc.points.tolist() == POINTS
    assert {name: v.tolist() for name, v in pc.attributes.items()} == {"sensor.ring": [1, 2]}


def test_geoparquet_gives_its_reference_system(load):
    pyproj = pytest.importorskip("pyproj")
    system = pyproj.CRS(32633)
    for stated, expected in [({"crs": system.to_json_dict()}, system), ({}, "OGC:CRS84")]:
        geo = {"primary_column": "shape", "columns": {"shape": {"encoding": "WKB", **stated}}}
        table = pa.table({"shape": [wkb(p) for p in POINTS]}, metadata={"geo": json.dumps(geo)})
        assert pyproj.CRS(load(table).metadata[0]["crs"]) == expected


def test_pdal_writes_the_points_as_one_column():
    pc = raggedpc.read(Path(__file__).parent / "data" / "pdal_xyz.parquet")
    assert (pc.points.tolist(), pc.attributes["intensity"].tolist()) == ([[1, 2, 3]], [7])


@pytest.mark.parametrize("suffix", [".parquet", ".feather"])
def test_pdal_tables_equal_the_scan_that_they_came_from(suffix):
    pc = raggedpc.read(scans.path(f"more/pdal_1.2-with-color{suffix}"))
    las = raggedpc.read(scans.path("more/pdal_interesting.las"))
    np.testing.assert_allclose(pc.points, las.points, rtol=0, atol=1e-8)
    for name in ("intensity", "colors"):
        np.testing.assert_array_equal(pc.attributes[name], las.attributes[name], strict=True)
    assert "crs" not in pc.metadata[0]


@pytest.mark.parametrize("column", [[1, 2], [1, None], ["a", "bc"]])
def test_chunks_of_a_table_have_the_dtypes_of_the_whole(column, tmp_path):
    path = saved_table(tmp_path / "a.parquet", pa.table({**XYZ, "a": column, "b": [[1], []]}))
    dtype = raggedpc.read(path, attributes=["a"]).attributes["a"].dtype
    chunks = _io.read_chunks(path, 1, attributes=["a"])
    assert [chunk.attributes["a"].dtype for chunk in chunks] == [dtype, dtype]


@pytest.mark.parametrize("suffix", [".parquet", ".feather"])
def test_a_table_without_rows_is_an_empty_cloud(suffix, tmp_path):
    table = pa.table({"xyz": POINTS, "a": pa.array(["a", "b"]).dictionary_encode()}).slice(0, 0)
    assert raggedpc.read(saved_table(tmp_path / f"a{suffix}", table)).counts.tolist() == [0]


def test_feather_with_offsets_that_point_outside_is_refused(tmp_path):
    path = tmp_path / "a.feather"
    table = pa.table({**XYZ, "a": ["a" * 77, "b" * 22]})
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table)
    offsets = struct.pack("<3i", 0, 77, 99)
    path.write_bytes(path.read_bytes().replace(offsets, struct.pack("<3i", 0, 2**30, 99)))
    assert "damaged" in refusal(path)


@pytest.mark.parametrize("library", ["pyarrow", "pandas", "polars"])
def test_a_batch_comes_back_from_any_frame(library):
    module = pytest.importorskip(library)
    clouds = [rich_cloud(size, kind=np.array(["é", "bc"] * (size // 2))) for size in (4, 6)]
    pc = RaggedPointCloud.concatenate(clouds)
    table = pc.to_table()
    assert table.column_names == ["cloud_id", "x", "y", "z", *pc.attributes]
    frame = {"pandas": pa.Table.to_pandas, "polars": getattr(module, "from_arrow", None)}
    found = RaggedPointCloud.from_table(frame.get(library, pa.table)(table), cloud_id="cloud_id")
    assert_same(found, pc)


def test_clouds_follow_their_ids_in_ascending_order():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"X": range(5), "Y": 0.5, "Z": 1, "scan": [10**15, 3, 9, 3, 10**15]})
    pc = RaggedPointCloud.from_table(frame[frame.scan != 9], cloud_id="scan")
    assert [points[:, 0].tolist() for points in pc.to_list()] == [[1, 3], [0, 4]]
    assert (pc.metadata, dict(pc.attributes)) == (({"scan": 3}, {"scan": 10**15}), {})
    assert pc.source_indices.tolist() == [1, 2, 0, 3]
    assert len(RaggedPointCloud.from_table(frame[:0], cloud_id="scan")) == 0


def test_polars_categories_are_strings():
    polars = pytest.importorskip("polars")
    frame = polars.DataFrame({**XYZ, "a": polars.Series(["u", "v"], dtype=polars.Categorical)})
    assert RaggedPointCloud.from_table(frame).attributes["a"].tolist() == ["u", "v"]
    assert RaggedPointCloud.from_table(frame, cloud_id="a").counts.tolist() == [1, 1]


def test_bad_tables_and_attributes_are_refused():
    with pytest.raises(TypeError, match="table must be"):
        RaggedPointCloud.from_table(3)
    with pytest.raises(ValueError, match="cloud_id must name one of"):
        RaggedPointCloud.from_table(XYZ, cloud_id="scan")
    with pytest.raises(ValueError, match="missing in 1 rows"):
        RaggedPointCloud.from_table({**XYZ, "scan": [1.0, np.nan]}, cloud_id="scan")
    with pytest.raises(ValueError, match="row 1 of table"):
        RaggedPointCloud.from_table({**XYZ, "z": [1, None], "scan": [2, 1]}, cloud_id="scan")
    with pytest.raises(ValueError, match="cannot hold attribute 'wave'"):
        cloud(2, wave=np.ones(2, complex)).to_table()


def test_an_attribute_never_replaces_a_coordinate():
    pc = cloud(2, x=np.array([8, 9]), x_=np.array([6, 7]))
    table = pc.to_table().to_pydict()
    assert (table["x"], table["x__"], table["x_"]) == (pc.points[:, 0].tolist(), [8, 9], [6, 7])
