from pathlib import Path

import numpy as np
import pytest

import raggedpc
from raggedpc._cli import info
from tests.cli.support import invoke, report
from tests.io.support import cloud, needs_io_extra, rich_cloud


def test_text():
    np.array([[1, -2, 0.1, 0], [3, 4, 0.5, 1]], np.float32).tofile("two.bin")
    assert invoke("info two.bin").stdout.splitlines() == [
        str(Path("two.bin").absolute()),
        "  points      2 float32",
        "  x           1 to 3",
        "  y           -2 to 4",
        "  z           0.1 to 0.5",
        "  attributes  intensity: float32",
    ]
    assert invoke("info scans 'scans/a*'").stdout.endswith("3 files, 3 clouds, 60 points\n")


@needs_io_extra
def test_json_measures_all_chunks_and_headers_give_their_claims(monkeypatch):
    monkeypatch.setattr(info, "_CHUNK_POINTS", 7)
    pc = rich_cloud(metadata={"crs": 'PROJCS["Site grid",UNIT["metre",1]]', "las_scale": 0.125})
    raggedpc.write("a.laz", pc)
    (entry,) = report("info a.laz")["files"]
    box = [pc.points.min(axis=0).tolist(), pc.points.max(axis=0).tolist()]
    assert (entry["points"], entry["bounds"], entry["crs"]) == (50, box, pc.metadata[0]["crs"])
    assert entry["attributes"]["features"] == {"dtype": "float64", "shape": [5]}
    assert "  crs         Site grid\n" in invoke("info a.laz").stdout
    (claimed,) = report("info a.laz --header-only")["files"]
    assert claimed == {**entry, "dtype": None, "attributes": None, "crs": None}
    raggedpc.write("b.las", rich_cloud(metadata={"crs": "EPSG:2992"}))
    assert "  crs         NAD83 / Oregon GIC Lambert (ft), in foot\n" in invoke("info b.las").stdout
    assert "points      50\n" in invoke("info a.laz --header-only").stdout


@needs_io_extra
@pytest.mark.parametrize("counts", [[], [0], [2, 0, 3]])
def test_batches(counts):
    pc = raggedpc.RaggedPointCloud.from_list([np.ones((count, 3)) for count in counts])
    raggedpc.write("a.parquet", pc)
    (entry,) = report("info a.parquet")["files"]
    assert (entry["clouds"], entry["points"]) == (len(counts), sum(counts))
    assert entry["bounds"] == ([[1, 1, 1]] * 2 if sum(counts) else None)
    assert f"points      {sum(counts)}" in invoke("info a.parquet").stdout


def test_a_bad_file_is_reported_after_the_others():
    np.save("scans/0.npy", np.full((2, 5), [0, 0, 0, 0, np.nan]))
    result = invoke("info scans", code=1)
    assert "60 points" in result.stdout
    assert "0.npy: the file has 5 columns" in result.stderr
    assert "--columns x,y,z" in result.stderr
    assert report("info scans", code=1)["totals"]["failed"] == 1
    assert "Warning: dropped 2 rows" in invoke("info scans/0.npy --columns x,y,_,_,z").stderr
    assert "no file has this name" in invoke("info scans missing.las", code=1).stderr


@needs_io_extra
def test_a_files_text_cannot_steer_the_terminal():
    raggedpc.write("a.parquet", cloud(1, **{"höhe\x1b]0;\n": np.zeros(1)}))
    assert r"höhe\x1b]0;\n: float64" in invoke("info a.parquet").stdout
