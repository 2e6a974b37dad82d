import pytest

from tests.io.support import folder_of_sweeps


@pytest.fixture(autouse=True)
def scans(tmp_path, monkeypatch):
    """Each test runs in a folder that has `scans/` with three sweeps."""
    monkeypatch.chdir(tmp_path)
    return folder_of_sweeps(tmp_path / "scans")
