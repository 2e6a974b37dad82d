"""What other programs find in the LAS files that we write, and what we find in theirs."""

import errno
import io
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import raggedpc
from raggedpc import _io
from tests import scans
from tests.io.support import assert_same, cloud, needs_io_extra, round_trip, saved, stream_writer

laspy = pytest.importorskip("laspy")
pytestmark = [needs_io_extra, pytest.mark.filterwarnings("error")]
DATA = Path(__file__).parent / "data" / "las"
EIGHTHS = {"las_scale": 0.125, "las_offset": 0}
SEEN_LESS = "other programs see"
suffixes = pytest.mark.parametrize("suffix", [".las", ".laz"])


def written(path, pc):
    """What laspy finds, once it is clear that raggedpc finds all of `pc`."""
    found = round_trip(path, pc)
    np.testing.assert_array_equal(found.points, pc.points)
    for name, values in pc.attributes.items():
        np.testing.assert_array_equal(found.attributes[name], values, name)
    return laspy.read(path)


def las_file(path, point_format, *extras, records=(), **values):
    las = laspy.create(point_format=point_format)
    las.add_extra_dims(list(extras))
    las.x, las.y, las.z = np.eye(3)
    for name, column in values.items():
        las[name] = column
    las.vlrs.extend(records)
    las.write(path)
    return path


def test_a_latin_1_label_is_read_and_written_as_ascii(tmp_path):
    pc = raggedpc.read(DATA / "latin1_label.las")
    assert pc.points.tolist() == [[1, 2, 3], [4, 5, 6], [7, 8, 9]]
    assert pc.metadata[0]["las"]["records"][0]["user_id"] == "Mesures_é"
    (record,) = written(tmp_path / "a.las", pc).vlrs
    assert (record.user_id, record.record_data) == ("Mesures_e", b"1234")


def test_every_label_may_be_latin_1(tmp_path):
    extra = laspy.ExtraBytesParams("h@he", "u1", "@" * 32)
    path = las_file(tmp_path / "a.las", 6, extra, **{"h@he": [1, 2, 3]})
    data = path.read_bytes()
    for label in (b"h@he", b"@" * 32, b"OTHER"):
        data = data.replace(label, label.replace(b"@", b"\xf6").replace(b"O", b"\xd6"))
    pc = raggedpc.read(saved(path, data))
    assert pc.metadata[0]["las"]["system_identifier"] == "ÖTHER"
    assert written(tmp_path / "b.las", pc)["höhe"].tolist() == [1, 2, 3]


@suffixes
def test_no_data_is_nan_and_is_written_back(suffix, tmp_path):
    pc = raggedpc.read(DATA / "no_data.las")
    np.testing.assert_array_equal(pc.attributes["refl"], [np.nan, 1])
    las = written(tmp_path / f"a{suffix}", pc)
    assert las.points.array.tobytes() == laspy.read(DATA / "no_data.las").points.array.tobytes()
    assert las.vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs[0].no_data == [-32768]
    # A real value that happens to be the mark needs another field.
    written(tmp_path / "b.las", pc.with_attributes(refl=np.array([-32768 * 0.01, np.nan])))


def test_no_data_of_floats_and_vectors_is_nan_and_whole_numbers_stay_whole(tmp_path):
    extras = [
        laspy.ExtraBytesParams("depth", "f4", no_data=[-9999]),
        laspy.ExtraBytesParams("tilt", "2f8", no_data=[0, 1]),
        laspy.ExtraBytesParams("tree", "i4", no_data=[-1]),
    ]
    values = {"depth": [-9999, 1, 2], "tilt": [[0, 0], [1, 1], [2, 2]], "tree": [-1, 5, 6]}
    path = tmp_path / "a.las"
    header = laspy.LasHeader(point_format=6)
    header.add_extra_dims(extras)
    for item in header.vlrs[0].extra_bytes_structs:
        item.options &= ~(item.MIN_BIT_MASK | item.MAX_BIT_MASK)
    las = laspy.LasData(header, laspy.PackedPointRecord.zeros(3, header.point_format))
    for name, column in values.items():
        las[name] = column
    las.write(path)
    pc = raggedpc.read(path)
    np.testing.assert_array_equal(pc.attributes["depth"], np.float32([np.nan, 1, 2]), strict=True)
    np.testing.assert_array_equal(pc.attributes["tilt"], [[np.nan, 0], [1, np.nan], [2, 2]])
    np.testing.assert_array_equal(pc.attributes["tree"], np.int32([-1, 5, 6]), strict=True)
    assert written(tmp_path / "b.las", pc).points.array.tobytes() == las.points.array.tobytes()


def test_each_extra_bytes_record_names_its_fields(tmp_path):
    extras = [laspy.ExtraBytesParams("a", "u2"), laspy.ExtraBytesParams("b", "u1")]
    data = las_file(tmp_path / "a.las", 0, *extras, a=[1, 2, 3], b=[4, 5, 6]).read_bytes()
    record = data[227:247] + struct.pack("<H", 192) + data[249:281]
    head = data[:96] + struct.pack("<II", 227 + 2 * (54 + 192), 2) + data[104:227]
    pc = raggedpc.read(
        saved(tmp_path / "a.las", head + record + data[281:473] + record + data[473:])
    )
    assert (pc.attributes["a"].tolist(), pc.attributes["b"].tolist()) == ([1, 2, 3], [4, 5, 6])
    assert written(tmp_path / "b.las", pc)["b"].tolist() == [4, 5, 6]


def test_a_real_file_with_two_extra_bytes_records():
    path = scans.path("aerial/several_extra_bytes.laz")
    found = next(_io.read_chunks(path, 1000)).attributes
    with laspy.open(path) as reader:
        np.testing.assert_array_equal(found["confidence"], reader.read_points(1000)["ExtraBytes"])
    assert "ExtraBytes" not in found


@suffixes
@pytest.mark.parametrize(
    ("name", "values", "point_format"),
    [
        ("classification", [2, 31], 3),
        ("classification", [2, 64], 7),
        ("return_number", [1, 9], 7),
        ("nir", [5, 60000], 8),
        ("scanner_channel", [0, 3], 7),
    ],
)
def test_the_point_format_moves_to_one_that_holds_the_values(
    name, values, point_format, suffix, tmp_path
):
    pc = raggedpc.read(DATA / "gps_week.las")
    pc = pc.with_attributes(**{name: np.array(values), "scan_angle_rank": np.int8([-90, 3])})
    las = written(tmp_path / f"a{suffix}", pc)
    assert (las.point_format.id, list(las[name])) == (point_format, values)
    assert (las.header.global_encoding.gps_time_type, las.gps_time[0]) == (0, 400000)
    if point_format > 5:
        assert (str(las.header.version), las.scan_angle.tolist()) == ("1.4", [-15000, 500])


def test_times_get_a_field_and_their_kind(tmp_path):
    pc = raggedpc.read(las_file(tmp_path / "a.las", 0)).with_attributes(gps_time=np.full(3, 3e8))
    las = written(tmp_path / "b.las", pc)
    assert (las.point_format.id, las.header.global_encoding.gps_time_type) == (1, 1)


@pytest.mark.parametrize(
    ("name", "values", "seen"),
    [
        ("classification", [2, -1, 6], [2, 0, 6]),
        ("classification", [2, 300, 40], [2, 0, 40]),
        ("classification", [2, np.nan, 6], [2, 0, 6]),
        ("intensity", [-5, 70000, 9], [0, 65535, 9]),
        ("intensity", [0.25, 7.75, 9], [0, 8, 9]),
        ("return_number", [1, 2, 99], [1, 2, 15]),
    ],
)
def test_values_that_no_format_holds_leave_the_others_and_warn(name, values, seen, tmp_path):
    pc = raggedpc.read(DATA / "latin1_label.las").with_attributes(**{name: np.array(values)})
    with pytest.warns(UserWarning, match=f"{name}.*{SEEN_LESS}") as caught:
        assert list(written(tmp_path / "a.las", pc)[name]) == seen
    assert len(caught) == 1


@pytest.mark.parametrize(
    "colors",
    [
        np.uint16([65535, 32896, 0]),
        np.int64([255, 128, 0]),
        np.int32([65535, 32896, 0]),
        np.float32([1, 128 / 255, 0]),
        np.float64([255, 128, 0]),
    ],
)
def test_colors_of_any_depth_span_16_bits(colors, tmp_path):
    las = written(tmp_path / "a.las", cloud(1, metadata=EIGHTHS, colors=colors[None]))
    assert [*las.red, *las.green, *las.blue] == [65535, 32896, 0]


def test_an_intensity_of_fractions_spans_16_bits(tmp_path):
    pc = cloud(3, metadata=EIGHTHS, intensity=np.float32([0, 0.2, 1]))
    assert written(tmp_path / "a.las", pc).intensity.tolist() == [0, 13107, 65535]


def test_pdals_and_cloudcompares_names_fill_the_standard_fields(tmp_path):
    pc = raggedpc.read(DATA / "pdal_names.csv")
    pc = pc.with_attributes(ScanAngleRank=np.array([3.0]), scalar_Point_Source_ID=np.array([8]))
    for _ in range(2):
        las = written(tmp_path / "a.las", pc)
        names = "intensity classification return_number number_of_returns gps_time scan_angle"
        assert [las[name][0] for name in names.split()] == [700, 6, 2, 3, 1234.5, 500]
        assert las.point_source_id[0] == 8
        assert "Classification" not in list(las.point_format.extra_dimension_names)
        pc = raggedpc.read(tmp_path / "a.las")


def test_another_programs_edits_win_over_the_exact_copy(tmp_path):
    pc = cloud(3, metadata=EIGHTHS, classification=np.array([2, -1, 6]))
    with pytest.warns(UserWarning, match=SEEN_LESS):
        las = written(tmp_path / "a.las", pc)
    las.classification[0] = 9
    las.write(tmp_path / "a.las")
    with pytest.warns(UserWarning, match=r"another program has changed \['classification'\]"):
        assert raggedpc.read(tmp_path / "a.las").attributes["classification"].tolist() == [9, -1, 6]


@suffixes
def test_a_stream_whose_later_values_outgrow_the_fields_equals_the_whole(suffix, tmp_path):
    metadata = raggedpc.read(DATA / "no_data.las").metadata[0]
    pc = raggedpc.RaggedPointCloud(
        np.arange(12.0).reshape(4, 3),
        attributes={
            "classification": np.array([2, 40, 2, -1]),
            "intensity": np.array([0, 0.5, 700, 1]),
            "refl": np.array([np.nan, 1, 0.12345, 2]),
        },
        metadata=[{**metadata, "las": {**metadata["las"], "point_format": 0, "version": "1.2"}}],
    )
    with pytest.warns(UserWarning, match=SEEN_LESS):
        whole = written(tmp_path / f"whole{suffix}", pc)
    path = tmp_path / f"streamed{suffix}"
    with pytest.warns(UserWarning, match=SEEN_LESS), stream_writer(path) as append:
        for row in range(4):
            append(pc.select(np.arange(4) == row))
    assert laspy.read(path).points.array.tobytes() == whole.points.array.tobytes()
    assert_same(raggedpc.read(path), raggedpc.read(tmp_path / f"whole{suffix}"))


def test_wave_packets_are_kept_or_refused(tmp_path):
    pc, original = raggedpc.read(DATA / "two_channel.las"), laspy.read(DATA / "two_channel.las")
    with pytest.raises(ValueError, match=r"a\.laz.*wave packets"):
        raggedpc.write(tmp_path / "a.laz", pc)
    assert not list(tmp_path.iterdir())
    assert written(tmp_path / "a.las", pc).points.array.tobytes() == original.points.array.tobytes()
    one = written(tmp_path / "a.laz", pc.select(pc.attributes["scanner_channel"] == 1))
    assert one.points.array.tobytes() == original.points.array[1::2].tobytes()
    unused = las_file(tmp_path / "b.las", 10, scanner_channel=[0, 3, 1])
    written(tmp_path / "b.laz", raggedpc.read(unused))


@pytest.mark.parametrize("point_format", [4, 5])
@pytest.mark.parametrize("extra", [{}, {"label": np.arange(3)}])
def test_laszip_reads_the_wave_packets_of_older_formats(point_format, extra, tmp_path):
    pytest.importorskip("laszip")
    path = las_file(tmp_path / "a.las", point_format, wavepacket_offset=[60, 7, 900], x_t=[1, 2, 3])
    ours = written(tmp_path / "a.laz", raggedpc.read(path).with_attributes(**extra))
    data = io.BytesIO((tmp_path / "a.laz").read_bytes())
    theirs = laspy.read(data, laz_backend=laspy.LazBackend.Laszip)
    assert theirs.points.array.tobytes() == ours.points.array.tobytes()


def test_a_name_that_promises_copc_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"o\.COPC\.laz: COPC is read but not written"):
        raggedpc.write(tmp_path / "o.COPC.laz", cloud())
    assert not list(tmp_path.iterdir())


def test_a_full_disk_is_an_os_error_with_the_path(tmp_path):
    pytest.importorskip("resource")
    script = """
import resource, sys, numpy as np, raggedpc
pc = raggedpc.RaggedPointCloud(np.random.default_rng(0).random((60_000, 3)))
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
for name in sys.argv[1:]:
    try:
        raggedpc.write(name, pc)
    except OSError as error:
        print(error.errno, error.filename)
"""
    paths = [str(tmp_path / name) for name in ("a.las", "a.laz")]
    run = subprocess.run([sys.executable, "-Bc", script, *paths], capture_output=True, text=True)
    assert run.stdout.splitlines() == [f"{errno.EFBIG} {path}" for path in paths], run.stderr
    assert not list(tmp_path.iterdir())


def test_a_record_that_overstates_its_length_loses_no_point(tmp_path):
    data = bytearray((DATA / "latin1_label.las").read_bytes())
    struct.pack_into("<H", data, 247, 50)
    pc = raggedpc.read(saved(tmp_path / "a.las", bytes(data)))
    assert_same(pc, raggedpc.read(DATA / "latin1_label.las"))
    assert written(tmp_path / "b.las", pc).vlrs[0].record_data == b"1234"


@suffixes
def test_files_of_release_0_1_read_as_they_did(suffix):
    pc = raggedpc.read(DATA / f"release_0_1{suffix}")
    with np.load(DATA / f"release_0_1{suffix}.npz") as then:
        assert ["points", *pc.attributes] == list(then)
        for name, values in {"points": pc.points, **pc.attributes}.items():
            np.testing.assert_array_equal(values, then[name], name, strict=True)
    assert pc.metadata[0]["crs"] == {".las": "EPSG:32633", ".laz": 'LOCAL_CS["site"]'}[suffix]


@pytest.mark.parametrize("name", ["no_data", "custom_crs_a"])
def test_a_cloud_that_release_0_1_stored_is_written_as_its_file_was(name, tmp_path):
    raggedpc.write(tmp_path / "a.las", raggedpc.read(DATA / f"release_0_1_{name}.parquet"))
    found, original = raggedpc.read(tmp_path / "a.las"), raggedpc.read(DATA / f"{name}.las")
    assert_same(found, original)
    assert found.metadata[0].get("crs") == original.metadata[0].get("crs")
