"""Functions of tensors stay in `torch.compile`'s graph, and everything else breaks it cleanly."""

import logging
import subprocess
import sys

import numpy as np
import pytest

pytest.importorskip("torch")

import torch

import raggedpc
import raggedpc.torch as rt
from raggedpc import RaggedArray, RaggedPointCloud
from raggedpc._basics.devices import is_cuda
from raggedpc.torch import _graph_inputs
from tests.backends import host
from tests.torch.cases import FUNCTIONS, SHAPE, differentiable, leaf, random_batch

# The compiler itself reads the .grad of every tensor that it meets after a break.
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:The .grad attribute")


@pytest.fixture(autouse=True)
def fresh_and_quiet():
    torch.compiler.reset()
    complaints, handler = [], logging.Handler(logging.WARNING)
    handler.emit = lambda record: complaints.append(record.getMessage())
    logging.getLogger("torch._dynamo").addHandler(handler)
    yield
    logging.getLogger("torch._dynamo").removeHandler(handler)
    assert complaints == []


def assert_same_with_gradients(function, compiled, values, *rest):
    outputs = [each(values, *rest) for each in (function, compiled)]
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*(torch.autograd.grad(x.sin().sum(), values) for x in outputs))


def test_all_functions_compile_into_one_graph():
    functions, shapes = zip(
        *(differentiable(random_batch(7, 0, 4), x) for x in FUNCTIONS), strict=True
    )
    sizes = [int(np.prod(shape)) for shape in shapes]

    def network(values):
        parts = zip(functions, values.split(sizes), shapes, strict=True)
        return torch.cat([function(part.view(shape)).flatten() for function, part, shape in parts])

    compiled = torch.compile(network, backend="aot_eager", fullgraph=True)
    assert_same_with_gradients(network, compiled, leaf("cpu", sum(sizes)))


@torch._dynamo.config.patch(error_on_recompile=True)
def test_batches_of_other_sizes_compile_nothing_more():
    def network(values, pc, neighbors, voxels):
        pairs = rt.gather(values, neighbors.indices) * rt.as_tensor(neighbors.distances)[:, None]
        mixed = rt.segment_reduce(rt.segment_softmax(pairs, neighbors) * pairs, neighbors, "max")
        grid = rt.to_dense(voxels, rt.reduce(mixed, voxels, "max"), SHAPE)
        grid = grid + rt.splat(pc, mixed, SHAPE, voxel_size=0.9)
        pooled = rt.gather(rt.segment_reduce(rt.devoxelize(pc, grid), pc, "mean"), pc.cloud_ids)
        moved = rt.interpolate(pc, pooled + rt.gather(values, voxels.inverse), pc)
        return rt.chamfer_distance(moved, pc.row_splits, rt.as_tensor(pc.points), pc.row_splits)

    compiled = torch.compile(network, backend="aot_eager", fullgraph=True, dynamic=True)
    for counts in [(19, 0, 8, 11), (30, 5), (6, 0, 9, 40, 2, 1)]:
        pc = random_batch(*counts)
        values = leaf("cpu", pc.num_points, 3)
        assert_same_with_gradients(network, compiled, values, pc, pc.knn(4), pc.voxelize(1.0))


def test_a_result_on_a_gpu_stays_in_the_graph(emulated, monkeypatch):
    """PyTorch has no GPU here, so the tensors are copies. The compiler meets CuPy's stand-in."""

    def copied(array):
        assert is_cuda(array)
        return torch.tensor(host(array))

    def network(values, rows):
        return rt.segment_reduce(rt.reduce(values, rows, "sum"), [0, 1, 3], "max")

    rows = emulated.cloud([[0, 1, 5]]).radius_search(1.0)
    monkeypatch.setattr(_graph_inputs, "input_tensor", copied)
    compiled = torch.compile(network, backend="eager", fullgraph=True)
    assert compiled(torch.tensor([1.0, 2.0, 4.0]), rows).tolist() == [3, 4]


def test_searches_and_samplers_break_the_graph_and_give_their_own_answers():
    def network(values):
        pc = RaggedPointCloud(values.detach().sin(), [0, 7, 7, 30])
        hidden = rt.reduce(values.cos(), pc.knn(3), "mean")
        few = pc.farthest_point_sample(4)
        hidden = rt.reduce(hidden.exp(), pc.build_index(0.9).radius_search(queries=few), "max")
        voxels = RaggedPointCloud.concatenate([few[:1], few[1:]]).voxelize(0.5)
        hidden = hidden * rt.as_tensor(voxels.gather(few.points).sum()).sum()
        alike = raggedpc.knn(RaggedArray(hidden.detach().repeat(1, 2), few.row_splits), 2)
        return rt.interpolate(few, rt.reduce(hidden.tanh(), alike, "sum"), pc)

    graphs = []
    compiled = torch.compile(network, backend=lambda graph, _: graphs.append(graph.code) or graph)
    assert_same_with_gradients(network, compiled, leaf("cpu", 30, 3))
    for step in ("sin", "cos", "exp", "tanh"):
        assert f".{step}()" in "".join(graphs)
    assert "numpy" not in "".join(graphs)


def test_chunks_and_arithmetic_run_outside_the_graph():
    def count(values, pc):
        for chunk in pc.iter_radius_search(1.0, max_pairs=50):
            values = values + len((RaggedArray(chunk.indices, chunk.row_splits) // 2).values)
        return values

    graphs, pc = [], random_batch(30)
    compiled = torch.compile(count, backend=lambda graph, _: graphs.append(graph.code) or graph)
    assert compiled(torch.zeros(1), pc) == len(pc.radius_search(1.0).indices)
    assert "numpy" not in "".join(graphs)


def test_compiled_code_checks_its_numbers():
    compiled = torch.compile(rt.segment_softmax, backend="aot_eager", fullgraph=True)
    assert compiled(torch.ones(2), torch.tensor([0, 2])).tolist() == [0.5, 0.5]
    with pytest.raises(ValueError, match="must end at the number of values, 2, got 3"):
        compiled(torch.ones(2), torch.tensor([0, 3]))


def test_every_public_function_and_method_is_kept_from_the_compiler():
    on_the_host = ("raggedpc._basics.settings", "raggedpc._io")
    members = {name: getattr(raggedpc, name) for name in raggedpc.__all__}
    members = {k: x for k, x in members.items() if not x.__module__.startswith(on_the_host)}
    for name, kind in list(members.items()):
        if isinstance(kind, type) and name != "Dataset":
            members |= {f"{name}.{x}": getattr(kind, x) for x in dir(kind) if x[0] != "_"}
    functions = {k: x for k, x in members.items() if callable(x) and not isinstance(x, type)}
    assert len(functions) > 50
    traced = [name for name, x in functions.items() if not hasattr(x, "_torchdynamo_disable")]
    assert not traced, "decorate them with raggedpc._basics.untraced.untraced"


def test_nothing_is_imported_before_it_is_needed():
    code = """if True:
        import sys, raggedpc
        with raggedpc.use_backend("numpy"):
            rows = raggedpc.RaggedPointCloud([[0, 0, 0]]).knn(1)
            assert "torch" not in sys.modules
            import torch
            raggedpc.torch.reduce(torch.ones(1, requires_grad=True), rows, "max").backward()
        assert "torch._dynamo" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", code], check=True, timeout=300)
