"""Every public operation gives the CPU's answer under the real CuPy, and compiles only once."""

import functools
import inspect

import pytest

import raggedpc
from raggedpc._basics.devices import on_device
from tests import backends
from tests.cuda.operations import OPERATIONS, assert_as_on_the_cpu, batch, contents

# Their work is the host's: settings, files, pictures, and copies for other libraries.
HOST_MODULES = ("raggedpc._basics.settings", "raggedpc._io", "raggedpc._cloud.viewing")
HOST_METHODS = {"from_awkward", "from_table", "pin_memory", "to_awkward", "to_scipy", "to_table"}

# CuPy compiles some reductions anew for each class of sizes. The last is past the direct paths.
FIRST, *OTHERS = [(40, 0, 20), (50, 70), (150, 20, 0, 130), (2200, 100)]


def function_named(name):
    member = functools.reduce(getattr, name.partition(",")[0].split("."), raggedpc)
    return getattr(member, "__func__", member)


def public_operations():
    for name in raggedpc.__all__:
        owner = getattr(raggedpc, name)
        members = dir(owner) if isinstance(owner, type) else ()
        yield name
        yield from (f"{name}.{member}" for member in members if not member.startswith("_"))


def unlisted(listed):
    """A method that several classes inherit need be listed for only one."""
    functions = {function_named(name) for name in listed}
    return [
        name
        for name in public_operations()
        if inspect.isfunction(function := function_named(name))
        and function not in functions
        and not function.__module__.startswith(HOST_MODULES)
        and function.__name__ not in HOST_METHODS
    ]


def test_every_public_operation_is_listed():
    assert not unlisted(OPERATIONS), "add a line for each to tests/cuda/operations.py"
    assert unlisted(OPERATIONS.keys() - {"RaggedPointCloud.knn"}) == ["RaggedPointCloud.knn"]


@pytest.mark.cuda
@pytest.mark.parametrize("name", OPERATIONS)
def test_the_answer_is_the_cpu_s(name):
    with backends.activated("cuda") as gpu, on_device(gpu.device):
        for counts in (FIRST, OTHERS[-1]):
            found = dict(contents(OPERATIONS[name](batch(counts, gpu.device))))
            assert_as_on_the_cpu(name, counts, found)


def compiled_anew(device, run, sizes):
    """CuPy's kernels that a later size is the first to need, though it takes none of ours anew."""
    ours, theirs, needless = set(), set(), []
    for position, size in enumerate(sizes):
        with device.measure() as cost:
            run(size)
        if position and cost.kernels <= ours:
            needless += [(size, name) for name, _ in cost.cupy_kernels - theirs]
        ours |= cost.kernels
        theirs |= cost.cupy_kernels
    return needless


@pytest.mark.ptx
@pytest.mark.parametrize("name", OPERATIONS)
def test_other_sizes_compile_nothing(ptx_device, name):
    def run(counts):
        OPERATIONS[name](batch(counts, "cuda:0"))

    assert compiled_anew(ptx_device, run, [FIRST, *OTHERS]) == []
