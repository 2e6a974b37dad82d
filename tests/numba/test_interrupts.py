"""Ctrl-C stops an operation within a second, however long it would run."""

import signal
import time

import numpy as np
import pytest

import raggedpc
from raggedpc import RaggedPointCloud

pytestmark = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX timers")

# Each would take many seconds. The timers count CPU time, which a busy machine does not stretch.
LONG_JOBS = {
    "normals": lambda pc: pc.estimate_normals(radius=0.5),
    "counts": lambda pc: pc.count_neighbors(0.5),
    "nearest": lambda pc: pc.remove_statistical_outliers(3000, 1.0),
    "cores": lambda pc: pc.cluster(0.5, min_points=pc.num_points // 4),
}
POINTS = np.random.default_rng(0).random((1_000_000, 3), np.float32)
PRESSED_AFTER = 0.7


@pytest.fixture
def ctrl_c():
    before = signal.signal(signal.SIGPROF, signal.default_int_handler)
    yield lambda seconds: signal.setitimer(signal.ITIMER_PROF, seconds)
    signal.setitimer(signal.ITIMER_PROF, 0)
    signal.signal(signal.SIGPROF, before)
    raggedpc.set_num_threads(None)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("name", LONG_JOBS)
def test_a_long_job_stops_and_the_next_one_works(ctrl_c, name, threads):
    job, small, large = LONG_JOBS[name], RaggedPointCloud(POINTS[:4000]), RaggedPointCloud(POINTS)
    raggedpc.set_num_threads(threads)
    with raggedpc.use_backend("numba"):
        expected = job(small)
        start = time.process_time()
        ctrl_c(PRESSED_AFTER)
        with pytest.raises(KeyboardInterrupt):
            job(large)
        assert time.process_time() - start < PRESSED_AFTER + threads
        again = job(small)
    np.testing.assert_array_equal(*(getattr(each, "points", each) for each in (again, expected)))
