"""A stage of PDAL as a peer. It runs in another environment: see README.md."""

from __future__ import annotations

import os
import pickle
import shutil
import subprocess
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.harness import Call, Peer, Workload
from benchmarks.harness.timing import SelfTimed

SETTING = "RAGGEDPC_PDAL"


class _Server:
    """`_pdal_server.py` under the Python that has PDAL. It ends when its input closes."""

    def __init__(self, python: str) -> None:
        command = [python, "-I", str(Path(__file__).with_name("_pdal_server.py"))]
        self._process: Any = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        try:
            self.version: str = pickle.load(self._process.stdout)
        except EOFError:
            self._process.communicate()
            raise ImportError(f"the Python of {SETTING} or of pdal lacks python-pdal") from None

    def run(self, stage: dict[str, Any], clouds: list[Any]) -> SelfTimed:
        pickle.dump((stage, clouds), self._process.stdin)
        self._process.stdin.flush()
        return SelfTimed(*pickle.load(self._process.stdout))


@cache
def _server() -> _Server:
    python = os.environ.get(SETTING)
    if not python and (program := shutil.which("pdal")):
        python = shutil.which("python", path=Path(program).resolve().parent)
    if not python:
        raise ImportError(f"set {SETTING} to a Python that has python-pdal")
    return _Server(os.path.expanduser(python))


class _PdalPeer(Peer):
    def load(self, threads: int) -> _Server:
        return _server()

    def version(self) -> str:
        return _server().version


def pdal_peer(
    workload: Workload, stage: dict[str, Any], check: Callable[[Any, list[Any]], None]
) -> Peer:
    """`stage` on each cloud in turn."""

    def prepare(server: _Server) -> Call:
        return lambda: server.run(stage, workload.clouds)

    return _PdalPeer("PDAL", "pdal", prepare, check)
