import os
import sys
from pathlib import Path

import numpy as np
import pytest

import raggedpc
from tests.cli.support import invoke, report, start, statuses
from tests.io.support import assert_same, cloud, folder_of_sweeps, listing, needs_io_extra

pytestmark = needs_io_extra


@pytest.mark.parametrize(
    ("options", "files"),
    [
        ("-o out", ["a.parquet", "b.parquet", "c.parquet"]),
        ("-o out --format PLY", ["a.ply", "b.ply", "c.ply"]),
        ("-o out/v0.5", ["v0.5/a.parquet", "v0.5/b.parquet", "v0.5/c.parquet"]),
        ("-o out/x.ply/ --format npy", ["x.ply/a.npy", "x.ply/b.npy", "x.ply/c.npy"]),
        ("-o out/all.PARQUET", ["all.PARQUET"]),
    ],
)
def test_destinations(options, files):
    result = invoke(f"convert 'scans/*.bin' {options}")
    assert result.stdout == "3 written, 0 up to date, 0 failed; 60 points in, 60 out\n"
    assert result.stderr == ""
    assert [name for name in listing(Path("out")) if ".raggedpc/" not in name] == files
    assert_same(raggedpc.read([Path("out", name) for name in files]), raggedpc.read("scans"))


def test_one_file_is_replaced_only_when_asked():
    invoke("convert scans/a.bin -o a.pcd")
    assert "pass --overwrite to" in invoke("convert scans/b.bin -o a.pcd", code=1).stderr
    assert raggedpc.read("a.pcd").num_points == 10
    invoke("convert scans/b.bin -o a.pcd --overwrite --attributes ''")
    assert (raggedpc.read("a.pcd").num_points, dict(raggedpc.read("a.pcd").attributes)) == (20, {})
    assert sorted(os.listdir()) == ["a.pcd", "scans"]


def test_shared_names_and_the_way_out(tmp_path):
    folder_of_sweeps(tmp_path / "more")
    assert "pass --relative-to '" in invoke("convert scans more -o out", code=1).stderr
    assert statuses("convert scans more -o out --relative-to .") == ["written"] * 6
    assert len(raggedpc.open_dataset("out/**/*.parquet")) == 6


def test_one_bad_file_is_reported_at_the_end(tmp_path):
    Path("scans/b.bin").write_bytes(b"")
    result = invoke("convert scans -o out", code=1)
    assert result.stderr == f"Failed: {tmp_path}/scans/b.bin: the file is empty\n"
    assert raggedpc.read("out").counts.tolist() == [10, 30]
    found = report("convert scans -o out", code=1)
    assert found["totals"] == {
        "written": 0,
        "skipped": 2,
        "failed": 1,
        "points_in": 40,
        "points_out": 40,
    }
    assert found["files"][1] == {
        "path": f"{tmp_path}/scans/b.bin",
        "output": f"{tmp_path}/out/b.parquet",
        "status": "failed",
        "points_in": None,
        "points_out": None,
        "error": "the file is empty",
        "warnings": [],
    }


def test_what_a_format_cannot_hold_is_said_in_the_commands_own_terms():
    raggedpc.write("a.parquet", cloud(1, name=np.array(["oak"]), metadata={"crs": "EPSG:2154"}))
    refused = invoke("convert a.parquet -o a.ply", code=1).stderr
    assert "a.ply: this format cannot hold attribute 'name'" in refused
    assert refused.endswith("leave it out with --attributes\n")
    assert "--attributes asks for" in invoke("convert a.parquet -o a.ply --attributes x", 1).stderr
    warned = invoke("convert a.parquet -o a.ply --attributes ''").stderr
    assert "a.ply: this format cannot hold the metadata ['crs']" in warned


def test_many_warnings_are_counted():
    for index in range(12):
        np.save(f"{index}.npy", [[np.nan, 0, 0]])
    lines = invoke("convert '*.npy' -o out").stderr.splitlines()
    assert lines[10:] == ["And 2 more warnings; --json lists them all."]
    assert all(entry["warnings"] for entry in report("convert '*.npy' -o out")["files"])


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        ("", 2, "--output"),
        ("-o ''", 2, "--output is empty"),
        ("-o a.e57", 2, "ends in .e57"),
        ("-o a.obj", 2, "only read"),
        ("-o a.ply --format laz", 2, "are for a folder"),
        ("-o out --workers 2 --scheduler here", 2, "give one"),
        ("-o out --scheduler ''", 2, "--scheduler is empty"),
        ("-o a.ply", 1, "there are 3 inputs"),
        ("-o scans --format bin --overwrite", 1, "is an input"),
        ("-o scans/a.bin/", 1, "must be a folder"),
        ("-o out --columns x,y", 1, "--columns must name"),
        ("'*.las' -o out", 1, "no file has this name"),
    ],
)
def test_mistakes_change_nothing(options, code, message, tmp_path):
    assert message in invoke(f"convert scans {options}", code).stderr
    assert listing(tmp_path) == ["scans/a.bin", "scans/b.bin", "scans/c.bin"]


def test_a_missing_extra_is_named_once_before_any_work(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    assert invoke("convert scans -o out", code=1).stderr.count("raggedpc[io]") == 1
    assert not Path("out").exists()


def test_a_terminal_gets_a_progress_bar():
    termios = pytest.importorskip("termios")
    reader, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    assert start("convert scans -o out --format npy", stderr=terminal).wait() == 0
    os.set_blocking(reader, False)
    assert b"0/3" in os.read(reader, 4096)
    os.close(reader)
    os.close(terminal)


def test_bounds_cut_each_file_and_count_when_resuming():
    raggedpc.write("a.las", raggedpc.RaggedPointCloud([[-5, 0, 0], [1, 1, 1], [2, 2, 9]]))
    assert report("convert a.las -o out --bounds -5,0,1,inf")["totals"]["points_out"] == 2
    assert statuses("convert a.las -o out --bounds -5,0,1,inf") == ["skipped"]
    assert statuses("convert a.las -o out --bounds 0,0,5,9,9,9 --overwrite") == ["written"]
    assert raggedpc.read("out").points.tolist() == [[2, 2, 9]]
    assert statuses("convert a.las -o out --overwrite") == ["written"]
    assert report("info a.las --bounds 0,0,9,9")["totals"]["points"] == 2
    assert "2 points" in invoke("view a.las --bounds 0,0,9,9").stdout
    for bad in ("1,2,3", "0,0,1,x", "2,0,1,1"):
        assert "XMIN,YMIN,XMAX,YMAX" in invoke(f"convert a.las -o out --bounds {bad}", 2).stderr
