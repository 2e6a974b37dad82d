"""Lets the launcher find the kernels of tests/cuda/kernels, which exist to test the gates."""

import contextlib
import shutil
import tempfile
from pathlib import Path
from unittest import mock

from raggedpc._backends.cuda import launcher


@contextlib.contextmanager
def sample_sources():
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(Path(__file__).parent / "kernels", folder, dirs_exist_ok=True)
        for header in launcher.source_folder().glob("*.cuh"):
            shutil.copy(header, folder)
        with mock.patch.object(launcher, "_SOURCE_FOLDERS", (Path(folder),)):
            yield Path(folder)
