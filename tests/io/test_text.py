"""Text as people save it reads like a clean file, or is refused with the cause."""

import re

import numpy as np
import pytest

import raggedpc
from tests.io.samples import CALIBRATION, COLORS, LABELS, POINTS, ROWS, TEXTS
from tests.io.support import needs_io_extra, refusal, saved

pytestmark = [needs_io_extra, pytest.mark.filterwarnings("error")]

SAVINGS = {
    "clean": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16-le": lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode("utf-16-le"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "latin-1": lambda text: text.encode("latin-1"),
    "blank-rows": lambda text: "\n" + text.replace("\n", "\n \n"),
    "no-last-line-end": lambda text: text.rstrip(),
    "padded": lambda text: text.replace(" ", " \t ").replace("\n", "  \n"),
    "no-break-spaces": lambda text: text.replace(" ", "\xa0"),
    "upper-case": lambda text: text.upper(),
    "comments": lambda text: re.sub(r"\n(?=(v )?4[ ,]|Dont|R0)", "\n# second row\n", text),
}


def assert_sample(pc):
    assert pc.points.tolist() == POINTS
    np.testing.assert_array_equal(pc.attributes["colors"], np.uint8(COLORS), strict=True)
    assert list(pc.attributes) == ["colors"]


@pytest.mark.parametrize(
    "cell",
    ["0.1", " +1e-320 ", "1e999", "-0.0", "NaN", "", "NA", '"7"', "nan(1)", "0x1", "1_0", "7,8"],
)
def test_a_cell_reads_alike_in_a_short_file_and_a_long_one(cell, tmp_path):
    def outcome(rows):
        path = saved(
            tmp_path / "a.csv", "x,y,z,a\n1,2,3,.5\n" + f"1,2,3,{cell}\n" + "4,5,6,.5\n" * rows
        )
        try:
            return raggedpc.read(path).attributes["a"][:3].tobytes()
        except (ValueError, UserWarning) as error:
            return str(error)

    assert outcome(3000) == outcome(3)


@pytest.mark.parametrize("saving", SAVINGS)
def test_every_text_format_however_it_is_saved(saving, tmp_path):
    for name, text in TEXTS.items():
        assert_sample(raggedpc.read(saved(tmp_path / name.upper(), SAVINGS[saving](text))))
    boxes, names = raggedpc.read_kitti_boxes(saved(tmp_path / "l.txt", SAVINGS[saving](LABELS)))
    assert [name.title() for name in names] == ["Car", "Cyclist"]
    assert boxes.tolist() == [
        [-16.5, 2.25, 58.5, 1.5, 1.75, 3.5, 1.57],
        [4.5, 1.3, 45.8, 1.8, 0.6, 2, -1.55],
    ]
    matrix = raggedpc.read_kitti_calibration(saved(tmp_path / "c", SAVINGS[saving](CALIBRATION)))
    assert matrix.tolist() == [[0, 0, -1, 0.25], [0, 1, 0, -0.5], [1, 0, 0, -2], [0, 0, 0, 1]]


def each_line(change):
    return lambda text, gap: "".join(change(line, gap) + "\n" for line in text.splitlines())


HABITS = {
    "none": lambda text, gap: text,
    "title": lambda text, gap: f"Survey of x y z points, 12 03 2024\n\n{text}",
    "export-details": lambda text, gap: f"sep={gap}\nOrigin{gap}0{gap}0{gap}0\n{text}",
    "commented-header": lambda text, gap: f"//{text}",
    "units-row": lambda text, gap: text.replace("\n", f"\n{gap.join('mmm---')}\n", 1),
    "units": lambda text, gap: text.replace("x", "X (m)").replace("z", "Z [m]"),
    "survey-names": lambda text, gap: text.replace("x", "Easting").replace("y", "Northing"),
    "colors-with-point": lambda text, gap: text.replace(
        "255", "255" + re.search(r"1(.)5", text)[1] + "0"
    ),
    "bare-separators": lambda text, gap: text + gap * 5 + "\n",
    "reversed": each_line(lambda line, gap: gap.join(line.split(gap)[::-1])),
    "quoted": each_line(lambda line, gap: gap.join(f'"{cell}"' for cell in line.split(gap))),
    "trailing-separator": each_line(lambda line, gap: line + gap),
    "trailing-comments": lambda text, gap: text.replace("200\n", "200 # checked\n"),
}


@pytest.mark.parametrize("habit", HABITS)
def test_tables_in_every_dialect(habit, tmp_path):
    for gap in (",", ", ", ";", "; ", "\t", " ", "   ", "|"):
        for mark in "." if "," in gap else ".,":
            text = TEXTS["a.txt"].replace(".", mark).replace(" ", gap)
            assert_sample(raggedpc.read(saved(tmp_path / "a.csv", HABITS[habit](text, gap))))


@pytest.mark.parametrize(
    ("text", "points"),
    [
        ("My scan\n1 2 3\n", [[1, 2, 3]]),
        ("# holds x y z only\n1 2 3\n", [[1, 2, 3]]),
        ("# z y x\n1 2 3\n", [[3, 2, 1]]),
        ("1\t\t2\t3\n4\t5\t\t6\n", [[1, 2, 3], [4, 5, 6]]),
        ("1,234;5,678;9,012\n", [[1.234, 5.678, 9.012]]),
        ('"1,5","2,25","3"\n', [[1.5, 2.25, 3]]),
        ("1e3,+.5,-2.E-1\n", [[1000, 0.5, -0.2]]),
        ("1;2;3\n" * 99 + "1,5;2;3\n1;2;3", [[1, 2, 3]] * 99 + [[1.5, 2, 3], [1, 2, 3]]),
        ("x,y,z\n", []),
    ],
)
def test_small_tables(text, points, tmp_path):
    assert raggedpc.read(saved(tmp_path / "a.txt", text)).points.tolist() == points


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", ROWS, "6 columns and does not name them.*columns="),
        ("a.csv", 'x,y,z,note\n1,2,3,"two\nlines"\n', "line 3 .*quoted cell cannot span lines"),
        ("a.csv", "x,y,z\n1,2,3\n1,\u22122,3\n", "line 3, column 2.*-1234.5: in ASCII"),
        ("a.csv", "a,b,c\n1,2,3\n", "line 1 is 'a,b,c'.*columns="),
        ("a.csv", "x,y\n1,2\n", "no line names x, y and z"),
        ("a.csv", "x,y,z,z\n1,2,3,4\n", "two columns are named 'z'"),
        ("a.csv", "x,y,z\n1,2,\n3,4,\n", "column for z has no values"),
        ("a.csv", "x,y,z\n1,2,3\n\n4,5\n", "line 4 has 2 values where 3"),
        ("a.csv", "x,y,z\n1,5,2,5,3,5\n", "line 2 has 6 values where 3"),
        ("a.csv", "x,y,z\n1,2,3\n#DIV/0!,5,6\n", "line 3, column 1: '#DIV/0!'"),
        ("a.csv", "about 1,2,3\n4,5,6\n", "line 1, column 1: 'about 1'"),
        ("a.csv", 'x,y,z\n"1,234",5,6\n', "'1,234' may mark decimals or thousands"),
        ("a.txt", "950 1 2\n1,020 1 2\n", "'1,020' may mark decimals or thousands"),
        ("a.csv", "x;y;z\n1,5;2,5;1.234\n", "line 2, column 3: '1.234'"),
        ("a.csv", "x;y;z\n1,5;2,5;1.234,5\n", "no thousands separator"),
        ("a.pts", "4\n" + ROWS, "claims 4 points, but has 3"),
        ("a.ply", TEXTS["a.ply"].replace(" 200", " 300"), "column 6 .* not uint8"),
        ("a.pcd", TEXTS["a.pcd"] + "1 2 3 4\n", "claims 3 rows, but more follow at line 14"),
        ("a.pcd", TEXTS["a.pcd"].replace("HEIGHT 1", "HEIGHT 2"), "WIDTH times HEIGHT"),
        ("a.off", "OFF\n2 0 0\n1 2 3\n4 5 six\n", "line 4, column 3: 'six'"),
        ("a.obj", "v 1 2 3\nv 1 2\n", "line 2 has 2 values"),
        ("a.obj", "# nothing\n", "no vertex"),
    ],
)
def test_ambiguous_and_wrong_text_names_the_cause(name, text, message, tmp_path):
    assert re.search(message, refusal(saved(tmp_path / name, text)))


def test_columns_name_a_file_without_a_header_and_leave_one_with_it_alone(tmp_path):
    names = ["x", "y", "z", "R", "G", "B"]
    assert_sample(raggedpc.read(saved(tmp_path / "a.xyz", ROWS), columns=names))
    assert_sample(raggedpc.read(saved(tmp_path / "a.xyz", "a b c d e f\n" + ROWS), columns=names))
    assert_sample(raggedpc.read(saved(tmp_path / "a.txt", TEXTS["a.txt"]), columns=names[::-1]))


def test_attribute_types_follow_the_text(tmp_path):
    text = "Point ID,X,Y,Z,Label,Gain,Mixed\nP1,1,2,3,7,,1\nP2,4,5,6,-8,2.0,1.5\n"
    attributes = raggedpc.read(saved(tmp_path / "a.csv", text)).attributes
    expected = {"point_id": ["P1", "P2"], "label": [7, -8], "gain": [np.nan, 2], "mixed": [1, 1.5]}
    assert set(attributes) == set(expected)
    for name, values in expected.items():
        np.testing.assert_array_equal(attributes[name], np.array(values), strict=True)


def test_a_long_file_with_one_untidy_line_keeps_its_rows_and_line_numbers(tmp_path):
    lines = [f"{row} 0.5 1" for row in range(40000)]
    lines.insert(20000, "# halfway")
    pc = raggedpc.read(saved(tmp_path / "a.xyz", "\n".join(lines)))
    np.testing.assert_array_equal(pc.points[:, 0], np.arange(40000))
    lines[39998] = "1 2 three"
    assert "line 39999, column 3" in refusal(saved(tmp_path / "a.xyz", "\n".join(lines)))


def test_the_last_row_of_a_long_file_has_a_say_in_the_types(tmp_path):
    text = "x;y;z;gain;key\n" + "1;2;3;4;5\n" * 40000 + f"0,5;2;3;4,5;{2**64 - 1}"
    pc = raggedpc.read(saved(tmp_path / "a.csv", text))
    assert pc.points[-2:, 0].tolist() == [1, 0.5]
    assert pc.attributes["gain"][-2:].tolist() == [4, 4.5]
    assert pc.attributes["key"][-2:].tolist() == [5, 2**64 - 1]


def test_a_mostly_empty_column_is_told_by_the_values_that_it_has(tmp_path):
    text = "x,y,z,remark,depth\n" + f"1,2,3.{'0' * 200},,\n" * 2000 + "1,2,3,kerb,7\n1,2,3,,\n"
    pc = raggedpc.read(saved(tmp_path / "a.csv", text))
    assert pc.attributes["remark"][-3:].tolist() == ["", "kerb", ""]
    np.testing.assert_array_equal(pc.attributes["depth"][-3:], [np.nan, 7, np.nan])


def test_a_pts_file_may_hold_several_scans(tmp_path):
    pc = raggedpc.read(saved(tmp_path / "a.pts", TEXTS["a.pts"] * 2))
    assert pc.points.tolist() == POINTS * 2


def test_obj_normals_are_kept_only_where_they_belong_to_vertices(tmp_path):
    text = "v 1 2 3\nv 4 5 6\nvn 0 0 1\nvn 0 1 0\n"
    paired = raggedpc.read(saved(tmp_path / "a.obj", text + "f 1//1 2//2 1//1\n"))
    assert paired.attributes["normals"].tolist() == [[0, 0, 1], [0, 1, 0]]
    assert not raggedpc.read(saved(tmp_path / "a.obj", text + "f 1//2 2//1 1//2\n")).attributes


def test_off_keywords(tmp_path):
    pc = raggedpc.read(saved(tmp_path / "a.off", "STCNOFF1 0 0\n1 2 3 0 0 1 .5 .5 1 1 .25 .75\n"))
    found = {name: values[0].tolist() for name, values in pc.attributes.items()}
    assert found == {"colors": [0.5, 0.5, 1], "normals": [0, 0, 1], "alpha": 1, "uv": [0.25, 0.75]}


@pytest.mark.parametrize(
    ("reader", "text", "message"),
    [
        ("read_kitti_boxes", LABELS + "Car 1 2\n", "line 4 must be a class name"),
        ("read_kitti_boxes", LABELS.replace("1.75", "1,75"), "line 1: '1,75'"),
        ("read_kitti_boxes", LABELS.replace("1.75", "nan"), "line 1: 'nan'"),
        ("read_kitti_calibration", LABELS, "one R0_rect line, got 0"),
        ("read_kitti_calibration", CALIBRATION[:-4], "line 3: Tr_velo_to_cam has 12 numbers"),
    ],
)
def test_wrong_kitti_text(reader, text, message, tmp_path):
    with pytest.raises(ValueError, match=f"a.txt: .*{message}"):
        getattr(raggedpc, reader)(saved(tmp_path / "a.txt", text))


def test_a_frame_without_objects_has_no_boxes(tmp_path):
    boxes, names = raggedpc.read_kitti_boxes(saved(tmp_path / "a.txt", ""))
    assert (boxes.shape, names) == ((0, 7), [])


def test_lists_of_kitti_files_give_a_row_each(tmp_path):
    full, empty = saved(tmp_path / "b.txt", LABELS), saved(tmp_path / "a.txt", "")
    one, names = raggedpc.read_kitti_boxes(full)
    boxes, all_names = raggedpc.read_kitti_boxes([full, empty, full])
    assert (boxes.counts.tolist(), all_names) == ([2, 0, 2], names * 2)
    assert boxes.values.tolist() == one.tolist() * 2
    assert raggedpc.read_kitti_boxes([])[0].values.shape == (0, 7)
    moved = CALIBRATION.replace("0.25", "4")
    paths = [saved(tmp_path / "d.txt", CALIBRATION), saved(tmp_path / "c.txt", moved)]
    matrices = [raggedpc.read_kitti_calibration(path).tolist() for path in paths]
    assert raggedpc.read_kitti_calibration(paths).tolist() == matrices
    assert raggedpc.read_kitti_calibration([]).shape == (0, 4, 4)


def test_the_first_bad_line_is_named_though_its_piece_has_the_right_number_of_commas(tmp_path):
    lines = ["1.5,2.5,3.5"] * 100_000
    lines[10], lines[20], lines[60_000] = "1,2,3,4", "1,2", "1,2"
    (tmp_path / "a.csv").write_text("\n".join(["x,y,z", *lines]))
    with pytest.raises(ValueError, match="line 12 has 4 values"):
        raggedpc.read(tmp_path / "a.csv")
