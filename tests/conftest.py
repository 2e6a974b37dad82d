import collections
import os

import pytest
from hypothesis import HealthCheck, settings

from tests import backends, ptx, scans

# A test must run the compiled code, whatever the cache holds. numba/test_first_call.py does not.
os.environ["RAGGEDPC_BACKGROUND_COMPILE"] = "0"

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("RAGGEDPC_EXAMPLES", "25")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(params=backends.ALL)
def backend(request):
    """Runs a test on every back end."""
    with backends.activated(request.param) as active:
        yield active


@pytest.fixture(params=[backends.EMULATED])
def emulated(request):
    """The emulated CUDA back end alone, for tests that count launches, waits or work."""
    with backends.activated(request.param) as active:
        yield active


@pytest.fixture
def ptx_device():
    """The device under the real CuPy on the host, for tests that are marked `ptx`."""
    return ptx.install()


def pytest_addoption(parser):
    parser.addoption("--ptx", action="store_true", help="run the real CuPy on the host, from PTX")


def pytest_configure(config):
    if config.getoption("--ptx"):
        ptx.install()


def pytest_collection_modifyitems(config, items):
    """Tests marked `ptx` need a process of their own. cuda/test_real_cupy.py starts those."""
    if not ptx.is_installed():
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("ptx")])
        items[:] = [item for item in items if not item.get_closest_marker("ptx")]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    _fail_unexpected_skip(report)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    _fail_unexpected_skip(report)
    return report


def _fail_unexpected_skip(report):
    """With RAGGEDPC_NO_SKIPS set, as in CI, only what CI cannot install excuses a test."""
    if report.skipped and os.environ.get("RAGGEDPC_NO_SKIPS"):
        reason = _reason_to_skip(report)
        if not reason.endswith((backends.NO_GPU, scans.NO_SCANS)):
            report.outcome = "failed"
            report.longrepr = f"skipped, though only a GPU or the scans may be missing: {reason}"


def _reason_to_skip(report):
    reason = report.longrepr[-1] if isinstance(report.longrepr, tuple) else report.longrepr
    return str(reason).removeprefix("Skipped: ")


def pytest_terminal_summary(terminalreporter):
    """A line for each reason, where pytest's own `-rs` gives one for each test."""
    reasons = collections.Counter(map(_reason_to_skip, terminalreporter.stats.get("skipped", ())))
    for reason, count in reasons.most_common():
        terminalreporter.write_line(f"skipped {count}: {reason}")
