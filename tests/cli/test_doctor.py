import configparser
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from raggedpc import RaggedPointCloud
from raggedpc._basics.settings import cpu_backend

CliRunner = pytest.importorskip("click.testing").CliRunner

from raggedpc._cli import main  # noqa: E402
from raggedpc._cli.doctor import _EXTRAS  # noqa: E402


def doctor():
    result = CliRunner().invoke(main, ["doctor"], catch_exceptions=False)
    return result.exit_code, " ".join(result.output.split())


def fake_cupy(monkeypatch, *, driver, num_devices=0):
    """A CuPy that answers questions about the machine, and can hold no data."""

    def count_devices():
        if not num_devices:
            raise RuntimeError("cudaErrorNoDevice")
        return num_devices

    def no_device(*_):
        raise RuntimeError("cudaErrorDevicesUnavailable")

    gpu = {"name": b"Mock GPU", "totalGlobalMem": 2**33, "major": 8, "minor": 6}
    runtime = SimpleNamespace(
        driverGetVersion=lambda: driver,
        runtimeGetVersion=lambda: 13000,
        getDeviceCount=count_devices,
        getDevice=lambda: 0,
        getDeviceProperties=lambda _: gpu,
    )
    nvrtc = SimpleNamespace(getVersion=lambda: (13, 0))
    cuda = SimpleNamespace(runtime=runtime, nvrtc=nvrtc, Device=no_device)
    cupy = SimpleNamespace(__version__="14.0", ndarray=type("ndarray", (), {}), cuda=cuda)
    monkeypatch.setitem(sys.modules, "cupy", cupy)


def test_a_healthy_installation():
    pytest.importorskip("awkward")
    status, output = doctor()
    assert status == 0, output
    assert "ok numpy radius_search equals a test of all pairs" in output
    assert "ok numba radius_search, poisson_sample, roi_pool equal the NumPy twins" in output
    assert "ok threads" in output


def test_every_package_of_the_io_extra_is_checked():
    setup = configparser.ConfigParser()
    setup.read(Path(__file__).parents[2] / "setup.cfg")
    required = setup["options.extras_require"]["io"].replace("python-neo-", "")
    assert {*re.findall(r"^\w+", required, re.M)} == {*_EXTRAS["io"]}


def test_missing_extras_say_what_to_install(monkeypatch):
    for name in ("cupy", "laspy"):
        monkeypatch.setitem(sys.modules, name, None)
    _, output = doctor()
    assert 'pip install "raggedpc[cuda13]"' in output
    assert 'pip install "raggedpc[io]"' in output
    assert "FAILED io" not in output
    assert "FAILED CuPy" not in output


def test_a_missing_requirement_fails(monkeypatch):
    monkeypatch.setitem(sys.modules, "awkward", None)
    status, output = doctor()
    assert status == 1
    assert "pip install -U awkward" in output


@pytest.mark.parametrize(
    ("driver", "expected"),
    [(0, "no NVIDIA driver"), (12040, "raggedpc[cuda12]"), (13000, "CUDA_VISIBLE_DEVICES")],
)
def test_each_reason_for_no_gpu_has_its_remedy(monkeypatch, driver, expected):
    fake_cupy(monkeypatch, driver=driver)
    _, output = doctor()
    assert "ok NVRTC 13.0 missing GPU" in output
    assert expected in output
    assert "cuda:0" not in output


def test_a_gpu_that_is_listed_but_does_not_work_fails(monkeypatch):
    fake_cupy(monkeypatch, driver=13000, num_devices=1)
    status, output = doctor()
    assert status == 1
    assert "Mock GPU, 8 GiB, sm_86" in output
    assert "FAILED cuda:0 RuntimeError: cudaErrorDevicesUnavailable" in output


@pytest.mark.parametrize(
    ("backend", "method", "expected"),
    [
        ("numba", "poisson_sample", "FAILED numba differs from NumPy in poisson_sample"),
        ("numba", "radius_search", "FAILED numba differs from NumPy in radius_search"),
        ("numpy", "radius_search", "differs from a test of all pairs"),
    ],
)
def test_a_wrong_answer_fails(monkeypatch, backend, method, expected):
    right = getattr(RaggedPointCloud, method)

    def wrong(self, radius):
        return right(self, radius * 1.1 if cpu_backend() == backend else radius)

    monkeypatch.setattr(RaggedPointCloud, method, wrong)
    status, output = doctor()
    assert status == 1
    assert expected in output
