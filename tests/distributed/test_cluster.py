import multiprocessing
import os
import signal
import sys
import time

import pytest

import raggedpc
from raggedpc.distributed import poisson_sample
from tests.distributed.support import assert_holds, in_files, terrain


def test_a_local_cluster_listens_on_loopback_only(client):
    psutil = pytest.importorskip("psutil")
    for pid in (os.getpid(), *client.run(os.getpid).values()):
        sockets = psutil.Process(pid).net_connections()
        assert {item.laddr.ip for item in sockets if item.status == "LISTEN"} == {"127.0.0.1"}


def test_without_a_client_a_cluster_comes_and_goes_without_a_trace(client, tmp_path, monkeypatch):
    monkeypatch.setattr("raggedpc._basics.settings._num_threads", 1)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    environment, children = dict(os.environ), set(multiprocessing.active_children())
    pc = terrain(200)
    with raggedpc.use_backend("numpy"):
        output = poisson_sample(in_files(pc, tmp_path / "in"), tmp_path / "out.parquet", 1.0)
    assert_holds(output, pc.poisson_sample(1.0))
    assert dict(os.environ) == environment
    assert set(multiprocessing.active_children()) == children


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    (tmp_path / "in.xyz").write_text("0 0 0")
    with pytest.raises(ImportError, match=r"pip install .*\[dask\]"):
        poisson_sample(tmp_path / "in.xyz", tmp_path / "out.xyz", 1.0)


def test_a_worker_that_dask_gives_up_on_is_replaced(client):
    import dask

    def two_others():
        names = set(client.nthreads())
        return len(names) == 2 and victim not in names

    victim, pid = client.run(os.getpid).popitem()
    with dask.config.set({"distributed.deploy.lost-worker-timeout": "10ms"}):
        os.kill(pid, signal.SIGKILL)
        deadline = time.monotonic() + 120
        while not two_others() and time.monotonic() < deadline:
            time.sleep(0.1)
    assert two_others()
