"""Runs any module with the real CuPy on the host. That is no GPU run, and gives no timing.

::

    python -m tests.ptx raggedpc demo --backend cuda sweep.bin
    python -m tests.ptx --unless-gpu raggedpc doctor
"""

import argparse
import runpy
import sys

from tests import ptx


def has_gpu():
    """This leaves CuPy itself unimported, so that the host can still take the GPU's place."""
    try:
        from cupy_backends.cuda.api import runtime

        return runtime.getDeviceCount() > 0
    except (ImportError, RuntimeError):
        return False


def main():
    parser = argparse.ArgumentParser("python -m tests.ptx", description=__doc__.partition("\n")[0])
    parser.add_argument("--unless-gpu", action="store_true", help="use a GPU if there is one")
    parser.add_argument("module", help="as for python -m")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    if not (options.unless_gpu and has_gpu()):
        if reason := ptx.unavailable_reason():
            sys.exit(reason)
        ptx.install()
    sys.argv[1:] = options.arguments
    runpy.run_module(options.module, run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
