"""The back ends that a conformance test runs on."""

import contextlib
from dataclasses import dataclass
from typing import Any
from unittest import mock

import numpy as np
import pytest

import raggedpc
from raggedpc._basics.devices import to_device, to_host

EMULATED = pytest.param("emulated", marks=pytest.mark.emulated)
CUDA = pytest.param("cuda", marks=pytest.mark.cuda)
ALL = ["numpy", "numba1", "numba2", EMULATED, CUDA]
NO_GPU = "no GPU"


@dataclass
class Backend:
    name: str
    device: str = "cpu"
    emulator: Any = None

    def array(self, values, dtype=None):
        return to_device(np.asarray(values, dtype), self.device)

    def cloud(self, clouds, dtype=None, attributes=None):
        """A batch from a list of (n, 3) clouds. In a flat cloud each number is x, y = z = 0."""
        clouds = [as_xyz(cloud, dtype) for cloud in clouds]
        return raggedpc.RaggedPointCloud.from_list(clouds, attributes=attributes).to(self.device)


def as_xyz(cloud, dtype=None):
    cloud = np.asarray(cloud, dtype)
    return cloud if cloud.ndim == 2 else np.pad(cloud[:, None], [(0, 0), (0, 2)])


def host(array):
    return to_host(array)


def rows(result):
    """The rows of indices of a result, or the rows of a `RaggedArray`, as lists."""
    values = host(result.indices if hasattr(result, "indices") else result.values)
    splits = host(result.row_splits)
    return [values[splits[row] : splits[row + 1]].tolist() for row in range(len(splits) - 1)]


@contextlib.contextmanager
def activated(name):
    if name == "numpy":
        with raggedpc.use_backend("numpy"):
            yield Backend(name)
    elif name.startswith("numba"):
        # Small test inputs must really be shared between the threads.
        with mock.patch("raggedpc._backends.numba.runtime.threads.MIN_WORK_PER_THREAD", 1):
            raggedpc.set_num_threads(int(name.removeprefix("numba")))
            try:
                yield Backend(name)
            finally:
                raggedpc.set_num_threads(None)
    elif name == "emulated":
        from tests import emulator

        if reason := emulator.unavailable_reason():
            pytest.skip(reason)
        # The data goes to a GPU that is not current, so every test checks that we enter it.
        with emulator.installed() as running:
            yield Backend(name, "cuda:1", running)
    else:
        yield Backend(name, f"cuda:{_gpu_count() - 1}")


def _gpu_count():
    try:
        import cupy

        count = cupy.cuda.runtime.getDeviceCount()
    except (ImportError, RuntimeError):
        count = 0
    return count or pytest.skip(NO_GPU)
