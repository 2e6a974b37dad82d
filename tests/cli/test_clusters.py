"""--workers and --scheduler, on clusters that these tests start on the loopback interface."""

from pathlib import Path

import pytest

import raggedpc
from tests.cli.support import invoke, statuses
from tests.io.support import assert_same, listing, needs_io_extra

distributed = pytest.importorskip("distributed", reason="the dask extra is not installed")
pytestmark = needs_io_extra

LINE = "process scans -o out --random 4,seed=1"


def check_a_run_with_a_bad_file(options):
    Path("scans/bad.bin").write_bytes(b"short")
    assert statuses(f"{LINE} {options}", code=1) == ["written", "written", "failed", "written"]
    assert_same(raggedpc.read("out"), raggedpc.read("scans/?.bin").random_sample(4, seed=1))
    assert len(listing(Path("out"))) == 6
    assert statuses(LINE, code=1) == ["skipped", "skipped", "failed", "skipped"]


def test_workers():
    check_a_run_with_a_bad_file("--workers 2")


def test_a_scheduler_does_the_work_and_is_left_running():
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs=quiet,
    ) as cluster:
        check_a_run_with_a_bad_file(f"--scheduler {cluster.scheduler_address}")
        assert cluster.workers[0].state.executed_count == 4
        invoke(f"convert scans/a.bin -o a.ply --scheduler {cluster.scheduler_address}")
        assert cluster.workers[0].state.executed_count == 5
