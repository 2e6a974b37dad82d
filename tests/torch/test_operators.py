"""Every operator that the functions and their gradients call, on the arguments that it gets."""

import numpy as np
import pytest

pytest.importorskip("torch")

import torch
from torch.utils._python_dispatch import TorchDispatchMode

import raggedpc
from raggedpc._basics.devices import on_device
from raggedpc.torch._library import BODIES
from tests import backends
from tests.backends import host
from tests.torch.cases import FUNCTIONS, differentiable, leaf, random_batch

# Those that check numbers or learn a size. The others must never make the host wait.
WAITS = {
    **dict.fromkeys(("checked_indices", "checked_splits", "to_dense"), 1),
    "interpolation_weights": 4,
    "nearest": 6,
    "box_cells": 2,
}


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = {}

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        if function.namespace == "raggedpc":
            kinds = tuple(x if x is None or isinstance(x, str) else "" for x in arguments)
            self.calls.setdefault(function._opname, {})[kinds] = arguments
        return function(*arguments, **(keywords or {}))


@pytest.fixture(scope="module")
def calls():
    """From each operator's name to its arguments, once for each of its options."""
    with raggedpc.use_backend("numpy"), Recorder() as recorder:
        for name in FUNCTIONS:
            function, shape = differentiable(random_batch(7, 0, 4), name)
            function(leaf("cpu", *shape)).square().sum().backward()
    return {name: list(each.values()) for name, each in recorder.calls.items()}


def converted(arguments, convert):
    return [convert(x.detach()) if isinstance(x, torch.Tensor) else x for x in arguments]


@pytest.mark.parametrize("name", BODIES)
def test_opcheck(calls, name):
    arguments = converted(calls[name][-1], torch.clone)
    has_gradient = not name.startswith(("box_cells", "checked", "interpolation", "nearest"))
    arguments[0].requires_grad_(has_gradient)
    with raggedpc.use_backend("numpy"):
        torch.library.opcheck(getattr(torch.ops.raggedpc, name).default, tuple(arguments))


@pytest.mark.parametrize("how", ["sum", "mean", "max"])
@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int32, torch.bfloat16])
def test_the_compiler_is_told_each_dtype(dtype, how):
    arguments = (torch.ones(3, 2, dtype=dtype), torch.tensor([0, 1, 3]), None, how, 0)
    with raggedpc.use_backend("numpy"):
        real = torch.ops.raggedpc.reduce(*arguments)
    assert (
        torch.ops.raggedpc.reduce(*converted(arguments, lambda x: x.to("meta"))).dtype == real.dtype
    )


@pytest.mark.parametrize("gpu", [backends.EMULATED, backends.CUDA])
@pytest.mark.parametrize("name", BODIES)
def test_a_gpu_gives_the_cpu_s_answer(calls, name, gpu):
    """On CuPy arrays, so it needs no CUDA tensors."""

    def results(arguments, convert):
        found = BODIES[name](*converted(arguments, convert))
        return found if isinstance(found, tuple) else (found,)

    for arguments in calls[name]:
        with raggedpc.use_backend("numpy"):
            expected = results(arguments, lambda x: x.contiguous().numpy())
        with backends.activated(gpu) as active, on_device(active.device):
            found = results(arguments, lambda x: active.array(x.contiguous().numpy()))
            for ours, twins in zip(found, expected, strict=True):
                if name in ("softmax", "splat"):  # the GPU's own exp, and its own order of a sum
                    np.testing.assert_allclose(host(ours), twins, rtol=1e-14, strict=True)
                else:
                    np.testing.assert_array_equal(host(ours), twins, strict=True)


@pytest.mark.parametrize("name", BODIES)
def test_waits_for_the_gpu(calls, emulated, name):
    def move(tensor):
        is_number = tensor.is_floating_point() and tensor.shape in ((), (3,))
        array = tensor.contiguous().numpy()
        return array if is_number and name in ("devoxelize", "splat") else emulated.array(array)

    for arguments in calls[name]:
        arrays = converted(arguments, move)
        with on_device(emulated.device), emulated.emulator.measure() as cost:
            BODIES[name](*arrays)
        assert cost.host_waits <= WAITS.get(name, 0)
