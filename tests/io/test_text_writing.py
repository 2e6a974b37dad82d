"""Text, PLY and PCD that we write are right for other programs, and read back exactly."""

import contextlib
import csv
import warnings

import numpy as np
import pytest

import raggedpc
from tests.io.support import assert_same, cloud, needs_io_extra, round_trip
from tests.io.test_text_cases import CASES

pytestmark = [needs_io_extra, pytest.mark.filterwarnings("error")]
SHADES = np.array([[255, 128, 0], [3, 20, 200]])
DEPTHS = {
    "8": SHADES.astype(np.uint8),
    "16": (SHADES * 257 + [0, 9, 9]).astype(np.uint16),
    "8 in 16": SHADES.astype(np.uint16),
    "int32": SHADES.astype(np.int32),
    "fractions": (SHADES / 255).astype(np.float32),
    "floats to 255": SHADES.astype(np.float64),
    "rgba": np.column_stack([SHADES, [7, 9]]).astype(np.uint8),
}
WORDS = ["Class", "class", "Intensity", "scalar_intensity", "r", "g", "b", "red", "green", "blue"]
WORDS += ["nx", "ny", "nz", "X", "a[0]", "d(m)", "7", "nan", "=1+1", "@a", "-a", "#", "Größe", "'a"]
PHRASES = ["two  words", 'a,"b";c|d', " edge ", "'a ", "n # 1", "%"]


def seen_by_open3d(path):
    return pytest.importorskip("open3d").io.read_point_cloud(str(path))


@pytest.mark.parametrize("depth", DEPTHS)
@pytest.mark.parametrize("kind", ["ply", "pcd", "ascii.pcd", "binary_compressed.pcd", "pts"])
def test_colors_of_any_depth(kind, depth, tmp_path):
    metadata = {"pcd_data": kind[:-4]} if "." in kind else None
    pc, path = cloud(2, dtype="f4", colors=DEPTHS[depth], metadata=metadata), tmp_path / f"a.{kind}"
    changes = kind == "pts" and not np.array_equal(DEPTHS[depth], SHADES)
    with pytest.warns(UserWarning, match="converted") if changes else contextlib.nullcontext():
        found = round_trip(path, pc)
    assert_same(found, pc.with_attributes(colors=SHADES) if changes else pc, dtypes=kind != "pts")
    np.testing.assert_allclose(seen_by_open3d(path).colors, SHADES / 255, atol=1e-12)


@pytest.mark.parametrize("suffix", ["ply", "pcd", "pts"])
def test_orange_from_las(suffix, tmp_path):
    path = tmp_path / f"a.{suffix}"
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        raggedpc.write(path, raggedpc.read(CASES / "orange16.las", attributes=["colors"]))
    np.testing.assert_allclose(seen_by_open3d(path).colors[0], [1, 0.5, 0], atol=0.003)


def test_colors_out_of_range_are_announced(tmp_path):
    pc = cloud(1, colors=np.array([[-0.5, np.nan, 1]]))
    with pytest.warns(UserWarning, match="clipped"):
        assert_same(round_trip(tmp_path / "a.ply", pc), pc)


def test_a_binary_pcd_moved_in_float64(tmp_path):
    pc = raggedpc.read(CASES / "binary32.pcd")
    pc = pc.with_points(pc.points.astype(np.float64) + 5e5)
    assert_same(round_trip(tmp_path / "a.pcd", pc), pc)
    np.testing.assert_array_equal(seen_by_open3d(tmp_path / "a.pcd").points, pc.points)


def test_binary_float64_on_request(tmp_path):
    pc = cloud(metadata={"pcd_data": "binary"})
    with pytest.warns(UserWarning, match="Open3D reads binary float64 as zeros"):
        assert round_trip(tmp_path / "a.pcd", pc).metadata[0]["pcd_data"] == "binary"


@pytest.mark.parametrize(("suffix", "gap"), [("csv", ","), ("tsv", "\t"), ("txt", " ")])
def test_strings_stay_text_in_a_spreadsheet(suffix, gap, tmp_path):
    words = np.array(["=1+1", "+a", "-a", "@a", "007", "1e5", "'=1+1", "a\t \xa0b", "12", "", "#1"])
    pc = cloud(len(words), **{"=1+1": words})
    assert_same(round_trip(tmp_path / f"a.{suffix}", pc), pc)
    with open(tmp_path / f"a.{suffix}", newline="") as file:
        cells = [row[3] for row in csv.reader(file, delimiter=gap, strict=True)]
    assert [cell[0] for cell in cells[:8]] == ["'"] * 8
    assert cells[8:] == words[7:].tolist()


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xyz", "ply", "pcd"])
@pytest.mark.parametrize("shape", [(2,), (2, 2)])
def test_any_name_reads_back(suffix, shape, tmp_path):
    names = WORDS if suffix in ("ply", "pcd") else WORDS + PHRASES
    arrays = {name: np.full(shape, at + 0.5) for at, name in enumerate(names)}
    for attributes in [arrays, *({name: values} for name, values in arrays.items())]:
        pc = cloud(2, dtype="f4", **attributes)
        assert_same(round_trip(tmp_path / f"a.{suffix}", pc), pc, dtypes=False)


def test_other_programs_see_plain_names(tmp_path):
    raggedpc.write(tmp_path / "a.csv", cloud(1, **{"Point ID": [1], "Intensity": [2]}))
    header = next(csv.reader((tmp_path / "a.csv").read_text().splitlines()))
    assert header == ["x", "y", "z", "Point ID", "Intensity"]


def test_the_viewpoint_moves_with_the_points(tmp_path):
    shift = np.eye(4)
    shift[0, 3] = 100
    moved = raggedpc.read(CASES / "viewpoint.pcd").transform(shift)
    assert round_trip(tmp_path / "a.pcd", moved).metadata[0]["viewpoint"] == [100, 0, 2, 1, 0, 0, 0]


def test_viewpoints_turn_with_their_own_clouds():
    rotation = pytest.importorskip("scipy.spatial.transform").Rotation
    attitude, turn = rotation.from_rotvec([[0.3, -1, 2], [2, 0.5, 1]])
    pose = [1, 2, 3, *np.roll(attitude.as_quat(), 1)]
    matrices = np.stack([np.eye(4), np.diag([1.0, -1, 1, 1]), np.eye(4)])
    matrices[0, :3, :3] = 2 * turn.as_matrix()
    metadata = [{"viewpoint": pose}, {"viewpoint": [1, 2, 3, 1, 0, 0, 0]}, {"viewpoint": "roof"}]
    pc = raggedpc.RaggedPointCloud(np.eye(3), [0, 1, 2, 3], metadata=metadata)
    turned, mirrored, other = (entry["viewpoint"] for entry in pc.transform(matrices).metadata)
    np.testing.assert_allclose(turned[:3], 2 * turn.apply([1, 2, 3]))
    found = rotation.from_quat(np.roll(turned[3:], -1)).as_matrix()
    np.testing.assert_allclose(found, (turn * attitude).as_matrix(), atol=1e-12)
    assert (mirrored, other) == ([1, -2, 3, 1, 0, 0, 0], "roof")
    assert pc.metadata[0]["viewpoint"] == pose
