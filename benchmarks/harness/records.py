"""Measurements as data, and the JSON file that keeps them."""

from __future__ import annotations

import datetime
import json
import os
import platform
import re
from dataclasses import asdict, dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

SECTIONS = (
    "speed",
    "threads",
    "model",
    "memory",
    "outlier",
    "growth",
    "startup",
    "first_call",
    "survey",
)
_HIGHER_IS_BETTER = ("speed", "threads", "model")
_PACKAGES = ("raggedpc", "numpy", "numba")


@dataclass(frozen=True)
class Record:
    """One figure and its limit. Sections "missing" and "error" hold only a note."""

    section: str
    operation: str
    case: str
    value: float | None = None
    limit: float | None = None
    details: dict[str, Any] = field(default_factory=dict)
    note: str = ""

    @property
    def holds(self) -> bool | None:
        if self.value is None or self.limit is None:
            return None
        if self.section in _HIGHER_IS_BETTER:
            return self.value >= self.limit
        return self.value <= self.limit


@dataclass(frozen=True)
class Results:
    """The records of each benchmark, and the machine that they come from."""

    machine: dict[str, Any]
    benchmarks: dict[str, list[Record]]

    @property
    def records(self) -> list[Record]:
        return [record for name in sorted(self.benchmarks) for record in self.benchmarks[name]]

    @classmethod
    def load(cls, path: Path) -> Results:
        stored = json.loads(path.read_text())
        benchmarks = stored["benchmarks"].items()
        return cls(stored["machine"], {k: [Record(**row) for row in v] for k, v in benchmarks})

    def merge_into(self, path: Path, sections: list[str]) -> None:
        """Save, keeping the file's other benchmarks and sections if its machine is this one."""
        benchmarks = dict(self.benchmarks)
        if path.exists() and (earlier := Results.load(path)).is_comparable(self.machine):
            for name, records in earlier.benchmarks.items():
                if name in benchmarks:
                    untouched = set(SECTIONS) - set(sections)
                    records = [record for record in records if record.section in untouched]
                benchmarks[name] = records + benchmarks.get(name, [])
        merged = asdict(Results(self.machine, dict(sorted(benchmarks.items()))))
        path.write_text(json.dumps(merged, indent=1) + "\n")

    def is_comparable(self, machine: dict[str, Any]) -> bool:
        return all(self.machine[key] == machine[key] for key in ("cpu", "threads", "clock"))


def describe_machine(threads: int, clock: str) -> dict[str, Any]:
    cpuinfo = Path("/proc/cpuinfo")
    models = re.findall(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else []
    return {
        "date": datetime.date.today().isoformat(),
        "cpu": models[0] if models else platform.processor() or platform.machine(),
        "cores": os.cpu_count(),
        "system": f"{platform.system()} {platform.machine()}",
        "threads": threads,
        "clock": clock,
        "versions": {"Python": platform.python_version()}
        | {package: version_of(package) for package in _PACKAGES},
    }


def version_of(module: str) -> str:
    """The version of the package that a module belongs to."""
    package = module.partition(".")[0]
    for name in (package, f"{package}-cpu", {"sklearn": "scikit-learn"}.get(package, package)):
        try:
            return metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    return "(not installed as a package)"
