"""The first calls in a new process with an empty cache, as on a new machine."""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
import sys
import tempfile
import time

import psutil

from benchmarks.harness import Bench, workloads
from benchmarks.harness.records import Record
from benchmarks.harness.worker import ROOT
from raggedpc._basics.patience import SETTING

MOST_AGAINST_TWINS = 1.5
MOST_AGAINST_WAITING = 0.2
_SETUP = """
import contextlib, numpy, raggedpc
from tests import scans
pc = raggedpc.RaggedPointCloud(numpy.ascontiguousarray(scans.sweep(1)[:, :3]))
boxes = numpy.c_[pc.points[::1200], numpy.tile([4, 2, 2, 0.3], (len(pc.points[::1200]), 1))]
"""
_SEVEN_CALLS = """
with {}:
    pc.radius_search(0.3), pc.poisson_sample(0.3), pc.roi_pool(boxes, 512), pc.knn(16)
    pc.voxel_downsample(0.3), pc.estimate_normals(k=20), pc.cluster(0.3, min_points=10)
"""


def _seconds(setup: str, code: str, *, background: bool = True) -> float:
    script = f"import time\n{setup}\n_start = time.perf_counter()\n{code}\n"
    script += "print(time.perf_counter() - _start)"
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
        variables = {"NUMBA_CACHE_DIR": cache, SETTING: str(int(background)), "MPLBACKEND": "agg"}
        environment = os.environ | variables | {"PYTHONPATH": str(ROOT)}
        output = subprocess.check_output([sys.executable, "-c", script], env=environment, cwd=cache)
        for process in psutil.process_iter():  # Its helper would slow the next measurement.
            with contextlib.suppress(psutil.Error):
                if process.environ().get("NUMBA_CACHE_DIR") == cache:
                    process.kill()
    return float(output.split()[-1])


def run(bench: Bench) -> None:
    if "first_call" not in bench.sections or bench.timer.clock is time.process_time:
        return

    def report(case: str, seconds: float, against: str, theirs: float, limit: float) -> None:
        details = {"ours": seconds, "against": against, "theirs": theirs}
        bench.report(Record("first_call", "empty cache", case, seconds / theirs, limit, details))

    for _ in bench.workloads(workloads.street):
        ours, twins = (
            _seconds(_SETUP, _SEVEN_CALLS.format(backend))
            for backend in ("contextlib.nullcontext()", "raggedpc.use_backend('numpy')")
        )
        report("seven operations on a sweep", ours, "the NumPy twins", twins, MOST_AGAINST_TWINS)
    example = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[0]
    ours, waiting = (_seconds("", example, background=choice) for choice in (True, False))
    report("the README's example", ours, "a wait for the compiler", waiting, MOST_AGAINST_WAITING)
