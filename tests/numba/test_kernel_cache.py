"""Whatever has happened to the cache of compiled kernels, a call runs today's code."""

import errno
import runpy
import zipfile

import numba
import numpy as np
import pytest
from numba.core.caching import IndexDataCacheFile

from raggedpc._backends.numba.runtime import caching

SOURCE = """
from raggedpc._backends.numba.runtime.compiling import kernel

@kernel
def first(values):
    return values[0] + {}
"""
INTEGERS, FLOATS = np.array([1]), np.array([1.5])


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Gives the kernel as a new process would import it."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))

    def load(addend=0):
        caching._digest.cache_clear()
        caching._read.cache_clear()
        (tmp_path / "sample.py").write_text(SOURCE.format(addend))
        return runpy.run_path(str(tmp_path / "sample.py"))["first"]

    return load


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_damaged_file_is_replaced(load, tmp_path, pattern):
    load()(INTEGERS)
    (damaged,) = tmp_path.rglob(pattern)
    damaged.write_bytes(b"")
    assert load()(INTEGERS) == 1
    first = load()
    assert first(INTEGERS) == 1
    assert first.stats.cache_hits


def test_two_processes_gave_their_files_the_same_number(load, tmp_path):
    first = load()
    first(INTEGERS), first(FLOATS)
    for_integers, for_floats = sorted(tmp_path.rglob("*.nbc"))
    for_floats.replace(for_integers)
    assert load()(INTEGERS) == 1


def test_a_failed_write_does_not_bring_back_old_code(load, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    assert load(0)(INTEGERS) == 1
    monkeypatch.setattr(IndexDataCacheFile, "_save_data", fail)
    assert [load(10)(INTEGERS), load(10)(INTEGERS)] == [11, 11]


def test_a_source_in_an_archive(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with zipfile.ZipFile(tmp_path / "code.zip", "w") as archive:
        archive.writestr("zipped_sample.py", SOURCE.format(0))
    monkeypatch.syspath_prepend(tmp_path / "code.zip")
    assert runpy.run_module("zipped_sample")["first"](INTEGERS) == 1


@pytest.mark.parametrize(
    "line",
    [
        "from raggedpc._backends.protocol.rule import CHUNK",
        "from raggedpc._backends.protocol import (\n    rule as other,\n)",
    ],
)
def test_the_key_covers_constants_from_other_files(tmp_path, monkeypatch, line):
    monkeypatch.setattr(caching, "_BACKENDS", tmp_path)
    (tmp_path / "protocol").mkdir()
    (tmp_path / "sample.py").write_text(line)
    digests = set()
    for chunk in (1, 2):
        (tmp_path / "protocol" / "rule.py").write_text(f"CHUNK = {chunk}")
        caching._digest.cache_clear()
        caching._read.cache_clear()
        digests.add(caching._digest(tmp_path / "sample.py"))
    assert len(digests) == 2


def test_every_file_that_the_kernels_import_is_found():
    """Otherwise they would quietly go without a cache."""
    assert all(map(caching._digest, (caching._BACKENDS / "numba").glob("*.py")))


@pytest.mark.parametrize("changed", ["a/__init__.py", "a/b/__init__.py", "a/b/c.py", "a/d.py"])
def test_the_key_follows_imports_through_packages(tmp_path, monkeypatch, changed):
    files = {
        "kernel.py": "from raggedpc._backends.a import NAME",
        "a/__init__.py": "from raggedpc._backends.a import b, d as other",
        "a/b/__init__.py": "from raggedpc._backends.a.b.c import (\n    NAME,\n)",
        "a/b/c.py": "from raggedpc._backends.a import EARLIER",
        "a/d.py": "",
        "a/unused.py": "",
    }

    def digest(folder, edited):
        monkeypatch.setattr(caching, "_BACKENDS", folder)
        (folder / "a/b").mkdir(parents=True)
        for name, text in files.items():
            (folder / name).write_text(text + "\n# edited" * (name == edited))
        return caching._digest(folder / "kernel.py")

    original = digest(tmp_path / "original", None)
    assert digest(tmp_path / "unused", "a/unused.py") == original
    assert digest(tmp_path / "changed", changed) != original
