import contextlib
import re
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("torch")

import torch
from torch.autograd import gradcheck, gradgradcheck

import raggedpc.torch as rt
from raggedpc import RaggedArray, RaggedPointCloud
from raggedpc.torch._bridge import on_current_stream
from tests import backends
from tests.backends import host
from tests.torch.cases import (
    FUNCTIONS,
    SHAPE,
    differentiable,
    leaf,
    neighbors_of,
    skip_without_cuda_tensors,
)

ROOT = Path(__file__).resolve().parents[2]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_gradcheck(pc, name):
    function, shape = differentiable(pc, name)
    assert gradcheck(function, leaf(pc.device, *shape))
    assert gradgradcheck(function, leaf(pc.device, *shape), fast_mode=True)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("name", [name for name in FUNCTIONS if name != "softmax"])
def test_half_precision_keeps_its_dtype(pc, name, dtype):
    function, shape = differentiable(pc, name)
    half = leaf(pc.device, *shape, dtype=dtype)
    full = half.detach().double().requires_grad_()
    outputs = [function(tensor).relu_() for tensor in (half, full)]
    for output in outputs:
        output.sum().backward()
    wide = name.startswith("chamfer")  # a loss, which keeps float32
    torch.testing.assert_close(outputs[0], outputs[1].to(torch.float32 if wide else dtype))
    torch.testing.assert_close(half.grad, full.grad.to(dtype))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_summed_in_more_bits(backend, dtype):
    value = torch.zeros(1, dtype=dtype, device=backend.device, requires_grad=True)
    rt.gather(value, [0] * 4096).sum().backward()
    assert value.grad.item() == 4096


@pytest.mark.parametrize("how", ["sum", "mean", "min", "max"])
def test_reduce_gives_the_arrays_answer_with_and_without_a_gradient(pc, how):
    values = leaf(pc.device, 11, 3)
    for rows in (neighbors_of(pc), pc.voxelize(1.0)):
        expected = host(rows.reduce(values.detach(), how))
        for tensor in (values, values.detach()):
            np.testing.assert_array_equal(rt.reduce(tensor, rows, how).detach().cpu(), expected)


@pytest.mark.parametrize("how", ["mean", "max"])
def test_no_points(backend, how):
    pc, values = backend.cloud([[]]), leaf(backend.device, 0, 2)
    rows = pc.radius_search(1.0, queries=[[0, 0, 0]])
    outputs = [rt.reduce(values, rows, how), rt.gather(values, [-1]), rt.splat(pc, values, SHAPE)]
    sum(output.sum() for output in outputs).backward()
    assert not any(output.any() for output in outputs)
    assert values.grad.shape == (0, 2)


@pytest.mark.parametrize(("outside", "padding"), [("zero", "zeros"), ("clamp", "border")])
def test_devoxelize_and_its_gradient_match_grid_sample(backend, outside, padding):
    points = leaf(backend.device, 2, 50, 3).detach() + 1
    grid = leaf(backend.device, 2, 4, *SHAPE).to(memory_format=torch.channels_last_3d)
    ours = rt.devoxelize(RaggedPointCloud.from_list(points), grid, outside=outside)
    at = (2 * points / points.new_tensor(SHAPE) - 1).flip(-1)[:, None, None]
    theirs = torch.nn.functional.grid_sample(grid, at, padding_mode=padding, align_corners=False)
    theirs = theirs.flatten(2).transpose(1, 2).reshape(100, 4)
    torch.testing.assert_close(ours, theirs)
    gradients = [torch.autograd.grad(each.sin().sum(), grid) for each in (ours, theirs)]
    torch.testing.assert_close(*gradients)


def test_indices_may_be_reused_before_the_backward_pass(backend):
    values, indices = leaf(backend.device, 2), torch.tensor([0, 0], device=backend.device)
    gathered = rt.gather(values, indices)
    indices.fill_(1)
    gathered.sum().backward()
    assert values.grad.tolist() == [2, 0]


def test_tensors_cross_without_a_copy(backend):
    points = torch.zeros(4, 3, device=backend.device)
    array = RaggedPointCloud(points).points
    assert rt.as_tensor(array).data_ptr() == points.data_ptr()
    rt.as_tensor(array[:, 1]).fill_(5)
    assert points.sum(0).tolist() == [0, 20, 0]
    assert rt.as_tensor(points) is points


def test_a_tensor_that_requires_a_gradient_is_accepted_where_none_is_recorded(backend):
    points = leaf(backend.device, 5, 3)
    for off in (torch.no_grad, torch.inference_mode):
        with off():
            pc = RaggedPointCloud(points)
            assert rt.as_tensor(pc.points).data_ptr() == points.data_ptr()
            assert rt.splat(pc, points, SHAPE, origin=points[0]).any()
    with pytest.raises(ValueError, match="points requires a gradient"):
        RaggedPointCloud(points)


def test_a_result_can_train_after_it_served_in_inference_mode(pc):
    rows, values = neighbors_of(pc), leaf(pc.device, 11)
    with torch.inference_mode():
        rt.reduce(values, rows, "sum")
    rows.indices[:] = 3
    rt.reduce(values, rows, "sum").sum().backward()
    assert values.grad[3] == values.grad.sum() == len(rows.indices)


def test_a_tangent_is_refused_and_not_dropped():
    values = torch.ones(2)
    with pytest.raises(NotImplementedError, match="values has a tangent"):
        torch.func.jvp(lambda values: rt.gather(values, [1]), (values,), (values,))


@pytest.mark.filterwarnings("error")
def test_read_only_arrays_give_no_warning():
    points = np.zeros((2, 3))
    points.flags.writeable = False
    torch.set_warn_always(True)
    try:
        assert rt.splat(RaggedPointCloud(points), torch.ones(2), SHAPE).any()
    finally:
        torch.set_warn_always(False)


def test_as_tensor_copies_what_pytorch_cannot_describe():
    for array in (np.array([2, 1])[::-1], np.array([1, 2], ">i4"), np.array([[1, 2]])[::-1]):
        assert rt.as_tensor(array).flatten().tolist() == [1, 2]


def test_errors(pc):
    values = leaf(pc.device, 11, 2)
    for index in (-2, 11):
        with pytest.raises(ValueError, match=f"indices holds {index}, which is out of range"):
            rt.gather(values, [0, index])
    with pytest.raises(TypeError, match="indices must be integers"):
        rt.gather(values, [0.0])
    with pytest.raises(TypeError, match=r"values must be a torch\.Tensor"):
        rt.gather(pc.points, [0])
    with pytest.raises(ValueError, match="CPU or a CUDA device"):
        rt.gather(values.to("meta"), [0])
    with pytest.raises(TypeError, match="rows must be Neighbors"):
        rt.reduce(values, pc, "sum")
    with pytest.raises(ValueError, match="how must be"):
        rt.reduce(values, neighbors_of(pc), "amax")
    with pytest.raises(ValueError, match="one row per point"):
        rt.reduce(values[1:], neighbors_of(pc), "max")
    with pytest.raises(ValueError, match="grid must have shape"):
        rt.devoxelize(pc, values)
    with pytest.raises(TypeError, match="pc must be a RaggedPointCloud"):
        rt.splat(values, values, SHAPE)
    with pytest.raises(ValueError, match="origin requires a gradient"):
        rt.splat(pc, values, SHAPE, origin=leaf(pc.device, 3))


def test_a_tensor_on_another_device_is_refused(emulated):
    with pytest.raises(ValueError, match="values is on cpu, but"):
        rt.splat(emulated.cloud([[0]]), torch.ones(1, 1), SHAPE)


@pytest.mark.parametrize("stream_protocol", [True, False])
def test_cupy_borrows_pytorchs_stream_in_order(emulated, monkeypatch, stream_protocol):
    """PyTorch's stream is a mock here. The emulator raises wherever two streams could race."""
    import cupy

    with cupy.cuda.Device(1):
        own, theirs = cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream(non_blocking=True)
    mock = types.SimpleNamespace(cuda_stream=theirs.ptr)
    if stream_protocol:
        mock.__cuda_stream__ = theirs.__cuda_stream__
    monkeypatch.setattr(torch.cuda, "current_stream", lambda: mock)
    monkeypatch.setattr(torch.cuda, "device", contextlib.nullcontext)
    with cupy.cuda.Device(1), contextlib.ExitStack() as cleanup:
        cleanup.callback(cupy.cuda.Stream.null.use)
        own.use()  # The end of a stream's block would forget this.
        array = RaggedArray.from_row_splits(cupy.ones(3), [0, 3], validate=False)
        with emulated.emulator.measure() as cost, on_current_stream("cuda:1"):
            assert cupy.cuda.get_current_stream().ptr == theirs.ptr
            sums = array.sum()
        assert cupy.cuda.get_current_stream().ptr == own.ptr
        assert (sums + 1).tolist() == [4]
    assert cost.host_waits == 0


def test_a_dropped_tensor_s_memory_is_reused_only_after_its_side_stream(emulated, monkeypatch):
    """PyTorch is a mock here. The last write stands for CuPy's pool giving the memory out again."""
    import cupy

    with cupy.cuda.Device(1):
        theirs, array = cupy.cuda.Stream(non_blocking=True), cupy.ones(3)
        mock = types.SimpleNamespace(cuda_stream=theirs.ptr)
        monkeypatch.setattr(torch.cuda, "current_stream", lambda _: mock)
        monkeypatch.setattr(torch, "from_dlpack", lambda shared: [shared])
        tensor = rt.as_tensor(array)
        theirs.wait_event(cupy.cuda.get_current_stream().record())
        with theirs:
            tensor[0][...] += 1
        with emulated.emulator.measure() as cost:
            del tensor
            array += 1
        assert (cost.host_waits, array.tolist()) == (0, [3, 3, 3])


@pytest.mark.cuda
def test_a_grid_filled_late_on_a_side_stream():
    skip_without_cuda_tensors()
    with backends.activated("cuda") as gpu:
        pc = gpu.cloud([[[0.5, 0.5, 0.5]]])
        rt.devoxelize(pc, torch.zeros(1, 1, 1, 1, 1, device=gpu.device))  # compile beforehand
        with torch.cuda.stream(torch.cuda.Stream(gpu.device)):
            grid = torch.zeros(1, 1, 1, 1, 1, device=gpu.device)
            torch.cuda._sleep(200_000_000)
            grid += 7
            assert rt.devoxelize(pc, grid).item() == 7


def run_python(*arguments):
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)


def test_without_pytorch_the_error_says_what_to_install():
    finished = run_python("-c", "import sys; sys.modules['torch'] = None; import raggedpc.torch")
    assert 'pip install "raggedpc[torch]"' in finished.stderr


def test_the_example_learns_from_two_forked_workers():
    finished = run_python("-m", "examples.train_point_voxel", "--epochs", "4")
    assert finished.returncode == 0, finished.stderr
    losses = [float(loss) for loss in re.findall(r"loss (\S+),", finished.stdout)]
    assert len(losses) == 4
    assert losses[-1] < 0.6 * losses[0]
