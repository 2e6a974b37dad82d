"""The CPU path under threads and forks."""

import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from llvmlite.binding import get_host_cpu_features

import raggedpc
from raggedpc._backends import backend_name

PC = raggedpc.RaggedPointCloud(np.random.default_rng(0).random((30_000, 3), np.float32))
BOXES = [[0.5, 0.5, 0.5, 0.3, 0.3, 0.3, 0.4]]

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@pytest.fixture(autouse=True)
def two_threads():
    raggedpc.set_num_threads(2)
    yield
    raggedpc.set_num_threads(None)


def work(_=None):
    results = PC.radius_search(0.03), PC.roi_pool(BOXES, 64)
    return [result.indices.tobytes() for result in results], PC.poisson_sample(
        0.05
    ).points.tobytes()


def in_forked_child(function):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(function).get(timeout=120)


def test_a_forked_child_gets_the_same_result():
    expected = work()
    assert in_forked_child(work) == expected


def compile_something():
    import numba

    return numba.njit(lambda: 7)()


def test_a_fork_while_another_thread_compiles():
    from numba.core.compiler_lock import global_compiler_lock

    work()
    compiling = threading.Event()

    def hold_the_compiler():
        with global_compiler_lock:
            compiling.set()
            threading.Event().wait(0.5)

    threading.Thread(target=hold_the_compiler).start()
    compiling.wait()
    assert in_forked_child(compile_something) == 7


def test_several_threads_at_once():
    expected = work()
    index, queries = PC.build_index(0.03), PC.points[:50]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, range(12))) == [expected] * 12
        found = list(pool.map(lambda _: index.radius_search(queries=queries), range(12)))
    alone = PC.radius_search(0.03, queries=queries)
    assert all(np.array_equal(result.indices, alone.indices) for result in found)


@pytest.mark.parametrize("threads", [1, 3, 16])
def test_results_do_not_depend_on_the_threads(threads, monkeypatch):
    expected = work()
    monkeypatch.setattr("raggedpc._backends.numba.runtime.threads.MIN_WORK_PER_THREAD", 512)
    raggedpc.set_num_threads(threads)
    assert work() == expected


def test_the_choice_of_back_end_stays_in_its_block_and_thread():
    with ThreadPoolExecutor(1) as pool, raggedpc.use_backend("numpy"):
        assert backend_name(PC.points) == "numpy"
        assert pool.submit(backend_name, PC.points).result() == "numba"
    assert backend_name(PC.points) == "numba"
    with (
        pytest.raises(ValueError, match="'numba', 'numpy', got 'cuda'"),
        raggedpc.use_backend("cuda"),
    ):
        pass


def test_the_default_thread_count(monkeypatch):
    raggedpc.set_num_threads(None)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(6), raising=False)
    monkeypatch.setattr("raggedpc._basics.settings.cpu_quota", lambda: 100)
    for setting, expected in (("", 6), ("4", 4), ("3,2", 3), ("99", 6), ("0", 6), ("many", 6)):
        monkeypatch.setenv("OMP_NUM_THREADS", setting)
        assert raggedpc.get_num_threads() == expected
    with pytest.raises(ValueError, match="n must be at least 1"):
        raggedpc.set_num_threads(0)


@pytest.mark.parametrize("features", ["", "+avx2"])
def test_a_cpu_without_the_widest_vectors(features, tmp_path):
    """The vector helpers have a portable form, one for AVX2 and one for AVX-512."""
    if features and not get_host_cpu_features().get("avx2"):
        pytest.skip("this CPU has no AVX2")
    program = (
        "import numpy as np, raggedpc\n"
        "pc = raggedpc.RaggedPointCloud(np.random.default_rng(0).random((999, 3)))\n"
        "found = pc.radius_search(0.2).indices\n"
        "with raggedpc.use_backend('numpy'):\n"
        "    print(np.array_equal(found, pc.radius_search(0.2).indices))"
    )
    settings = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    settings["NUMBA_CPU_FEATURES"] = features
    output = subprocess.check_output([sys.executable, "-c", program], env=os.environ | settings)
    assert output.strip() == b"True"


@pytest.mark.parametrize("threads", [1, 3])
def test_a_large_selection_keeps_every_row_in_its_place(threads):
    raggedpc.set_num_threads(threads)
    rng = np.random.default_rng(0)
    points, names = rng.random((400_000, 3)), rng.integers(0, 99, 400_000).astype("U6")
    attributes = {"features": rng.random((400_000, 2, 2)), "names": names}
    rows = rng.integers(0, len(points), 70_001)
    chosen = raggedpc.RaggedPointCloud(points, attributes=attributes).select(rows)
    np.testing.assert_array_equal(chosen.points, points[rows])
    for name, values in attributes.items():
        np.testing.assert_array_equal(chosen.attributes[name], values[rows], strict=True)
