"""Every notebook runs as it is, and with its one line pointed at real scans."""

import importlib.util
import os
from pathlib import Path

import pytest

from tests import scans

nbformat = pytest.importorskip("nbformat")
for needed in ("ipykernel", "k3d", "matplotlib", "torch"):
    if not importlib.util.find_spec(needed):
        pytest.skip(f"the notebooks need {needed}", allow_module_level=True)

ROOT = Path(__file__).resolve().parents[2]
NOTEBOOKS = sorted(path.stem for path in (ROOT / "notebooks").glob("*.ipynb"))
OWN_FILES_LINE = "FILES = None"
REAL_SCANS = {
    "1-tour": ["aerial/sample_c.las"],
    "2-boxes": [f"lidar/kitti_000001{end}" for end in (".bin", "_label.txt", "_calib.txt")],
    "3-samplers": ["indoor/pcl_room_scan1.pcd"],
    "4-training-batches": ["lidar/kitti_000000.bin", "lidar/nuscenes_n015.pcd.bin"],
    "5-survey": ["aerial/sample_c.las"],
}


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    """One kernel for all, since imports take longer than the notebooks. It uses no network."""
    folder = tmp_path_factory.mktemp("kernel")
    manager = pytest.importorskip("jupyter_client").KernelManager(
        transport="ipc", ip=str(folder / "ipc"), connection_file=str(folder / "connection.json")
    )
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"}
    environment.pop("MPLBACKEND", None)
    manager.start_kernel(cwd=str(folder), env=environment)
    client = manager.client()
    client.start_channels()
    try:
        client.wait_for_ready(timeout=120)
        yield client
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def code_of(name):
    notebook = nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", as_version=4)
    nbformat.validate(notebook)
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def run(kernel, sources):
    """What the cells display, each as a mapping from media types. They must print no warning."""
    messages = []
    for source in ["%reset -f", *sources]:
        reply = kernel.execute_interactive(source, timeout=600, output_hook=messages.append)
        assert reply["content"]["status"] == "ok", "\n".join(reply["content"]["traceback"])
    contents = [message["content"] for message in messages]
    assert not [each["text"] for each in contents if "Warning" in each.get("text", "")]
    return [each["data"] for each in contents if "text/plain" in each.get("data", {})]


def pictures(outputs):
    return sum("image/png" in data for data in outputs)


@pytest.mark.parametrize("name", NOTEBOOKS)
@pytest.mark.parametrize("data", ["simulated", "real"])
def test_runs(kernel, name, data):
    cells = code_of(name)
    sources = [cell.source for cell in cells]
    assert "\n".join(sources).count("FILES =") == 1
    assert sources[0].startswith(OWN_FILES_LINE)
    if data == "real":
        sources[0] = f"FILES = {[str(scans.path(file)) for file in REAL_SCANS[name]]}"
    outputs = run(kernel, sources)
    stored = [output.get("data", {}) for cell in cells for output in cell.outputs]
    assert pictures(outputs) == pictures(stored) > 0
    tables = [
        [data["text/html"] for data in shown if "text/html" in data] for shown in (outputs, stored)
    ]
    assert len(tables[0]) == len(tables[1]) > 0
    if data == "real":
        assert tables[0][0] != tables[1][0]


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_is_small_and_calls_its_data_simulated(name):
    text = (ROOT / "notebooks" / f"{name}.ipynb").read_text()
    assert len(text) < 300_000
    assert "**simulated**" in text
