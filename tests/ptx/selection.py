"""Runs the few tests that reach every public operation and every kernel, with CuPy on the host.

::

    python -m tests.ptx.selection   # fails if a test does, or if no test launches some kernel
"""

import sys

import pytest

from tests import ptx
from tests.cuda.cuda_kernels import package_kernels
from tools.gpu_check import tests_of_every_kernel

ON_THE_DEVICE = ("-m", "cuda or ptx")


def selected_tests():
    return ["tests/cuda/test_operations.py", *tests_of_every_kernel()]


def unlaunched(cost):
    launched = {instantiation.partition("<")[0] for instantiation in cost.kernels}
    return sorted(f"{k.file}:{k.name}" for k in package_kernels() if k.name not in launched)


def main(arguments):
    with ptx.install().measure() as cost:
        status = pytest.main(["-q", *ON_THE_DEVICE, *selected_tests(), *arguments])
    if missed := unlaunched(cost):
        print(f"Under the real CuPy no selected test launches {', '.join(missed)}.")
        print("Add a line to tests/cuda/operations.py, or a test to tests/sanitized_tests.txt.")
    return status or int(bool(missed))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
