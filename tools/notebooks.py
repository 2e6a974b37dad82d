"""Run the notebooks and store their outputs, kept small: `python -m tools.notebooks`."""

import base64
import os
from pathlib import Path
from typing import Any

import nbformat
from nbclient import NotebookClient

from tools.small_png import shrink

FOLDER = Path(__file__).resolve().parents[1] / "notebooks"
_WIDGET = "application/vnd.jupyter.widget-view+json"


def refresh(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, record_timing=False, store_widget_state=False).execute()
    notebook.metadata.language_info = {"name": "python"}
    for cell in notebook.cells:
        if cell.cell_type == "code":
            # A widget is megabytes of points, and shows nothing without its kernel.
            cell.outputs = [
                _small(out) for out in cell.outputs if _WIDGET not in out.get("data", {})
            ]
    nbformat.write(notebook, path)


def _small(output: Any) -> Any:
    if png := output.get("data", {}).get("image/png"):
        output.data["image/png"] = base64.b64encode(shrink(base64.b64decode(png))).decode()
    return output


if __name__ == "__main__":
    os.environ.pop("MPLBACKEND", None)  # it would keep the pictures out of the outputs
    for file in sorted(FOLDER.glob("*.ipynb")):
        refresh(file)
        print(f"{file.name}: {file.stat().st_size / 1000:.0f} kB")
