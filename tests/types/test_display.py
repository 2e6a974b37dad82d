"""`repr` and `_repr_html_` of every public type."""

import subprocess
import sys
import tracemalloc
from xml.etree import ElementTree

import numpy as np
import pytest

import raggedpc
from raggedpc import RaggedArray, RaggedPointCloud
from raggedpc._types import summaries
from raggedpc.datasets import simulated_lidar

HOSTILE = "<script>alert(1)</script>"


@pytest.fixture(autouse=True)
def _twins():
    with raggedpc.use_backend("numpy"):
        yield


def cells(shown):
    """The table rows of the HTML, which must be well formed and hold no other elements."""
    root = ElementTree.fromstring(shown._repr_html_())
    assert {element.tag for element in root.iter()} <= {"div", "p", "b", "table", "tr", "th", "td"}
    return [[cell.text or "" for cell in row] for row in root.iter("tr")]


def results_of(pc):
    boxes = [[[0, 0, 0, 3, 3, 3, 0], [50, 0, 0, 1, 1, 1, 0]]] * len(pc)
    return [
        pc,
        RaggedArray(pc.points, pc.row_splits),
        pc.radius_search(1.0, return_distances=True),
        pc.points_in_boxes(boxes),
        pc.roi_pool(boxes, 4),
        pc.voxelize(2.0),
        pc.build_index(1.5),
        pc.local_geometry(k=2),
    ]


def test_every_type_says_what_it_holds():
    points = [[0, 0, 0], [1, 0, 0], [5, -2, 0.5]]
    pc = RaggedPointCloud(points, [0, 2, 2, 3], attributes={"colors": np.zeros((3, 3), np.uint8)})
    assert "\n".join(map(repr, results_of(pc))) == (
        "<RaggedPointCloud: 3 clouds, 3 points, float64, cpu\n"
        "  sizes       2; 0; 1\n"
        "  bounds      x 0 to 5, y -2 to 0, z 0 to 0.5\n"
        "  attributes  colors: uint8 (3,)>\n"
        "<RaggedArray: 3 rows, 3 values, float64 (3,), cpu\n"
        "  sizes  2; 0; 1\n"
        "  rows   [[[0, 0, 0], [1, 0, 0]], [], [[5, -2, 0.5]]]>\n"
        "<Neighbors: 3 clouds, 3 queries, 5 pairs, int64, cpu\n"
        "  sizes      2; 2; 1\n"
        "  distances  float64\n"
        "  indices    [[0, 1], [0, 1], [2]]>\n"
        "<BoxPoints: 3 clouds, 6 boxes, 2 points, int64, cpu\n"
        "  sizes    2; 0; 0; 0; 0; 0\n"
        "  indices  [[0, 1], [], [], [], [], []]>\n"
        "<RoiPool: 3 clouds, 6 boxes of 4 slots, float64, cpu\n"
        "  counts      0 to 2, mean 0.3, 5 empty\n"
        "  attributes  colors: uint8 (3,)>\n"
        "<Voxels: 3 clouds, 2 voxels, 3 points, int64, cpu\n"
        "  sizes    2; 1\n"
        "  coords   i 0 to 2, j -1 to 0, k 0 to 0\n"
        "  indices  [[0, 1], [2]]>\n"
        "<RadiusIndex: 3 clouds, 3 points, float64, cpu\n"
        "  radius  up to 1.5>\n"
        "<LocalGeometry: 3 points, float64, cpu\n"
        "  counts    1 to 2, mean 1.7\n"
        "  vectors   eigenvalues, normals\n"
        "  features  linearity, planarity, sphericity, verticality>"
    )
    assert cells(pc)[1] == ["bounds", "x 0 to 5, y -2 to 0, z 0 to 0.5"]
    assert cells(pc.radius_search(1.0))[-1] == ["2", "1", "[2]"]
    scene = simulated_lidar(1, num_beams=2)
    assert cells(scene)[-1] == ["boxes", str(len(scene.boxes[0]))]


@pytest.mark.parametrize("clouds", [[], [[]], [[]] * 9], ids=["no clouds", "one", "nine"])
def test_nothing_displays_too(clouds):
    for result in results_of(RaggedPointCloud.from_list(clouds)):
        assert repr(result).startswith(f"<{type(result).__name__}: ")
        assert "nan" not in repr(result) + str(cells(result))


def test_names_stay_text():
    pc = RaggedPointCloud(
        [[0, 0, 0]],
        attributes={HOSTILE: [1], "\x1b[2J\n": ["a"]},
        metadata=[{"source": "scans/<img src=x onerror=alert(1)>&\udcff.ply"}],
    )
    assert ["attributes", f"{HOSTILE}: int64, \\x1b[2J\\n: <U1"] in cells(pc)
    assert cells(pc)[-1] == ["0", "1", "<img src=x onerror=alert(1)>&\\udcff.ply"]
    assert "\x1b" not in repr(pc)
    assert cells(RaggedArray([HOSTILE], [0, 1]))[-1] == ["0", "1", f"[{HOSTILE!r}]"]


def test_a_source_that_is_no_path_keeps_its_slashes():
    pc = RaggedPointCloud([[0, 0, 0]], metadata=[{"source": HOSTILE}])
    assert cells(pc)[-1] == ["0", "1", HOSTILE]


@pytest.mark.parametrize("size", [1, 1023, 1024, 1025, 5000])
def test_extremes_see_every_point(size):
    points = np.random.default_rng(size).normal(size=(size, 3))
    assert summaries.extremes(points) == (points.min(axis=0).tolist(), points.max(axis=0).tolist())


def test_map_coordinates_keep_their_digits():
    pc = RaggedPointCloud([[636001.25, 5e6, -1e308], [636001.5, 5e6, 1e308]])
    assert "x 636001.25 to 636001.5, y 5000000 to 5000000, z -1e+308 to 1e+308" in repr(pc)


def test_long_and_many_stay_short():
    wide = RaggedArray(np.zeros((20, 100, 100)), np.arange(21))
    names = {f"{at}{'n' * 500}": [0] for at in range(300)}
    pc = RaggedPointCloud([[0, 0, 0]], attributes=names)
    assert len(repr(wide)) < 200
    assert len(repr(pc)) < 1400
    assert "288 more" in repr(pc)
    long_rows = RaggedArray.from_list([np.arange(1000, 1100)] * 2)
    assert repr(long_rows).endswith("[[1000, 1001, 1002, 1003, 1004, 1005, 1006, 1007, ...], ...]>")


def test_a_million_clouds_need_no_loop_and_no_copy():
    count = 1_000_000
    pc = RaggedPointCloud(np.zeros((2 * count, 3)), 2 * np.arange(count + 1))
    calls = []
    tracemalloc.start()
    sys.setprofile(lambda *event: calls.append(None))
    try:
        text, _ = repr(pc), pc._repr_html_()
    finally:
        sys.setprofile(None)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert "1,000,000 clouds, 2,000,000 points" in text
    assert len(calls) < 10_000
    assert peak < pc.points.nbytes / 4


def test_a_gpu_batch_stays_where_it_is(emulated):
    points = np.random.default_rng(0).uniform(0, 30, (3000, 3))
    pc = RaggedPointCloud(points, np.arange(0, 3001, 30), attributes={"rank": np.arange(3000)})
    for on_host, on_gpu in zip(results_of(pc), results_of(pc.to(emulated.device)), strict=True):
        with emulated.emulator.measure() as cost:
            text = repr(on_gpu)
        assert text == repr(on_host).replace("cpu", emulated.device)
        assert cost.bytes_to_host < 600
        assert not cost.kernels
        assert cells(on_gpu) == cells(on_host)


def test_display_compiles_and_imports_nothing():
    script = (
        "import sys, raggedpc; pc = raggedpc.RaggedPointCloud([[0, 0, 0]]); repr(pc);"
        "pc._repr_html_(); print({'numba', 'matplotlib', 'k3d'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
