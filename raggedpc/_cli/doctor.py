"""``raggedpc doctor``: what is installed, whether it works, and how to mend it."""

from __future__ import annotations

import importlib
import importlib.util
import os
import platform
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata
from typing import Any

import click
import numpy as np

import raggedpc
from raggedpc._basics.devices import to_host
from raggedpc.datasets import SimulatedLidar, simulated_lidar

_REQUIRED = ("numpy", "numba", "awkward")
_EXTRAS = {
    "io": ("h5py", "laspy", "lazrs", "pyarrow", "pye57", "pyproj", "lzf", "webencodings"),
    "viz": ("k3d", "matplotlib"),
    "dask": ("dask", "distributed"),
    "torch": ("torch",),
}
_INSTALL_CUDA = 'pip install "raggedpc[cuda13]", or "raggedpc[cuda12]" for a CUDA 12 driver'
_REINSTALL = "install raggedpc again; if that does not help, report this output"
_COLOURS = {"ok": "green", "missing": "yellow", "FAILED": "red"}
# The self-test's scene is small enough for all pairs, and dense enough for long rows.
_NUM_BEAMS = 5
_RADIUS = 0.8
_NUM_SAMPLES = 8


@dataclass(frozen=True)
class _Finding:
    subject: str
    text: str
    status: str = "ok"
    remedy: str = ""

    def show(self) -> None:
        status = click.style(f"{self.status:<8}", fg=_COLOURS[self.status])
        click.echo(f"  {status}{self.subject:<10}{self.text}")
        if self.remedy:
            click.echo(f"{'':<20}To mend: {self.remedy}")


@click.command("doctor")
def command() -> None:
    """Check the installation, and test each usable back end.

    Exits with 1 if a required package is missing or a back end gives a wrong answer. A missing GPU
    or extra is reported, and is no failure.
    """
    sections = {
        "Installation": _installation,
        "Extras": _extras,
        "CUDA": _cuda,
        "Self-test on simulated sweeps (the first run compiles kernels)": _self_tests,
    }
    failures = 0
    for title, examine in sections.items():
        click.secho(title, bold=True)
        for finding in examine():
            finding.show()
            failures += finding.status == "FAILED"
    if failures:
        raise click.ClickException(f"{failures} of the checks failed; see above")


def _installation() -> list[_Finding]:
    system = f"{platform.system()} {platform.machine()}"
    findings = [
        _Finding("raggedpc", f"{raggedpc.__version__} in {raggedpc.__path__[0]}"),
        _Finding("Python", f"{platform.python_version()} on {system}"),
    ]
    for name in _REQUIRED:
        try:
            findings.append(_Finding(name, importlib.import_module(name).__version__))
        except Exception as error:  # a broken binary package can raise anything
            findings.append(_Finding(name, _brief(error), "FAILED", f"pip install -U {name}"))
    threads = f"{raggedpc.get_num_threads()} of {os.cpu_count()} cores"
    if limit := os.environ.get("OMP_NUM_THREADS"):
        threads += f" (OMP_NUM_THREADS={limit})"
    return [*findings, _Finding("threads", threads)]


def _extras() -> list[_Finding]:
    findings = []
    for extra, packages in _EXTRAS.items():
        if absent := [name for name in packages if importlib.util.find_spec(name) is None]:
            remedy = f'pip install "raggedpc[{extra}]"'
            findings.append(_Finding(extra, f"needs {', '.join(absent)}", "missing", remedy))
        else:
            findings.append(_Finding(extra, ", ".join(map(_with_version, packages))))
    return findings


def _with_version(package: str) -> str:
    try:
        return f"{package} {metadata.version(package)}"
    except metadata.PackageNotFoundError:
        return package


def _cuda() -> list[_Finding]:
    try:
        import cupy
    except Exception as error:
        return [_Finding("CuPy", _brief(error), "missing", _INSTALL_CUDA)]
    return [_Finding("CuPy", cupy.__version__), _nvrtc(cupy), *_gpus(cupy)]


def _nvrtc(cupy: Any) -> _Finding:
    try:
        return _Finding("NVRTC", "{}.{}".format(*cupy.cuda.nvrtc.getVersion()))
    except Exception as error:
        return _Finding("NVRTC", _brief(error), "missing", _INSTALL_CUDA)


def _gpus(cupy: Any) -> list[_Finding]:
    runtime = cupy.cuda.runtime
    driver, needed = runtime.driverGetVersion() // 1000, runtime.runtimeGetVersion() // 1000
    if driver == 0:
        remedy = "install the driver if you have an NVIDIA GPU; the CPU path needs none"
        return [_Finding("GPU", "no NVIDIA driver found", "missing", remedy)]
    if driver < needed:
        text = f"the driver supports CUDA {driver}, and this CuPy is for CUDA {needed}"
        remedy = 'update the driver, or for CUDA 12 replace CuPy: pip install "raggedpc[cuda12]"'
        return [_Finding("GPU", text, "missing", remedy)]
    try:
        devices = [runtime.getDeviceProperties(index) for index in range(runtime.getDeviceCount())]
    except RuntimeError as error:
        remedy = "check that nvidia-smi lists a GPU, and that CUDA_VISIBLE_DEVICES does not hide it"
        return [_Finding("GPU", _brief(error), "missing", remedy)]
    return [
        _Finding(
            f"cuda:{index}",
            f"{gpu['name'].decode()}, {gpu['totalGlobalMem'] / 2**30:.0f} GiB, "
            f"sm_{gpu['major']}{gpu['minor']}, driver for CUDA {driver}",
        )
        for index, gpu in enumerate(devices)
    ]


def _self_tests() -> Iterator[_Finding]:
    gpus = [finding.subject for finding in _cuda() if finding.subject.startswith("cuda:")]
    scene = simulated_lidar(num_beams=_NUM_BEAMS)
    try:
        expected = _answers(scene, "numpy", "cpu")
        _check_all_pairs(scene.clouds, expected["radius_search"][0])
    except Exception as error:
        yield _Finding("numpy", _brief(error), "FAILED", _REINSTALL)
        return
    yield _Finding("numpy", "radius_search equals a test of all pairs")
    yield _compare("numba", scene, "cpu", expected, remedy="pip install -U numba")
    for gpu in gpus:
        yield _compare(gpu, scene, gpu, expected, remedy=_INSTALL_CUDA)


def _answers(scene: SimulatedLidar, backend: str, device: str) -> dict[str, list[Any]]:
    clouds, boxes = scene.clouds.to(device), scene.boxes.to(device)
    with raggedpc.use_backend(backend):
        neighbors = clouds.radius_search(_RADIUS)
        sample = clouds.poisson_sample(_RADIUS)
        pooled = clouds.roi_pool(boxes, _NUM_SAMPLES)
    answers = {
        "radius_search": (neighbors.indices, neighbors.row_splits),
        "poisson_sample": (sample.source_indices, sample.row_splits),
        "roi_pool": (pooled.indices, pooled.counts, pooled.points),
    }
    return {name: [to_host(array) for array in arrays] for name, arrays in answers.items()}


def _check_all_pairs(clouds: raggedpc.RaggedPointCloud, indices: Any) -> None:
    found = []
    for start, points in zip(clouds.row_splits[:-1], clouds.to_list(), strict=True):
        x, y, z = ((axis[:, None] - axis) ** 2 for axis in points.T)
        found.append(start + np.nonzero((x + y) + z <= np.float32(_RADIUS) ** 2)[1])
    if not np.array_equal(indices, np.concatenate(found)):
        raise RuntimeError("radius_search differs from a test of all pairs")


def _compare(
    subject: str, scene: SimulatedLidar, device: str, expected: dict[str, list[Any]], remedy: str
) -> _Finding:
    try:
        answers = _answers(scene, "numba", device)
    except Exception as error:
        return _Finding(subject, _brief(error), "FAILED", remedy)
    wrong = [
        name for name in answers if not all(map(np.array_equal, answers[name], expected[name]))
    ]
    if wrong:
        return _Finding(subject, f"differs from NumPy in {', '.join(wrong)}", "FAILED", _REINSTALL)
    return _Finding(subject, f"{', '.join(answers)} equal the NumPy twins")


def _brief(error: Exception) -> str:
    lines = [line.strip() for line in str(error).splitlines() if any(map(str.isalpha, line))]
    return ": ".join([type(error).__name__, *lines[:1]])
