import importlib.util

import pytest

from tests.io.support import folder_of_sweeps

# `make gpu-check` collects the whole suite where raggedpc's dependencies may be missing.
collect_ignore_glob = [] if importlib.util.find_spec("click") else ["test_*.py"]


@pytest.fixture(autouse=True)
def scans(tmp_path, monkeypatch):
    """Each test runs in a folder that has `scans/` with three sweeps."""
    monkeypatch.chdir(tmp_path)
    return folder_of_sweeps(tmp_path / "scans")
