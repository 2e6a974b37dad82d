"""The answers of finished tasks, kept beside their scratch files so that a killed run goes on.

A run makes the same tasks in the same order each time, and a task's input is deleted only after
its answer is here. So a later run takes the answers that it finds, and runs the other tasks.
"""

from __future__ import annotations

import io
import pickle
import platform
from contextlib import suppress
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

import psutil

from raggedpc._io.storage import Location, Url, map_overlapped, whole_file

_SUFFIX = ".answer"
# The time of a boot is worked out from the clock, which may have been set since.
_SAME_BOOT_SECONDS = 10
_NUMPY_NAMES = ("dtype", "ndarray", "scalar", "_reconstruct", "_frombuffer")
_OWN_MODULES = ("raggedpc.distributed.", "raggedpc._io.scan")


class Journal:
    def __init__(self, folder: Location) -> None:
        self._folder = folder
        listed = folder.children() if isinstance(folder, Url) else folder.iterdir()
        files = [file for file in listed if file.suffix == _SUFFIX]
        stored = map_overlapped(lambda file: file.read_bytes(), files, [folder])
        self.answers = self._trusted(dict(zip(files, stored, strict=True)))
        if not self.answers:
            for file in files:
                file.unlink(missing_ok=True)
            self.add("machine", (platform.node(), psutil.boot_time()))

    def add(self, name: str, answer: Any) -> None:
        data = io.BytesIO()
        # What is cut short does not load, and the next run starts over.
        with suppress(pickle.PicklingError, AttributeError, TypeError):
            _Pickler(data).dump(answer)
        with whole_file(self._folder / f"{name}{_SUFFIX}", overwrite=True) as stream:
            stream.write(data.getvalue())

    def _trusted(self, stored: dict[Location, bytes]) -> dict[str, Any]:
        try:
            answers = {f.stem: _Unpickler(data, self._folder).load() for f, data in stored.items()}
            machine, boot = answers["machine"]
        except Exception:
            return {}
        # Scratch files are not synced, so a machine that went down may have lost their contents.
        has_rebooted = abs(boot - psutil.boot_time()) > _SAME_BOOT_SECONDS
        return {} if machine == platform.node() and has_rebooted else answers


class _Pickler(pickle.Pickler):
    def persistent_id(self, value: Any) -> str | None:
        """Scratch files go by name, since a URL holds credentials."""
        return value.name if isinstance(value, Path | Url) else None


class _Unpickler(pickle.Unpickler):
    """Builds only arrays and this package's records, as others may write to an output folder."""

    def __init__(self, data: bytes, folder: Location) -> None:
        super().__init__(io.BytesIO(data))
        self._folder = folder

    def persistent_load(self, name: str) -> Location:
        if not name.isalnum():
            raise pickle.UnpicklingError(f"{name!r} is no scratch file")
        return self._folder / name

    def find_class(self, module: str, name: str) -> Any:
        is_numpy = module.partition(".")[0] == "numpy" and name in _NUMPY_NAMES
        if is_numpy or (module, name) == ("builtins", "dict"):
            return super().find_class(module, name)
        if module.startswith(_OWN_MODULES) and name.isidentifier():
            found = super().find_class(module, name)
            is_record = is_dataclass(found) or hasattr(found, "_fields")
            if is_record and found.__module__ == module:
                return found
        raise pickle.UnpicklingError(f"{module}.{name} has no place in a journal")
