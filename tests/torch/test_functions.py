"""What the functions of pairs, voxels and two batches give, against plain PyTorch."""

# ruff: noqa: E501

import itertools
import math

import numpy as np
import pytest

pytest.importorskip("torch")

import torch

import raggedpc
import raggedpc.torch as rt
from raggedpc import RaggedArray, RaggedPointCloud
from tests.backends import host
from tests.torch.cases import (
    FUNCTIONS,
    HOWS,
    SHAPE,
    differentiable,
    leaf,
    neighbors_of,
    random_batch,
)

SPLITS = [0, 0, 1, 6, 6, 306, 309]


def assert_same_with_gradients(ours, theirs, *leaves):
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(
        *(torch.autograd.grad(x.sin().sum(), leaves) for x in (ours, theirs))
    )


def rows_of(values, splits):
    return [values[start:stop] for start, stop in itertools.pairwise(splits)]


@pytest.mark.parametrize("how", HOWS)
def test_segment_reduce(backend, how):
    values, name = leaf(backend.device, 309, 2, 3), how if how in ("sum", "mean") else f"a{how}"
    filler = values.new_full((2, 3), -2.5)
    rows = [getattr(row, name)(0) if len(row) else filler for row in rows_of(values, SPLITS)]
    ours = rt.segment_reduce(values, SPLITS, how, fill=-2.5)
    exact = getattr(RaggedArray(values.detach(), SPLITS), how)(fill=-2.5)
    np.testing.assert_array_equal(ours.detach().cpu(), host(exact))
    assert_same_with_gradients(ours, torch.stack(rows), values)


def test_the_first_entry_wins_a_tie(backend):
    values = torch.tensor([1.0, 3, 3, 2, math.nan], device=backend.device, requires_grad=True)
    rt.segment_reduce(values, [0, 3, 3, 5], "max").sum().backward()
    assert values.grad.tolist() == [0, 1, 0, 0, 1]


def test_segment_softmax(backend):
    values = leaf(backend.device, 309, 2, 3)
    theirs = torch.cat([row.softmax(0) for row in rows_of(30 * values + 1e4, SPLITS)])
    assert_same_with_gradients(rt.segment_softmax(30 * values + 1e4, SPLITS), theirs, values)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_softmax_in_half_precision(backend, dtype):
    values = leaf(backend.device, 309, 2, dtype=dtype)
    weights = rt.segment_softmax(values, SPLITS)
    assert torch.equal(weights, rt.segment_softmax(values.float(), SPLITS).to(dtype))
    weights[2, 0].backward()
    assert values.grad.nonzero().tolist() == [[entry, 0] for entry in range(1, 6)]


def test_all_kinds_of_rows(pc):
    boxes = [[[1, 1, 1, 2, 2, 1, 0]]] * 3
    ragged = RaggedArray(pc.points, pc.row_splits)
    for rows in (pc, ragged, pc.knn(2), pc.voxelize(1.0), pc.points_in_boxes(boxes)):
        splits = rt.as_tensor(rows.row_splits)
        ones = torch.ones(int(splits[-1]), device=pc.device)
        for given in (rows, rows.row_splits, splits, splits.int(), splits.tolist()):
            assert rt.segment_reduce(ones, given, "sum").tolist() == rows.counts.tolist()


@pytest.mark.parametrize("splits", [[0], [0, 0, 0]])
def test_no_entries(backend, splits):
    values = leaf(backend.device, 0, 3)
    outputs = [rt.segment_reduce(values, splits, how) for how in HOWS]
    outputs += [rt.chamfer_distance(values, splits, values, splits)]
    assert [len(output) for output in outputs] == [len(splits) - 1] * 5
    total = sum(x.sum() for x in outputs) + rt.segment_softmax(values, splits).sum()
    total.backward()
    assert (total, values.grad.shape) == (0, (0, 3))


def test_to_dense(pc):
    voxels = pc.voxelize(1.0)
    for shape in [(len(voxels),), (len(voxels), 4)]:
        values = leaf(pc.device, *shape)
        expected = host(voxels.to_dense(values.detach(), SHAPE))
        np.testing.assert_array_equal(rt.to_dense(voxels, values, SHAPE).detach().cpu(), expected)


@pytest.mark.parametrize("k", [1, 3, 5, 10**30])
def test_interpolate_is_the_method(pc, k):
    values = leaf(pc.device, 11, 2, 2)
    queries = random_batch(9, 0, 20).to(pc.device)  # The first seven are the points themselves.
    ours = rt.interpolate(pc, values, queries, k=k).detach()
    np.testing.assert_allclose(
        ours.cpu(), host(pc.interpolate(values.detach(), queries, k=k)), 1e-12
    )
    assert torch.equal(ours[:7], values[:7])


def test_interpolate_at_a_point_takes_nothing_from_the_others(backend):
    pc, values = backend.cloud([[0, 0, 1]]), torch.tensor([1, 2, math.inf], device=backend.device)
    assert rt.interpolate(pc, values, [[0, 0, 0]]).tolist() == [1]
    counts = torch.tensor([1, 3, 8], device=backend.device)
    assert rt.interpolate(pc, counts, values.new_tensor([[0.5, 0, 0]])).tolist() == [4]


@pytest.mark.parametrize("width", [2, 3, 6])
def test_chamfer_distance(backend, width):
    x, y = leaf(backend.device, 50, width), (leaf(backend.device, 31, width) * 2).flip(0)
    x_splits, y_splits = [0, 1, 20, 50], [0, 11, 30, 31]
    theirs = []
    for a, b in zip(rows_of(x, x_splits), rows_of(y, y_splits), strict=True):
        squares = (a[:, None] - b).square().sum(2)
        theirs.append(squares.amin(0).mean() + squares.amin(1).mean())
    ours = rt.chamfer_distance(x, x_splits, y, y_splits)
    assert_same_with_gradients(ours, torch.stack(theirs), x, y)


def test_an_empty_cloud_is_infinitely_far_and_spoils_no_gradient(backend):
    x, y = (torch.full((2, 3), v, device=backend.device, requires_grad=True) for v in (1.0, 2.0))
    distances = rt.chamfer_distance(x, [0, 1, 1, 2, 2], y, [0, 0, 0, 1, 2])
    distances.sum().backward()
    assert distances.tolist() == [math.inf, 0, 6, math.inf]
    assert (x.grad[:, 0].tolist(), y.grad[:, 0].tolist()) == ([0, -4], [4, 0])


@pytest.mark.parametrize("name", FUNCTIONS)
def test_gradients_repeat_exactly(backend, name):
    function, shape = differentiable(random_batch(900, 0, 400).to(backend.device), name)
    values, gradients = leaf(backend.device, *shape), []
    for threads in (1, 3, 3):
        if backend.name == "numba2":
            raggedpc.set_num_threads(threads)
        gradients += torch.autograd.grad(function(values).sin().sum(), values)
    assert gradients[0].any()
    assert all(torch.equal(gradients[0], other) for other in gradients)


def test_errors(pc):
    values, rows, voxels = leaf(pc.device, 11, 3), pc.knn(2), pc.voxelize(1.0)
    stranded = RaggedPointCloud.from_list([[[0, 0, 0]]] * 3).to(pc.device)
    per_voxel, splits = values[: len(voxels)], pc.row_splits
    # fmt: off
    for call, kind, message in [
        (lambda: rt.segment_softmax(values, rows), ValueError, r"per entry of rows, shape \(22, "),
        (lambda: rt.segment_softmax(values, [0, 5]), ValueError, "rows: .* must end at .* 11, got 5"),
        (lambda: rt.segment_softmax(values, [0, 12, 11]), ValueError, "must never decrease"),
        (lambda: rt.segment_softmax(values, []), ValueError, "rows must be row splits"),
        (lambda: rt.segment_softmax(values, [0.0, 11.0]), TypeError, "rows must be integers"),
        (lambda: rt.segment_softmax(values.long(), pc), TypeError, "values must be floats"),
        (lambda: rt.segment_reduce(values, pc, "amax"), ValueError, "how must be"),
        (lambda: rt.segment_reduce(values, pc, "max", fill="0"), TypeError, "fill must be a number"),
        (lambda: rt.segment_reduce(values.long(), pc, "max", fill=0.5), ValueError, "does not fit"),
        (lambda: rt.to_dense(rows, values, SHAPE), TypeError, "voxels must be Voxels"),
        (lambda: rt.to_dense(voxels, values, SHAPE), ValueError, "one row per voxel"),
        (lambda: rt.to_dense(voxels, per_voxel, (1, 1, 1)), ValueError, "does not hold the voxel"),
        (lambda: rt.to_dense(voxels, per_voxel, (10**5,) * 3), MemoryError, "a grid of shape"),
        (lambda: rt.interpolate(pc, values, stranded), ValueError, "points in cloud 1"),
        (lambda: rt.interpolate(pc, values, pc, k=0), ValueError, "k must be at least 1"),
        (lambda: rt.interpolate(pc, values, values), ValueError, "queries requires a gradient"),
        (lambda: rt.interpolate(pc, values, values.detach()), TypeError, "of 3 clouds"),
        (lambda: rt.chamfer_distance(values, splits, values, [0, 11]), ValueError, "got 3 and 1"),
        (lambda: rt.chamfer_distance(values, splits, values[1:], splits), ValueError, "y_splits: "),
        (lambda: rt.chamfer_distance(values, splits, values[:, :2], splits), ValueError, r"\(M, D\)"),
        (lambda: rt.chamfer_distance(values, splits, values / 0, splits), ValueError, "y must be finite"),
    ]:
        with pytest.raises(kind, match=message):
            call()
    # fmt: on


def test_an_edited_result_is_refused():
    rows = neighbors_of(random_batch(7, 0, 4))
    values = leaf("cpu", len(rows.indices))
    rows.row_splits[1] = 10**9
    for call in (rt.segment_softmax, lambda *given: rt.segment_reduce(*given, "max")):
        with pytest.raises(ValueError, match="changed in place"):
            call(values, rows)
