"""Every Numba kernel against its twin, in few calls: `make test-arm` runs this under qemu."""

import numpy as np
import pytest

import raggedpc
from raggedpc._ops import gather, reduce_rows, softmax_rows
from tests import backends
from tests.safety import calls, kernel_inputs
from tests.safety.bits import bits_of

# Their sums are in each back end's own order.
OWN_ORDER = ("trilinear_splat",)


def on_both(run):
    with backends.activated("numba2"), raggedpc.use_backend("numba"):
        compiled = run()
    with raggedpc.use_backend("numpy"):
        return compiled, run()


@pytest.mark.parametrize("name", ["sizes around a vector's", "a lattice"])
def test_every_public_call(name, tmp_path):
    world = calls.make_world(kernel_inputs.SCENES[name], "cpu", tmp_path)
    for call in calls.all_calls(world, with_torch=False):
        if not call.is_repeatable or call.label.endswith((".to_scipy", ".to_table", ".pin_memory")):
            continue
        compiled, twin = on_both(lambda call=call: call.run(world))
        if call.label.endswith(OWN_ORDER):
            np.testing.assert_allclose(compiled, twin, rtol=1e-5, atol=1e-6)
        else:
            assert bits_of(compiled) == bits_of(twin), call.label


def test_the_kernels_that_only_some_inputs_take():
    compiled, twin = on_both(lambda: list(map(bits_of, kernel_inputs.rare_results())))
    assert [at for at, bits in enumerate(compiled) if bits != twin[at]] == []


@pytest.mark.parametrize("channels", [1, 9])
def test_the_kernels_behind_the_gradients(channels):
    """Directly, as PyTorch is too large to bring along. Whole numbers add up alike in any order."""
    rng = np.random.default_rng(0)
    values = rng.integers(-4, 5, (300, channels)).astype(np.float32)
    indices, splits = rng.integers(300, size=300), np.array([0, 1, 1, 40, 300])

    def run():
        weights = softmax_rows.softmax(values, splits)
        return (
            *(weights, softmax_rows.gradient(values, weights, splits)),
            gather.adjoint(values, indices, 300),
            *reduce_rows.extremes_and_winners(values, splits, indices, "max", 0),
        )

    compiled, twin = on_both(run)
    assert bits_of(compiled) == bits_of(twin)


def test_each_kernel_has_run():
    """It comes last."""
    assert kernel_inputs.kernels_that_have_not_run() == []
