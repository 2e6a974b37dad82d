"""Removes each barrier of the kernels in turn, and names a test that then fails.

::

    python -m tests.ptx.barriers                             # until every barrier has its test
    python -m tests.ptx.barriers tests/ops/test_knn.py -k tie   # with these tests alone

Nothing is compiled for it: the running kernel passes over the barrier. A barrier that no test
misses is needless, or lacks a test.
"""

import faulthandler
import os
import re
import sys

import pytest
from _pytest.runner import runtestprotocol

from raggedpc._backends.cuda import launcher
from tests import ptx

from .selection import ON_THE_DEVICE, selected_tests

# Those with a vote, such as __syncthreads_or, give a value and cannot be left out.
_BARRIER = re.compile(r"__sync(threads|warp)\(")


def source_lines():
    """The code of each line of the kernels, by a name such as "knn.cu:12"."""
    return {
        f"{path.name}:{number}": line.partition("//")[0].strip()
        for path in sorted(launcher.source_folder().glob("*.cu*"))
        for number, line in enumerate(path.read_text().splitlines(), start=1)
    }


class Remover:
    """A pytest plugin that runs each test once more for each barrier in it that has no test yet."""

    def __init__(self, device):
        self._device, self._lines = device, source_lines()
        self.unreached = {name for name, code in self._lines.items() if _BARRIER.search(code)}
        self.escaped, self.caught = set(), {}

    def _barrier_at(self, site):
        """Each call of a one-line wrapper, such as a team's `wait`, is a barrier of its own."""
        is_wrapper = "__device__" in self._lines[site[0]]
        return " in ".join(site[: 1 + is_wrapper])

    def try_test(self, name, passes):
        with self._device.measure() as cost:
            if not passes():
                raise RuntimeError(f"{name} fails with all its barriers")
        sites = {site: self._barrier_at(site) for site in cost.barriers if site}
        self.unreached -= {site[0] for site in sites}
        self.escaped |= set(sites.values()) - self.caught.keys()
        for barrier in sorted(self.escaped & set(sites.values())):
            if not self._passes_without({site for site in sites if sites[site] == barrier}, passes):
                self.escaped.remove(barrier)
                self.caught[barrier] = name
                print(f"{barrier:45} is missed by {name}", flush=True)

    def _passes_without(self, sites, passes):
        """In a child, since a kernel that reads an index too early may crash its process."""
        if child := os.fork():
            return os.waitpid(child, 0)[1] == 0
        try:
            faulthandler.disable()
            self._device._process, self._device.removed_barriers = os.getpid(), sites
            os._exit(int(not passes()))
        finally:
            os._exit(1)

    def pytest_runtestloop(self, session):
        first = tuple(selected_tests())
        for item in sorted(session.items, key=lambda item: not item.nodeid.startswith(first)):
            self.try_test(item.nodeid, lambda item=item: _passes(item))
            if not self.unreached and not self.escaped:
                break
        return True


def _passes(item):
    return not any(report.failed for report in runtestprotocol(item, log=False))


def main(arguments):
    remover = Remover(ptx.install())
    status = pytest.main(["-q", "--tb=no", *ON_THE_DEVICE, *arguments], plugins=[remover])
    if status:
        return status
    for barrier in sorted(remover.escaped):
        print(f"{barrier:45} ESCAPES: every test passes without it")
    for barrier in sorted(remover.unreached):
        print(f"{barrier:45} ESCAPES: no test reaches it")
    return int(bool(remover.escaped or remover.unreached))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
