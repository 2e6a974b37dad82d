"""What a user waits for besides the work: the import, compilation, and a call's fixed cost."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import Bench
from raggedpc import RaggedPointCloud

IMPORT_LIMIT = 0.3
_IMPORT_REPEATS = 5
_SMALL = 100
_CALLS: dict[str, tuple[Any, ...]] = {
    "radius_search": (0.2,),
    "poisson_sample": (0.2,),
    "roi_pool": ([[0.5, 0.5, 0.5, 0.6, 0.4, 0.4, 0.3]], 16),
}
_SETUP = (
    "import numpy, raggedpc\n"
    f"points = numpy.random.default_rng(0).random(({_SMALL}, 3), dtype='float32')\n"
    "batch = raggedpc.RaggedPointCloud(points)"
)


def _in_new_process(setup: str, statement: str, clock: Callable[[], float], cache: str) -> float:
    now = f"time.{clock.__name__}()"
    script = f"import time\n{setup}\nstart = {now}\n{statement}\nprint({now} - start)"
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    return float(subprocess.check_output([sys.executable, "-c", script], env=environment))


def run(bench: Bench) -> None:
    if "startup" not in bench.sections:
        return
    clock = bench.timer.clock
    with tempfile.TemporaryDirectory() as cache:
        times = [
            _in_new_process("", "import raggedpc", clock, cache) for _ in range(_IMPORT_REPEATS)
        ]
    bench.named("import raggedpc").figure("NumPy included", min(times), limit=IMPORT_LIMIT)
    batch = RaggedPointCloud(np.random.default_rng(0).random((_SMALL, 3), dtype=np.float32))
    for name, arguments in _CALLS.items():
        method = bench.named(name)
        with tempfile.TemporaryDirectory() as cache:
            for state in ("cold", "warm"):
                seconds = _in_new_process(_SETUP, f"batch.{name}(*{arguments})", clock, cache)
                method.figure(f"first call, {state} cache", seconds)
        call = partial(getattr(batch, name), *arguments)
        call()
        method.figure(f"a call on {_SMALL} points", bench.timer.race([call])[0])
