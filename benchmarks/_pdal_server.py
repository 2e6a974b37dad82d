"""Runs and times PDAL's stages for `_pdal.py`, in an environment that has only PDAL and NumPy."""

import contextlib
import json
import pickle
import sys
import time
from typing import Any

import numpy as np


def _as_table(cloud: Any) -> Any:
    columns = [*cloud.T.astype(np.float64), np.arange(len(cloud), dtype=np.uint32)]
    return np.rec.fromarrays(columns, names="X,Y,Z,Row").view(np.ndarray)


def _run(pdal: Any, stage: dict[str, Any], tables: list[Any]) -> tuple[list[Any], Any]:
    """The results, and the wall and CPU seconds."""
    pipelines = [pdal.Pipeline(json.dumps([stage]), arrays=[table]) for table in tables]
    start = np.array([time.perf_counter(), time.process_time()])
    for pipeline in pipelines:
        pipeline.execute()
    seconds = np.array([time.perf_counter(), time.process_time()]) - start
    return [pipeline.arrays[0] for pipeline in pipelines], seconds


def _reply(message: Any) -> None:
    pickle.dump(message, sys.stdout.buffer)
    sys.stdout.buffer.flush()


def serve() -> None:
    import pdal

    _reply(str(pdal.info.version))
    with contextlib.suppress(EOFError):
        while True:
            stage, clouds = pickle.load(sys.stdin.buffer)
            tables = [_as_table(cloud) for cloud in clouds]
            # A pipeline needs a stage, and with one input this one does nothing.
            idle = np.min([_run(pdal, {"type": "filters.merge"}, tables)[1] for _ in range(2)], 0)
            results, seconds = _run(pdal, stage, tables)
            _reply((results, *np.maximum(seconds - idle, 1e-6).tolist()))


if __name__ == "__main__":
    serve()
