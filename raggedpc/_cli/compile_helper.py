"""The process that compiles what other processes have asked for, and then exits."""

import contextlib
import importlib
import os

import raggedpc
from raggedpc._backends.numba.runtime import requests
from raggedpc._cli.warm_up import WARM_UPS, sample_batch

_NICENESS = 10


def main() -> None:
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    with raggedpc.use_backend("numba"):
        for request in requests.serve():
            # Whoever asked compiles it in the end, and then sees the error.
            with contextlib.suppress(Exception):
                module = importlib.import_module(request.module)
                getattr(module, request.kernel).compile(request.signature)
            with contextlib.suppress(Exception):
                WARM_UPS[request.primitive](sample_batch(request.dtype))


if __name__ == "__main__":
    main()
