"""On an empty cache a twin answers, and one helper process compiles."""

import contextlib
import os
import pkgutil
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

import raggedpc
from raggedpc import _backends
from raggedpc._backends import protocol, stand_in
from raggedpc._backends.numpy.sort_rows import sort_rows
from raggedpc._backends.protocol.pairs import Pairs
from raggedpc._basics import patience
from tests.safety import calls
from tests.safety.bits import bits_of

warm_up = pytest.importorskip("raggedpc._cli.warm_up")  # It needs click.
pytestmark = pytest.mark.skipif(os.name != "posix", reason="it needs fork and signals")
SCRIPT = """
import os, sys, numpy, raggedpc
from numba.core.dispatcher import Dispatcher
from raggedpc._backends.numba.reduce_rows import folds

def call():
    values = numpy.float32([1, 2, 4])
    assert raggedpc.RaggedArray(values, [0, 1, 3]).sum().tolist() == [1, 6]

def report():
    stats = [each.stats for each in vars(folds).values() if isinstance(each, Dispatcher)]
    stats = [each for each in stats if each.cache_path]
    loaded, compiled = any(s.cache_hits for s in stats), any(s.cache_misses for s in stats)
    print("compiled" if compiled else "loaded" if loaded else "twin", flush=True)
"""


class Machine:
    """New processes that share one empty cache."""

    def __init__(self, folder):
        self.folder = folder
        self.environment = os.environ | {"NUMBA_CACHE_DIR": str(folder), patience.SETTING: "1"}

    def start(self, script="call(); report()", prefix=(), **variables):
        command = [*prefix, sys.executable, "-W", "error::ResourceWarning", "-c", SCRIPT + script]
        environment = self.environment | variables
        return subprocess.Popen(command, env=environment, cwd=self.folder, stdout=-1, stderr=-1)

    def run(self, *arguments, **variables):
        return output_of(self.start(*arguments, **variables))

    def helpers(self):
        found = []
        for process in psutil.process_iter(["cmdline"]):
            with contextlib.suppress(psutil.Error):
                is_helper = "raggedpc._cli.compile_helper" in (process.info["cmdline"] or ())
                if is_helper and process.environ()["NUMBA_CACHE_DIR"] == str(self.folder):
                    found.append(process)
        return found

    def hurry(self):
        """A helper gives way to other work, of which a test run has plenty."""
        for helper in self.helpers():
            with contextlib.suppress(psutil.Error):
                helper.nice(0)

    def wait_until(self, condition):
        deadline = time.monotonic() + 240
        while not condition():
            assert time.monotonic() < deadline
            self.hurry()
            time.sleep(0.1)

    def kernel_locks(self):
        return list(self.folder.rglob("folds*.lock"))


def output_of(process):
    output, errors = process.communicate(timeout=240)
    assert (process.returncode, errors.decode()) == (0, "")
    return output.decode().split()


@pytest.fixture
def machine(tmp_path):
    yield (machine := Machine(tmp_path))
    for helper in machine.helpers():
        with contextlib.suppress(psutil.Error):
            helper.kill()


def test_processes_and_their_forks_share_one_helper_which_outlives_them_and_ends(machine):
    forking = "call(); child = os.fork(); call(); report(); os.wait() if child else os._exit(0)"
    processes = [machine.start("import warnings; warnings.simplefilter('ignore'); " + forking)]
    processes += [machine.start() for _ in range(2)]
    seen = set()
    machine.wait_until(
        lambda: seen.update(machine.helpers()) or None not in [each.poll() for each in processes]
    )
    answers = [answer for process in processes for answer in output_of(process)]
    assert ("twin" in answers, "compiled" in answers, len(answers)) == (True, False, 4)
    machine.wait_until(lambda: seen.update(machine.helpers()) or not machine.helpers())
    assert len(seen) == 1
    assert machine.run() == ["loaded"]


def test_a_killed_helper_is_followed_by_another_and_a_running_program_speeds_up(machine):
    assert machine.run() == ["twin"]
    machine.wait_until(machine.kernel_locks)
    (helper,) = machine.helpers()
    helper.send_signal(signal.SIGKILL)
    machine.wait_until(lambda: not machine.helpers())
    loop = "import time\nwhile not any(getattr(k, 'signatures', 0) for k in vars(folds).values()):"
    program = machine.start(f"{loop} call(); time.sleep(0.2)\nreport()")
    machine.wait_until(lambda: program.poll() is not None)
    assert output_of(program) == ["loaded"]


def test_those_that_wait_compile_once_between_them(machine):
    chosen = "with raggedpc.use_backend('numba'): call(); report()"
    processes = [machine.start(chosen), machine.start(chosen)]
    processes.append(machine.start(**{patience.SETTING: "0"}))
    assert sorted(map(output_of, processes)) == [["compiled"], ["loaded"], ["loaded"]]
    assert not list(machine.folder.rglob("requests"))


FORK_WHILE_COMPILING = """
import faulthandler, threading, time, warnings
from raggedpc._backends.numba.runtime.compiling import _compile

def compile_slowly(signature):
    has_begun.set()
    time.sleep(0.5)

warnings.simplefilter("ignore")
has_begun = threading.Event()
threading.Thread(target=_compile, args=(folds._fold_single, compile_slowly, ())).start()
has_begun.wait()
faulthandler.dump_traceback_later(20, exit=True)
print(os.wait()[1]) if os.fork() else os._exit(0)
"""


def test_a_fork_while_another_thread_holds_a_kernels_lock(machine):
    assert machine.run(FORK_WHILE_COMPILING) == ["0"]


def test_a_read_only_cache_is_read_and_what_it_lacks_is_compiled(machine):
    package = machine.folder / "raggedpc"
    shutil.copytree(
        Path(raggedpc.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    variables = {"NUMBA_CACHE_DIR": "", "XDG_CACHE_HOME": str(package / "home")}
    # Otherwise root could write there all the same.
    bound = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []

    def run_read_only():
        subprocess.run(["chmod", "-R", "a-w", package], check=True)
        try:
            return machine.run(prefix=bound, **variables)
        finally:
            subprocess.run(["chmod", "-R", "u+w", package], check=True)

    assert run_read_only() == ["compiled"]
    assert machine.run(**variables, **{patience.SETTING: "0"}) == ["compiled"]
    assert run_read_only() == ["loaded"]


@pytest.fixture
def empty_cache(monkeypatch):
    """In this process: no kernel is ready unless it is waited for. It lists the requests."""
    real, asked = stand_in.load, []

    class Uncompiled:
        def __init__(self, module):
            self.module = module

        def __getattr__(self, name):
            if patience.has_stand_in.get():
                raise patience.NotCompiledError(None, None)
            return getattr(real("numba", self.module), name)

    monkeypatch.setattr(
        stand_in, "load", lambda b, m: Uncompiled(m) if b == "numba" else real(b, m)
    )
    monkeypatch.setattr(stand_in.StandIn, "_request", lambda s, *_: not asked.append(s._primitive))
    monkeypatch.setattr(stand_in, "_seconds_spent", 0.0)
    monkeypatch.setattr(stand_in, "_MOST_SECONDS_IN_ALL", np.inf)
    return asked


def test_every_public_call_has_the_same_bits_from_a_twin(empty_cache, tmp_path):
    clouds = [np.random.default_rng(size).random((size, 3), np.float32) for size in (300, 0, 70)]
    world = calls.make_world(clouds, "cpu", tmp_path)
    every = [call for call in calls.all_calls(world, with_torch=False) if call.is_repeatable]
    every.append(calls.Call("any order", lambda w: w["pc"].radius_search(0.3, order="any"), ()))
    for call in every:
        found = bits_of(call.run(world))
        with raggedpc.use_backend("numba"):
            expected = bits_of(call.run(world))
        assert found == expected, call.label
    assert {"knn", "radius_search", "cluster", "local_geometry", "boxes"} <= set(empty_cache)


@pytest.mark.parametrize("limit", ["_MOST_ROWS", "_MOST_TWIN_SECONDS", "_MOST_SECONDS_IN_ALL"])
def test_a_long_job_waits_for_compiled_code(empty_cache, monkeypatch, limit):
    from raggedpc._backends.numba import radius_search

    index = raggedpc.RaggedPointCloud(np.eye(3, dtype=np.float32)).build_index(1.5)
    compiled, real = [], radius_search.radius_search
    monkeypatch.setattr(radius_search, "radius_search", lambda *a: compiled.append(1) or real(*a))
    assert (index.radius_search().counts.tolist(), compiled) == ([3, 3, 3], [])
    monkeypatch.setattr(stand_in, limit, -1)
    assert (index.radius_search().counts.tolist(), compiled) == ([3, 3, 3], [1])


@pytest.mark.parametrize(
    "primitive",
    [
        *("box_overlap", "cluster", "farthest_point_sample", "knn", "local_geometry"),
        *("plane_votes", "poisson_sample", "radius_search", "raster", "wide_search"),
    ],
)
def test_a_twin_whose_work_can_outgrow_its_input_gives_up(monkeypatch, primitive):
    monkeypatch.setattr(warm_up, "_POINTS", 3000)
    batch = warm_up.sample_batch.__wrapped__("float32")
    is_late = patience.twin_for_at_most(-1)
    with raggedpc.use_backend("numpy"), is_late, pytest.raises(patience.TooLateError):
        warm_up.WARM_UPS[primitive](batch)


def test_a_users_timeout_during_a_twins_answer_reaches_the_user(empty_cache, monkeypatch):
    def ring(*_):
        raise TimeoutError("as from a handler of SIGALRM")

    monkeypatch.setattr("raggedpc._backends.numpy.reduce_rows.reduce_rows", ring)
    with pytest.raises(TimeoutError, match="SIGALRM"):
        raggedpc.RaggedArray(np.float32([1, 2, 4]), [0, 1, 3]).sum()


def test_a_twin_that_runs_out_of_memory_leaves_each_score_with_its_index():
    class Unreadable(np.ndarray):
        def __getitem__(self, key):
            if isinstance(key, np.ndarray):
                raise MemoryError
            return super().__getitem__(key)

        def __ror__(self, other):
            return other | np.asarray(self)

    pairs = Pairs(np.array([2, 0, 1]).view(Unreadable), np.array([0, 3]), np.array([2.0, 0, 1]))
    with pytest.raises(MemoryError):
        sort_rows(pairs, by_score=False)
    assert pairs.scores.tolist() == pairs.indices.tolist()


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_wait_is_explained_once_to_whoever_watches(monkeypatch, capsys, is_terminal):
    for name, value in {"_has_told": False, "_waited": 0.0, "_SILENT_SECONDS": 0.3}.items():
        monkeypatch.setattr(patience, name, value)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    for _ in range(8):
        with patience.explained_wait():
            time.sleep(0.1)
    assert capsys.readouterr().err.count("`raggedpc compile`") == is_terminal


def test_each_primitive_has_a_warm_up_that_reaches_it(monkeypatch):
    monkeypatch.setattr(warm_up, "_POINTS", 3000)
    reached, real = set(), stand_in.load
    monkeypatch.setattr(_backends, "load", lambda b, module: reached.add(module) or real(b, module))
    protocols = {module.name for module in pkgutil.iter_modules(protocol.__path__)}
    assert warm_up.WARM_UPS.keys() == protocols - {"ball", "pairs"} >= stand_in.IDENTICAL
    for primitive, run in warm_up.WARM_UPS.items():
        reached.clear()
        with raggedpc.use_backend("numpy"):
            run(warm_up.sample_batch.__wrapped__("float32"))
        assert primitive in reached
