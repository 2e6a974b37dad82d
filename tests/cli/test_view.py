"""`raggedpc view`, and its page in a real browser."""

import base64
import re
import sys
import zlib

import numpy as np
import pytest

import raggedpc
from raggedpc import RaggedPointCloud
from tests import browser, scans

pytest.importorskip("k3d")
pytest.importorskip("matplotlib")
pytest.importorskip("pyarrow")
msgpack = pytest.importorskip("msgpack")
CliRunner = pytest.importorskip("click.testing").CliRunner

from raggedpc._cli import main, view  # noqa: E402
from raggedpc._viz import colors, page  # noqa: E402

HOSTILE = "<script>alert(1)</script>"
HOSTILE_FILE = "<img src=x onerror=alert(2)><script>alert(1)"  # a file's name cannot hold a slash


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def chromium():
    with browser.chromium() as running:
        yield running


def invoke(*arguments):
    return CliRunner().invoke(main, ["view", *map(str, arguments)], catch_exceptions=False)


def lattice(side=6, **attributes):
    points = np.indices((side, side, 1)).reshape(3, -1).T
    return RaggedPointCloud(
        points, attributes={name: np.array([row] * side**2) for name, row in attributes.items()}
    )


def layers(path):
    """The objects that a page holds, by name."""
    packed = re.search("var data = '(.*?)'", path.read_text())[1]
    objects = msgpack.unpackb(zlib.decompress(base64.b64decode(packed)))["objects"]
    return {drawn["name"]: drawn for drawn in objects}


def array(field):
    return np.frombuffer(field["data"], field["dtype"]).reshape(field["shape"])


def is_colored(picture, color):
    return (np.abs(picture - colors.uniform(color, 1).astype(int)) < 12).all(axis=-1)


def test_the_page_draws_every_point_offline_and_names_stay_text(chromium, tmp_path):
    label = pytest.importorskip("scipy.ndimage").label
    far_away = lattice(**{HOSTILE: HOSTILE + "!"})
    far_away = far_away.with_points(far_away.points / 10 + [636_000, 5_000_000, 400])
    raggedpc.write(f"{HOSTILE_FILE}.parquet", far_away)
    result = invoke(f"{HOSTILE_FILE}.parquet", "--color", HOSTILE, "--point-size", 8)
    assert result.exit_code == 0
    with browser.visit(chromium, tmp_path / f"{HOSTILE_FILE}.html") as seen:
        assert label(is_colored(seen.canvas(), "#1f77b4"))[1] == 36
        caption = seen.page.inner_text(".mathjax_ignore")
        assert f"{HOSTILE_FILE}.parquet: 36 points" in caption
        assert caption.count(HOSTILE) == 2  # the attribute and its value
        assert seen.page.title() == f"{HOSTILE_FILE}.parquet"
        assert HOSTILE_FILE in "".join(seen.page.locator(".lil-gui").all_text_contents())
        assert seen.page.locator("img[src=x]").count() == 0
        assert (seen.requests, seen.errors, seen.dialogs) == ([], [], [])


def test_overlays_are_drawn_and_the_test_would_see_an_error(chromium, tmp_path):
    pc = lattice()
    with raggedpc.use_backend("numpy"):
        near = {"neighbors": pc.radius_search(1.0), "query": 0}
    plot = pc.show(boxes=[[3, 3, 0, 2, 1, 1, 0.3]], sample=pc.select([20, 35]), **near)
    (path := tmp_path / "page.html").write_bytes(page.as_page(plot, "overlays"))
    with browser.visit(chromium, path) as seen:
        picture = seen.canvas()
        for color in (colors.GREY, colors.SAMPLE_COLOR, colors.NEIGHBOR_COLOR, colors.QUERY_COLOR):
            assert is_colored(picture, color).sum() > 30
        red, green, blue = np.moveaxis(picture.astype(int), -1, 0)
        assert ((red > green + 60) & (blue > green + 20)).sum() > 300  # the box's thin lines
        assert (seen.requests, seen.errors) == ([], [])
        with seen.page.expect_console_message():
            seen.page.evaluate("fetch('missing.txt').catch(() => null)")
        assert "Content Security Policy" in seen.errors[0]


def test_a_page_of_nothing(chromium, tmp_path):
    raggedpc.write("none.parquet", RaggedPointCloud.from_list([]))
    raggedpc.write("empty.parquet", RaggedPointCloud.from_list([[], []]))
    assert "2 clouds, 0 points" in invoke("empty.parquet").output
    assert "0 clouds" in invoke("none.parquet").output
    with browser.visit(chromium, tmp_path / "none.html") as seen:
        assert "no clouds" in seen.page.inner_text(".mathjax_ignore")
        assert (seen.requests, seen.errors) == ([], [])


def test_nothing_is_overwritten_unless_asked(tmp_path):
    raggedpc.write("a.ply", lattice())
    (path := tmp_path / "a.html").write_text("mine")
    refused = invoke("a.ply")
    assert (refused.exit_code, path.read_text()) == (1, "mine")
    assert "--overwrite" in refused.output
    assert "must end in .html" in invoke("a.ply", "-o", "a.ply", "--overwrite").output
    failed = invoke("a.ply", "--overwrite", "--color", "missing")
    assert (failed.exit_code, path.read_text()) == (1, "mine")
    assert "a.ply: --color asks for ['missing']" in failed.output
    assert invoke("a.ply", "--overwrite").exit_code == 0
    assert "a.ply" in layers(path)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["a.html", "a.ply", "scans"]


def test_files_need_not_agree(tmp_path):
    raggedpc.write("a.ply", lattice(colors=np.array([255, 0, 0], np.uint8), extra=1.0))
    raggedpc.write("b.parquet", lattice(colors=np.array([0, 65535, 0], np.uint16)))
    (tmp_path / "c.txt").write_text("0 0 0 7\nnan 0 0 7\n")
    invoke("a.ply", "b.parquet", "-o", "two.html")
    drawn = layers(tmp_path / "two.html")
    assert [array(drawn[name]["colors"])[0] for name in ("a.ply", "b.parquet")] == [
        0xFF0000,
        0xFF00,
    ]
    assert "--columns" in invoke("c.txt").output
    result = invoke("c.txt", "--columns", "x,y,z,label", "--color", "label")
    assert "Warning: dropped 1 row" in result.stderr
    assert "1 cloud, 1 point." in result.stdout


def test_large_files_are_thinned_evenly_as_they_stream(tmp_path, monkeypatch):
    monkeypatch.setattr(view, "_CHUNK_POINTS", 700)
    np.save("line.npy", np.arange(5000.0)[:, None] * [1, 0, 0])
    raggedpc.write("batch.parquet", RaggedPointCloud.from_list([[[0, 0, 0]] * 10] * 5))
    limits = ["--max-points", 1020, "--max-clouds", 3, "--layout", "together"]
    output = invoke("line.npy", "batch.parquet", *limits).output
    assert "3 clouds, 5,020 points, thinned to 1,020" in output
    assert "Showing 3 of 6 clouds" in output
    drawn = layers(tmp_path / "line.html")
    assert list(drawn) == ["line.npy", "batch.parquet [0]", "batch.parquet [1]", "caption"]
    assert "1,015 of 5,000 points" in drawn["caption"]["text"]
    kept = np.unique(array(drawn["line.npy"]["positions"]).reshape(-1, 3)[:, 0])
    assert len(kept) == 1015
    assert np.histogram(kept, 5, (0, 5000))[0].min() > 150


def test_a_file_of_several_clouds_takes_columns_and_numbers_them(tmp_path):
    np.save("shapes.npy", np.random.default_rng(0).random((2, 5, 4)))
    result = invoke("shapes.npy", "--columns", "x,y,z,heat", "--color", "heat")
    assert "2 clouds, 10 points" in result.output
    assert list(layers(tmp_path / "shapes.html"))[:2] == ["shapes.npy [0]", "shapes.npy [1]"]


def test_real_scans_of_three_kinds(tmp_path):
    files = ["lidar/kitti_000000.bin", "aerial/autzen_trim.laz", "indoor/pcl_room_scan1.pcd"]
    result = invoke(*map(scans.path, files), "--max-points", 3000)
    assert "3 clouds, 337,970 points" in result.output
    assert "side by side" in layers(tmp_path / "kitti_000000.html")["caption"]["text"]


def test_a_missing_extra_names_its_pip_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "k3d", None)
    assert re.search(r"pip install .*\[viz\]", invoke("a.ply").output)
