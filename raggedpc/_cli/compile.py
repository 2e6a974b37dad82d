"""``raggedpc compile``: fill the cache of CPU kernels."""

import os
import time

import click

import raggedpc
from raggedpc._basics import patience
from raggedpc._cli.warm_up import WARM_UPS, sample_batch

_DTYPES = ("float32", "float64")


@click.command("compile")
@click.option(
    "--dtype",
    "dtypes",
    type=click.Choice(_DTYPES),
    multiple=True,
    default=_DTYPES,
    help="Of the points. Sweeps are float32, and LAS and text are float64.",
)
def command(dtypes: tuple[str, ...]) -> None:
    """Compile the CPU kernels now, as when building a container's image."""
    from raggedpc._backends.numba.runtime.caching import Cache  # Here, so that --help stays quick.

    folder = Cache(sample_batch.__wrapped__).cache_path
    if not os.access(folder, os.W_OK):
        raise OSError(f"{folder} is not writable; set NUMBA_CACHE_DIR to a folder that is")
    patience.consider_told()
    with raggedpc.use_backend("numba"):
        for dtype in dtypes:
            for primitive, warm_up in WARM_UPS.items():
                start = time.perf_counter()
                warm_up(sample_batch(dtype))
                click.echo(f"{primitive}, {dtype}: {time.perf_counter() - start:.1f} s")
