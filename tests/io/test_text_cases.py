"""Text, PLY, PCD and sweeps: nothing is dropped or reinterpreted in silence."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest

import raggedpc
from tests.io.samples import POINTS, TEXTS
from tests.io.support import needs_io_extra, refusal, saved

pytestmark = [needs_io_extra, pytest.mark.filterwarnings("error")]
CASES = Path(__file__).parent / "data" / "text_cases"
RELEASED = Path(__file__).parent / "data" / "text_version_1"
AS_READ = json.loads((RELEASED / "as_read.json").read_text())
A, B, C = [1.5, 2.5, 3.5], [4.5, 5.5, 6.5], [7.5, 8.5, 9.5]
XYZ = "property float x\nproperty float y\nproperty float z\n"


def contents(path, **options):
    pc = raggedpc.read(path, **options)
    return pc.points.tolist(), {name: values.tolist() for name, values in pc.attributes.items()}


@pytest.mark.parametrize(
    ("name", "points", "attributes"),
    [
        ("hash_id.csv", [A, B, C, [1, 1, 1]], {"name": ["#1", "A2", "#3", "B4"]}),
        (
            "cloudcompare_count.txt",
            [A, B],
            {
                "colors": [[10, 20, 30], [40, 50, 60]],
                "normals": [[0, 0, 1], [0, 1, 0]],
                "scalar_field": [0.5, 1.5],
            },
        ),
        ("us_feet.txt", [[500000.12, 4000000.34, 100.5]], {}),
        ("survey_ids.csv", [A, B, C], {"id": ["1", "2", "CP1"]}),
        (
            "six_columns.xyz",
            [[10.5, 20.25, 3.125], [11.5, 21.25, 3.5]],
            {"column_4": [200, 10], "column_5": [100, 20], "column_6": [50, 30]},
        ),
        ("normals.pts", [A, B], {"normals": [[0, 0, 1], [-0.6, 0.8, 0]]}),
        (
            "utm_float.ply",
            [[500000.123, 5400000.123, 100.123], [500000.124, 5400000.234, 100.234]],
            {},
        ),
        ("count_zero.pcd", [A], {"intensity": [7]}),
        ("float_rgb.pcd", [A], {"colors": [[128, 128, 224]]}),
    ],
)
def test_files_that_read(name, points, attributes):
    assert contents(CASES / name) == (points, attributes)


def test_files_that_read_with_a_warning():
    with pytest.warns(UserWarning, match="dropped 1 rows"):
        assert contents(CASES / "first_row_empty.csv") == ([[1, 2, 3]], {"label": ["tree"]})
    with pytest.warns(UserWarning, match="lists .'view_indices'"):
        assert contents(CASES / "vertex_list.ply") == ([A], {})


def test_files_that_are_refused():
    assert "Esri ASCII grid" in refusal(CASES / "esri_grid.asc")
    assert "columns=" in refusal(CASES / "eight_columns.bin")
    assert raggedpc.read(CASES / "eight_columns.bin", columns=list("xyz_____")).num_points == 40


@pytest.mark.parametrize("width", [8, 12, 16])
def test_wider_rows_are_not_taken_for_a_sweep(width, tmp_path):
    rows = np.random.default_rng(0).random((30, width), np.float32)
    rows[:, :3] *= 50
    assert "columns=" in refusal(saved(tmp_path / "a.bin", rows.tobytes()))


@pytest.mark.parametrize("name", AS_READ)
def test_files_written_by_the_first_release_read_as_they_did(name):
    metadata, arrays = AS_READ[name]
    pc = raggedpc.read(RELEASED / name)
    found = {"points": pc.points, **pc.attributes}
    assert pc.metadata[0] == {"source": str(RELEASED / name), **metadata}
    assert list(found) == list(arrays)
    for key, (dtype, values) in arrays.items():
        np.testing.assert_array_equal(found[key], np.array(values, dtype), key, strict=True)


@pytest.mark.parametrize("gap", [",", ";", "\t", " "])
@pytest.mark.parametrize("name", ["#1", "#ff0000", "//a", "%5"])
def test_a_name_may_start_with_a_comment_mark(name, gap, tmp_path):
    rows = f"{name} 1 2 3\n#note\n{name} 4 5 6\n".replace(" ", gap)
    expected = [[1, 2, 3], [4, 5, 6]], {"n": [name, name]}
    assert contents(saved(tmp_path / "a.txt", gap.join("nxyz") + "\n" + rows)) == expected
    assert contents(saved(tmp_path / "a.txt", rows), columns=list("nxyz")) == expected


def test_a_mark_within_words_is_data(tmp_path):
    text = "n,x,y,z,m\nPole # 4,1,2,3,lot # 7\n"
    assert contents(saved(tmp_path / "a.csv", text))[1] == {"n": ["Pole # 4"], "m": ["lot # 7"]}


@pytest.mark.parametrize(
    ("name", "text", "warning", "attributes"),
    [
        ("a.csv", "n,x,y,z\n7,1,2,3\n#8,4,5,6\n", "skipped 1 comments", {"n": [7]}),
        ("a.csv", "x,y,z,d\n1,2,3,.5\n1,2,3,E1\n", "line 3, column 4", {"d": [".5", "E1"]}),
        ("a.csv", "x,y,z,d\n1,2,3,5\n1,2,3,#REF!\n", "holds strings", {"d": ["5", "#REF!"]}),
        ("a.csv", "n,x,y,z\nA,1,2,3\nB,1,1,1\nTotal,2,3,4\n", "totals", {"n": ["A", "B"]}),
        ("a.csv", b"n,x,y,z\nZ\xfcrich,1,2,3\n", "as UTF-8", {"n": ["Z\ufffdrich"]}),
        ("a.pts", "1\n1 2 3 0 0 1\n", "as colours", {"colors": [[0, 0, 1]]}),
        (
            "a.pts",
            "1\n1 2 3 -9 0 1\n",
            "neither colours nor normals",
            {"column_4": [-9], "column_5": [0], "column_6": [1]},
        ),
    ],
)
def test_a_guess_is_announced(name, text, warning, attributes, tmp_path):
    with pytest.warns(UserWarning, match=warning):
        assert contents(saved(tmp_path / name, text))[1] == attributes


@pytest.mark.parametrize(
    "header",
    [
        "X [US survey ft] Y [US survey ft] Z [US survey ft]",
        "X(m),Y(m),Z(m)",
        "[X] [Y] [Z]",
        "<x>;<y>;<z>",
        "!x y z",
        "X/m,Y/m,Z/m",
        "x_ft,y_ft,z_ft",
        "X coordinate,Y coordinate,Z coordinate",
        "X [EPSG:25832],Y [EPSG:25832],Z [DHHN2016]",
        "1\nx y z",
        "x y z\n\nm m m\n--- --- ---",
        "# x y z\n1",
        "x y z\n- - -",
    ],
)
def test_headers_of_exporters(header, tmp_path):
    assert contents(saved(tmp_path / "a.txt", f"{header}\n1.5 2.5 3.5\n")) == ([A], {})


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "//X,Y,Z\n2\n1,2,3\n", "claims 2 points, but has 1"),
        ("a.csv", "x,y,z,intensity\n1,2,3,4\n1,2,3,o\n", "line 3, column 4: 'o'"),
        ("a.csv", "x,y,z\n1,2,3,4\n1,2\n", "line 2 has 4 values"),
        ("a.tsv", 'x\ty\tz\tk\n1\t2\t3\ta\n4\t5\t"6\tc\n', "line 3 has 3 values"),
        ("a.txt", "DSAA\n3 1\n0 1\n0 1\n0 1\n1 2 3\n", "Surfer grid"),
        ("a.asc", "north: 1\nsouth: 0\neast: 3\nwest: 0\nrows: 1\ncols: 3\n1 2 3\n", "GRASS"),
    ],
)
def test_refusals(name, text, message, tmp_path):
    assert message in refusal(saved(tmp_path / name, text))


@pytest.mark.parametrize("encoding", ["ascii", "binary_big_endian"])
def test_lists_of_any_length_among_the_properties_of_vertices(encoding, tmp_path):
    properties = f"property list ushort int seen\n{XYZ}property list uchar float w\n"
    header = f"ply\nformat {encoding} 1.0\nelement vertex 2\n{properties}end_header\n".encode()
    text = b"2 7 8 1.5 2.5 3.5 0\n0 4.5 5.5 6.5 1 9\n"
    data = text if encoding == "ascii" else struct.pack(">H2i3fBH3fBf", 2, 7, 8, *A, 0, 0, *B, 1, 9)
    assert contents(saved(tmp_path / "a.ply", header + data), attributes=[]) == ([A, B], {})
    refusal(saved(tmp_path / "a.ply", header + data[:-3]), attributes=[])


@pytest.mark.parametrize("style", ["%.3f", "%.6f", "%g", "%.9g", "%.18e", "%s"])
def test_printed_float32_stays_float32(style, tmp_path):
    points = np.random.default_rng(0).normal([0, 4e3, 5e6], 9, (50, 3)).astype(np.float32)
    rows = "".join(" ".join([style] * 3) % tuple(point) + "\n" for point in points)
    text = f"ply\nformat ascii 1.0\nelement vertex 50\n{XYZ}end_header\n{rows}"
    assert raggedpc.read(saved(tmp_path / "a.ply", text)).points.dtype == np.float32


def test_degrees_keep_their_digits_in_an_old_pcd(tmp_path):
    text = "COLUMNS x y z\nPOINTS 2\nDATA ascii\n120.1234567 1 0.1\n120.1234667 1 0.1\n"
    assert contents(saved(tmp_path / "a.pcd", text))[0][1] == [120.1234667, 1, 0.1]


@pytest.mark.parametrize("name", TEXTS)
def test_text_at_a_url(name):
    files = pytest.importorskip("fsspec").filesystem("memory")
    files.pipe(f"/text/{name}", TEXTS[name].encode())
    assert contents(f"memory://text/{name}")[0] == POINTS
    files.rm(f"/text/{name}")
