"""The package as a user installs it."""

import configparser
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests import scans

ROOT = Path(__file__).resolve().parents[2]


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_every_subpackage_is_listed():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    folders = [file.parent.relative_to(ROOT) for file in ROOT.glob("raggedpc/**/*.py")]
    found = {".".join(folder.parts) for folder in folders} | {"raggedpc.kernels"}
    assert set(setup["options"]["packages"].split()) == found


def test_the_import_loads_nothing_heavy():
    loaded = run(
        sys.executable, "-c", "import sys, raggedpc; print(*sys.modules)", cwd=ROOT
    ).split()
    heavy = {"numba", "cupy", "awkward", "torch", "scipy", "matplotlib", "pyarrow", "click"}
    assert "numpy" in loaded
    assert heavy.isdisjoint(loaded)


@pytest.mark.slow
def test_the_demo_runs_when_installed_from_a_git_url(tmp_path):
    """pip clones, builds a wheel and installs that, so this covers wheels too."""
    if not shutil.which("git"):
        pytest.skip("git is missing")
    sweeps = [scans.path(f"lidar/kitti_00000{number}.bin") for number in (0, 1)]
    source, target = tmp_path / "source", tmp_path / "installed"
    for folder in ("raggedpc", "kernels"):
        shutil.copytree(
            ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    git = ("git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--message", "Copy")
    offline = ("--no-deps", "--no-build-isolation", "--no-index", "--no-compile")
    run(sys.executable, "-m", "pip", "install", *offline, "-t", target, f"git+{source.as_uri()}")
    shutil.rmtree(source)

    kernels = {file.name for file in ROOT.glob("kernels/*.cu*")}
    assert {file.name for file in target.glob("raggedpc/kernels/*.cu*")} == kernels != set()
    assert (target / "raggedpc" / "py.typed").exists()
    there = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(target)}}
    output = run(sys.executable, target / "bin" / "raggedpc", "demo", *sweeps, **there)
    assert "Numba" in output
    assert "991,454" in output
    assert list(target.glob("raggedpc/_backends/numba/**/*.nbi")), "another copy ran"
