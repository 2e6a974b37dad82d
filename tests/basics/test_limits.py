"""The memory and the cores that a process may really use."""

import math
import os
import types

import numpy as np
import psutil
import pytest

import raggedpc
from raggedpc import RaggedArray, RaggedPointCloud
from raggedpc._basics import container, memory

MIB, GIB = 2**20, 2**30
VERSION_2 = {
    "self": "0::/jobs/mine\n",
    "jobs/mine/memory.max": "max\n",
    "jobs/mine/cpu.max": "max 100000\n",
    "jobs/memory.max": GIB,
    "jobs/memory.current": 900 * MIB,
    "jobs/memory.stat": f"anon 1\nactive_file {37 * MIB}\ninactive_file {100 * MIB}\n",
    "jobs/cpu.max": "250000 100000\n",
}
# As in Docker: the group has the host's name, and is mounted as the root.
VERSION_1 = {
    "self": "5:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n1:name=systemd:/x\n",
    "memory/memory.limit_in_bytes": GIB,
    "memory/memory.usage_in_bytes": 900 * MIB,
    "memory/memory.stat": f"inactive_file 1\ntotal_inactive_file {137 * MIB}\n",
    "cpu/cpu.cfs_quota_us": 250_000,
    "cpu/cpu.cfs_period_us": 100_000,
}
UNLIMITED = {"self": "3:cpu:/\n", "cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100_000}


@pytest.fixture
def confine(tmp_path, monkeypatch):
    """On a machine of 6 cores with 8 GiB free."""

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(str(text))
        container.cpu_quota.cache_clear()

    monkeypatch.setattr(container, "_MOUNT", tmp_path)
    monkeypatch.setattr(container, "_MEMBERSHIP", tmp_path / "self")
    monkeypatch.setattr(psutil, "virtual_memory", lambda: types.SimpleNamespace(available=7 * GIB))
    monkeypatch.setattr(psutil, "swap_memory", lambda: types.SimpleNamespace(free=GIB))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(6), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    yield write
    container.cpu_quota.cache_clear()


@pytest.mark.parametrize(
    ("files", "free", "threads"),
    [
        (VERSION_1, 261 * MIB, 3),
        (VERSION_2, 261 * MIB, 3),
        (UNLIMITED, 8 * GIB, 6),
        ({}, 8 * GIB, 6),
    ],
)
def test_a_container_s_limits_less_its_use(confine, files, free, threads):
    confine(files)
    assert raggedpc.get_num_threads() == threads
    memory.require_memory(np.empty(0), free, "it", "")
    with pytest.raises(MemoryError, match=f"{free / GIB:.1f} GiB is free"):
        memory.require_memory(np.empty(0), free + 1, "it", "")


def test_all_that_repeats_entries_is_guarded(confine):
    wide = np.zeros((64, 2**16), np.float64)
    pc = RaggedPointCloud(np.zeros((64, 3)), attributes={"wide": wide})
    with raggedpc.use_backend("numpy"):
        everyone = pc.radius_search(1.0)
    confine(VERSION_2)
    for repeat in (
        lambda: everyone.gather(wide),
        lambda: pc.group(everyone),
        lambda: pc.select(everyone.indices),
        lambda: pc[[0] * 64],
        lambda: RaggedArray(everyone.indices, everyone.row_splits).broadcast(wide),
    ):
        with pytest.raises(MemoryError, match=r"4,096 entries .* 2\.0 GiB, and 0\.3 GiB is free"):
            repeat()


def test_another_allocator_s_reserve_counts_as_free(emulated, monkeypatch):
    """The driver calls it used, and CuPy's own pool knows nothing of it."""
    import cupy

    monkeypatch.setattr(cupy.cuda.runtime, "memGetInfo", lambda: (0, GIB))
    monkeypatch.setattr(memory, "_ALWAYS_FITS", 0)
    like = emulated.array([0])
    memory.require_memory(like, MIB, "it", "")
    with pytest.raises(MemoryError, match="it would take"):
        memory.require_memory(like, 2**70, "it", "")


def _threads_of_both(_):
    import torch

    return raggedpc.get_num_threads(), torch.get_num_threads()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_loader_s_worker_takes_as_many_threads_as_pytorch(confine):
    torch = pytest.importorskip("torch", reason="needs PyTorch")
    confine({})
    loader = torch.utils.data.DataLoader([0], num_workers=1, collate_fn=_threads_of_both)
    assert [tuple(each) for each in loader] == [(1, 1)]
    assert (raggedpc.get_num_threads(), container.cpu_quota()) == (6, math.inf)
