"""What each format holds comes back; what it does not is refused before anything is written."""

import itertools
import subprocess
import sys

import numpy as np
import pytest

import raggedpc
from tests.io.support import (
    assert_same,
    cloud,
    needs_io_extra,
    refusal,
    rich_cloud,
    round_trip,
    saved,
    sweep,
)

pytestmark = [needs_io_extra, pytest.mark.filterwarnings("error")]
COMPRESSED = {"pcd_data": "binary_compressed"}


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".npy", ".parquet", ".PLY"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [0, 1, 20000])
def test_binary_formats_keep_values_and_dtypes(suffix, dtype, size, tmp_path):
    pc = rich_cloud(size, dtype=dtype)
    assert_same(round_trip(tmp_path / f"a{suffix}", pc), pc)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".txt", ".xyz", ".asc"])
def test_text_keeps_every_digit_and_words(suffix, tmp_path):
    points = np.random.default_rng(0).normal(5e6, 1, (50, 3))
    stamps = 1_700_000_000_000_000_001 + np.arange(50)
    words = np.array(["low veg", 'a "b", c; # d'] * 25)
    pc = rich_cloud().with_points(points).with_attributes(stamp=stamps, kind=words)
    assert_same(round_trip(tmp_path / f"a{suffix}", pc), pc, dtypes=False)


@pytest.mark.parametrize("suffix", [".csv", ".xyz", ".pts", ".las", ".laz", ".npy"])
@pytest.mark.parametrize("size", [0, 1, 7])
def test_bare_clouds(suffix, size, tmp_path):
    found = round_trip(tmp_path / f"a{suffix}", cloud(size), attributes=[])
    np.testing.assert_allclose(found.points, cloud(size).points, rtol=0, atol=1e-9, strict=True)


@pytest.mark.parametrize("size", [0, 1, 500])
def test_compressed_pcd(size, tmp_path):
    metadata = {**COMPRESSED, "viewpoint": [1.0, 2, 3, 0, 1, 0, 0]}
    pc = rich_cloud(size, dtype=np.float32, metadata=metadata)
    pc = pc.with_attributes(alpha=np.arange(size).astype(np.uint8))
    found = round_trip(tmp_path / "a.pcd", pc)
    assert_same(found, pc)
    assert found.metadata[0]["viewpoint"] == [1, 2, 3, 0, 1, 0, 0]
    assert (b"DATA binary_compressed" in (tmp_path / "a.pcd").read_bytes()) == (size > 0)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [*itertools.product(["a.ply", "a.pcd", "a.xyz", "a.pts"], "fd"), ("compressed.pcd", "f")],
)
def test_open3d_opens_what_is_written(name, dtype, tmp_path):
    open3d = pytest.importorskip("open3d")
    pc = rich_cloud(dtype=dtype, metadata=COMPRESSED if "compressed" in name else None)
    if name == "a.pts":
        pc = pc.with_attributes(normals=None, label=None, features=None)
    raggedpc.write(tmp_path / name, pc)
    theirs = open3d.io.read_point_cloud(str(tmp_path / name))
    np.testing.assert_array_equal(theirs.points, pc.points)
    if name != "a.xyz":
        np.testing.assert_allclose(theirs.colors, pc.attributes["colors"] / 255, atol=1e-12)
    if name.endswith((".ply", ".pcd")):
        np.testing.assert_array_equal(theirs.normals, pc.attributes["normals"])


def test_wide_types_are_stored_in_narrower_ones_that_keep_their_values(tmp_path):
    pc = cloud(2, a=np.array([-1, 2]), b=np.array([0, 2**40]), c=np.array([True, False]))
    assert_same(round_trip(tmp_path / "a.ply", pc), pc, dtypes=False)


@pytest.mark.parametrize(
    ("name", "attributes"),
    [
        ("a.ply", {"stamp": np.array([1, 2**60 + 1])}),
        ("a.ply", {"kind": np.array(["a", "b"])}),
        ("a.ply", {"two words": np.zeros(2)}),
        ("a.ply", {"x": np.zeros(2)}),
        ("a.pcd", {"tensor": np.zeros((2, 2, 2))}),
        ("a.pcd", {"rgb": np.zeros(2, np.float32)}),
        ("a.csv", {"wave": np.zeros(2, complex)}),
        ("a.csv", {"note": np.array(["a\nb", "c"])}),
        ("a.csv", {"code": np.array(["7", "1"])}),
        ("a.csv", {"note": np.array(["", ""])}),
        ("a.pts", {"label": np.zeros(2)}),
        ("a.bin", {"label": np.zeros(2)}),
        ("a.bin", {"intensity": np.array([0.1, 0.2])}),
        ("a.npy", {"z": np.zeros(2)}),
        ("a.las", {"n" * 33: np.zeros(2)}),
    ],
)
def test_an_attribute_that_a_format_cannot_hold_is_refused(name, attributes, tmp_path):
    with pytest.raises(ValueError, match=f"{name}.*cannot hold attribute '{min(attributes)}'"):
        raggedpc.write(tmp_path / name, cloud(2, **attributes))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "pc", "message"),
    [
        ("a.ply", raggedpc.RaggedPointCloud.from_list([[], []]), "one cloud, but the batch has 2"),
        ("a.laz", raggedpc.RaggedPointCloud.from_list([]), "one cloud, but the batch has 0"),
        ("a.bin", raggedpc.RaggedPointCloud([[0.1, 4320978.61, 0]]), "would round"),
        ("a.bin", cloud(0), "empty cloud"),
        ("a.obj", cloud(), "extension must be one of"),
        ("a", cloud(), "extension must be one of"),
    ],
)
def test_clouds_that_a_format_cannot_hold_are_refused(name, pc, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        raggedpc.write(tmp_path / name, pc)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".npy", ".csv", ".bin"])
def test_lost_metadata_is_announced_to_the_caller(suffix, tmp_path):
    with pytest.warns(UserWarning, match=r"cannot hold the metadata \['crs'\]") as caught:
        raggedpc.write(tmp_path / f"a{suffix}", cloud(metadata={"crs": "EPSG:2154", "source": "b"}))
    assert [warning.filename for warning in caught] == [__file__]


def test_sweeps(tmp_path):
    # A multiple of five points: by its size alone, the file could as well be nuScenes.
    kitti = sweep(100)
    assert_same(round_trip(tmp_path / "a.bin", kitti), kitti)
    nuscenes = kitti.with_attributes(ring=np.arange(100, dtype=np.float32) % 32)
    assert_same(round_trip(tmp_path / "a.pcd.bin", nuscenes), nuscenes)
    bright = kitti.with_attributes(intensity=kitti.attributes["intensity"] * 255)
    with pytest.warns(UserWarning, match="read it with columns="):
        raggedpc.write(tmp_path / "b.bin", bright)
    assert_same(raggedpc.read(tmp_path / "b.bin", columns=["x", "y", "z", "intensity"]), bright)


@pytest.mark.parametrize("width", [3, 6, 7])
def test_a_bin_of_unknown_width_asks_for_columns(width, tmp_path):
    rows = np.random.default_rng(0).normal(0, 9, (40, width)).astype("<f4")
    path = saved(tmp_path / "a.bin", rows.tobytes())
    assert "columns=" in refusal(path)
    pc = raggedpc.read(path, columns=["_"] * (width - 3) + ["z", "y", "x"])
    np.testing.assert_array_equal(pc.points, rows[:, ::-1][:, :3])
    assert not pc.attributes


@pytest.mark.parametrize("layout", ["<f4", ">f8", "<i2", "fortran"])
def test_plain_npy(layout, tmp_path):
    rows = np.arange(20).reshape(5, 4)
    np.save(
        tmp_path / "a.npy", np.asfortranarray(rows) if layout == "fortran" else rows.astype(layout)
    )
    assert "columns=" in refusal(tmp_path / "a.npy")
    assert "has 3 names" in refusal(tmp_path / "a.npy", columns=["x", "y", "z"])
    pc = raggedpc.read(tmp_path / "a.npy", columns=["id", "x", "y", "z"])
    assert pc.points.dtype == (np.float32 if layout == "<f4" else np.float64)
    assert pc.points.tolist() == rows[:, 1:].tolist()
    assert pc.attributes["id"].tolist() == rows[:, 0].tolist()
    assert pc.points.flags.writeable


def test_sweeps_and_npy_need_no_extra_and_other_formats_name_it(tmp_path):
    script = """
import sys
sys.modules.update(dict.fromkeys(["laspy", "lazrs", "lzf", "pyarrow", "webencodings"]))
import raggedpc
pc = raggedpc.RaggedPointCloud([[1, 2, 3]])
for name in ("a.bin", "a.npy"):
    raggedpc.write(sys.argv[1] + name, pc)
    print(raggedpc.read(sys.argv[1] + name).points.tolist())
raggedpc.write(sys.argv[1] + "a.las", pc)
"""
    run = subprocess.run(
        [sys.executable, "-c", script, f"{tmp_path}/"], capture_output=True, text=True
    )
    assert run.stdout == "[[1.0, 2.0, 3.0]]\n" * 2
    assert 'pip install "raggedpc[io]"' in run.stderr


@needs_io_extra
@pytest.mark.parametrize("name", ["a.parquet", "a.npy", "a.csv"])
def test_strings_of_any_length_come_back(name, tmp_path):
    kinds = np.array(["car", "café"], np.dtypes.StringDType(na_object=None))
    raggedpc.write(tmp_path / name, cloud(2, kind=kinds))
    assert raggedpc.read(tmp_path / name).attributes["kind"].tolist() == ["car", "café"]
    kinds[0] = None
    with pytest.raises(ValueError, match="'kind' has missing strings"):
        raggedpc.write(tmp_path / name, cloud(2, kind=kinds), overwrite=True)


@needs_io_extra
def test_text_refuses_vectors_of_words(tmp_path):
    with pytest.raises(ValueError, match="cannot hold attribute 'kinds'"):
        raggedpc.write(tmp_path / "a.csv", cloud(2, kinds=np.full((2, 2), "car")))
