"""Runs the CUDA back end, with its unmodified kernels, on the host.

::

    with tests.emulator.installed() as emulator:  # ``import cupy`` now gives the stand-in
        emulator.order = "reverse"  # or "forward", "shuffled"; the default, "varied", mixes them
        with emulator.measure(work=True) as cost:
            cloud.radius_search(0.1)
        cost.launches, cost.host_waits, cost.work, cost.max_thread_work, cost.peak_bytes

``tests.emulator.measure()`` and ``tests.emulator.current()`` reach the emulator that a fixture
installed. docs/contributing/cuda.md says what it sees and what it misses.
"""

import contextlib
import sys

from . import state
from .build import CompileError, unavailable_reason
from .kernels import KernelError
from .stand_in import MODULES
from .state import Cost, Emulator
from .streams import StreamRaceError

__all__ = [
    "CompileError",
    "Cost",
    "Emulator",
    "KernelError",
    "StreamRaceError",
    "current",
    "installed",
    "measure",
    "unavailable_reason",
]


@contextlib.contextmanager
def installed():
    """Put the stand-in in CuPy's place, and yield a fresh `Emulator`."""
    displaced = {name: sys.modules[name] for name in MODULES if name in sys.modules}
    outer, state.emulator = state.emulator, Emulator()
    sys.modules.update(MODULES)
    try:
        yield state.emulator
    finally:
        state.emulator = outer
        for name in MODULES:
            sys.modules.pop(name, None)
        sys.modules.update(displaced)


def current():
    """Return the installed `Emulator`."""
    if sys.modules.get("cupy") is not MODULES["cupy"]:
        raise RuntimeError("the emulator is not installed")
    return state.emulator


def measure(*, work=False):
    """Call `Emulator.measure` on the installed emulator."""
    return current().measure(work=work)
