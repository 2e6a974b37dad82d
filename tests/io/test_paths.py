"""Finding files, joining them into a batch, and writing atomically."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import raggedpc
from raggedpc import _io
from tests.io.support import assert_same, cloud, needs_io_extra, saved, sweep


def test_files_globs_and_folders(tmp_path):
    folder = tmp_path / "scans [é]"
    (folder / "deep.npy").mkdir(parents=True)
    for name, size in {"b.npy": 2, "a.NPY": 1, "deep.npy/c.npy": 3, ".hidden.npy": 4}.items():
        raggedpc.write(folder / name, cloud(size))
    saved(folder / "README.md", "notes")
    assert raggedpc.read(folder).counts.tolist() == [1, 2]
    assert raggedpc.read(str(tmp_path / "**" / "?.npy")).counts.tolist() == [2, 3]
    pc = raggedpc.read(iter([folder / "b.npy", str(folder)]))
    assert pc.counts.tolist() == [2, 1, 2]
    assert pc.metadata[1] == {"source": str(folder / "a.NPY")}


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda at: raggedpc.read(at / "*.ply"), FileNotFoundError, r"\*.ply"),
        (lambda at: raggedpc.read(at), FileNotFoundError, "folder has no file"),
        (lambda at: raggedpc.read([]), ValueError, "paths is empty"),
        (lambda at: raggedpc.read(3), TypeError, "got int"),
        (lambda at: raggedpc.read(saved(at / "a.dwg", "?")), ValueError, "a.dwg.*one of .*.laz"),
        (lambda at: raggedpc.read(at, columns="xyz"), TypeError, "columns must be a list"),
        (lambda at: raggedpc.read(at, columns=["x"]), ValueError, "at least x, y and z"),
        (lambda at: raggedpc.read(at, attributes=[1]), TypeError, "attributes must be a list"),
        (lambda at: raggedpc.write(at / "a.npy", np.zeros((1, 3))), TypeError, "got ndarray"),
        (lambda at: raggedpc.write(at / "no" / "a.npy", cloud()), FileNotFoundError, "folder"),
        (lambda at: raggedpc.write(at / "a.npy", cloud(), overwrite="no"), TypeError, "overwrite"),
    ],
)
def test_bad_arguments(call, error, message, tmp_path):
    with pytest.raises(error, match=message):
        call(tmp_path)


def test_files_with_other_attributes_need_a_choice(tmp_path):
    raggedpc.write(tmp_path / "a.bin", sweep(3))
    raggedpc.write(tmp_path / "b.npy", cloud(2, intensity=np.ones(2), label=np.arange(2)))
    with pytest.raises(ValueError, match=r"a.bin and .*b.npy.*\['label'\].*=\['intensity'\]"):
        raggedpc.read(tmp_path)
    with pytest.raises(ValueError, match=r"a.bin: attributes asks for \['label'\].*'intensity'"):
        raggedpc.read(tmp_path, attributes=["label"])
    pc = raggedpc.read(tmp_path, attributes=["intensity"])
    assert (pc.points.dtype, list(pc.attributes)) == (np.float64, ["intensity"])


def test_colors_of_two_depths_are_not_mixed(tmp_path):
    for dtype in ("u1", "u2"):
        raggedpc.write(tmp_path / f"{dtype}.npy", cloud(2, colors=np.ones((2, 3), dtype)))
    with pytest.raises(ValueError, match="colour depth"):
        raggedpc.read(tmp_path)


def test_a_file_without_points_fits_any_batch(tmp_path):
    raggedpc.write(tmp_path / "a.npy", cloud(0))
    raggedpc.write(tmp_path / "b.bin", sweep())
    pc = raggedpc.read(tmp_path)
    assert pc.counts.tolist() == [0, 50]
    assert_same(pc[1], sweep())


def test_non_finite_rows_are_dropped_with_one_warning(tmp_path):
    np.save(tmp_path / "a.npy", [[1, 2, 3, np.nan], [np.nan, 0, 0, 1], [4, 5, 6, 2]])
    np.save(tmp_path / "b.npy", [[0, np.inf, 0, 3], [0, 0, -np.inf, 4]])
    with pytest.warns(UserWarning, match="dropped 3 rows.*a.npy.*b.npy") as caught:
        pc = raggedpc.read(tmp_path, columns=["x", "y", "z", "gain"])
    assert [warning.filename for warning in caught] == [__file__]
    assert pc.counts.tolist() == [2, 0]
    np.testing.assert_array_equal(pc.attributes["gain"], [np.nan, 2])


@needs_io_extra
def test_a_batch_is_written_from_any_device(backend, tmp_path):
    raggedpc.write(tmp_path / "a.parquet", sweep().to(backend.device))
    assert_same(raggedpc.read(tmp_path / "a.parquet"), sweep())


def test_nothing_is_overwritten_unless_asked(tmp_path):
    path = saved(tmp_path / "a.bin", "old")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        raggedpc.write(path, sweep())
    with pytest.raises(ValueError):
        raggedpc.write(path, cloud(2, label=np.arange(2)), overwrite=True)
    assert path.read_text() == "old"
    raggedpc.write(path, sweep(), overwrite=True)
    assert_same(raggedpc.read(path), sweep())
    assert list(tmp_path.iterdir()) == [path]
    assert path.stat().st_mode == saved(tmp_path / "plain", "").stat().st_mode


@pytest.mark.parametrize("has_links", [True, False])
def test_a_file_that_appears_meanwhile_is_kept(has_links, tmp_path, monkeypatch):
    def no_link(source, target):
        raise PermissionError

    if not has_links:
        monkeypatch.setattr(os, "link", no_link)
    with pytest.raises(FileExistsError), _io.atomic_write(tmp_path / "a") as stream:
        stream.write(b"late")
        saved(tmp_path / "a", "first")
    with _io.atomic_write(tmp_path / "b") as stream:
        stream.write(b"new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "a": "first",
        "b": "new",
    }


def test_a_killed_writer_leaves_the_old_file(tmp_path):
    raggedpc.write(tmp_path / "a.bin", sweep())
    script = """
import os, signal, sys
from raggedpc._io import atomic_write
with atomic_write(sys.argv[1], overwrite=True) as stream:
    stream.write(bytes(1 << 16))
    os.kill(os.getpid(), signal.SIGKILL)
"""
    run = subprocess.run([sys.executable, "-c", script, tmp_path / "a.bin"])
    assert run.returncode == -signal.SIGKILL
    assert_same(raggedpc.read(tmp_path), sweep())
