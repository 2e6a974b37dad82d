"""The array functions behind raggedpc.torch's gradients, on every back end."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import raggedpc
from raggedpc._ops import gather, reduce_rows
from tests.backends import host
from tests.ops.test_reduce_rows import assert_same, index_rows, wild


@given(
    count=st.integers(0, 6),
    index_shape=st.sampled_from([(), (0,), (9,), (2, 0), (30, 40)]),
    tail=st.sampled_from([(), (3,), (2, 2)]),
)
def test_gather_and_its_adjoint(backend, count, index_shape, tail):
    rng = np.random.default_rng(0)
    indices = rng.integers(-1, count, index_shape)
    values = rng.random((count, *tail))
    padded = np.concatenate([values, np.zeros((1, *tail))])
    assert_same(gather.gather(backend.array(values), backend.array(indices)), padded[indices])

    gradient = rng.integers(0, 9, (*index_shape, *tail)).astype(float)
    sums = np.zeros_like(padded)
    np.add.at(sums, indices, gradient)
    assert_same(gather.adjoint(backend.array(gradient), backend.array(indices), count), sums[:-1])


@pytest.mark.parametrize("index_dtype", [np.int32, np.int64])
@pytest.mark.parametrize("dtype", ["f2", "f4", "i4"])
def test_a_crowded_target_is_summed_in_more_bits_and_minus_one_is_dropped(
    backend, dtype, index_dtype
):
    large = {"f2": 2048, "f4": 2**24, "i4": 2**30}[dtype]
    entries = backend.array([large, *[1] * 600, 5, 7], dtype)
    targets = backend.array([*[2] * 601, -1, 0], index_dtype)
    assert_same(gather.adjoint(entries, targets, 4), np.array([7, 0, large + 600, 0], dtype))


def test_the_adjoint_repeats_exactly_at_any_thread_count(backend):
    entries = backend.array(wild((2000, 3)))
    targets = backend.array(np.random.default_rng(0).integers(-1, 5, 2000))
    first = host(gather.adjoint(entries, targets, 5))
    if backend.name == "numba2":
        raggedpc.set_num_threads(3)
    assert_same(gather.adjoint(entries, targets, 5), first)


@pytest.mark.parametrize("index_dtype", [np.int32, np.int64])
@pytest.mark.parametrize("how", ["min", "max"])
def test_the_lowest_index_wins_a_tie_and_nan_wins_all(backend, how, index_dtype):
    rng = np.random.default_rng(0)
    values = rng.integers(0, 4, (400, 5)).astype(np.float32)
    values[[7, 300], 1] = np.nan
    members = [rng.permutation(400)[:count] for count in (0, 1, 9, 400, 0, 257)]
    indices = np.concatenate(members).astype(index_dtype)
    rows = index_rows(backend, indices, list(map(len, members)), 400)
    expected = np.full((len(members), 5), -1)
    for at, row in enumerate(map(np.sort, members)):
        if len(row):
            expected[at] = row[getattr(values[row], f"arg{how}")(axis=0)]
    found = reduce_rows.extremes_and_winners(
        backend.array(values), rows.row_splits, rows.indices, how, 0
    )
    assert_same(found[1], expected)


def test_adjoints_of_sum_and_mean(backend):
    rows = index_rows(backend, np.array([2, 0, 2], np.int32), [2, 0, 1], 4)
    per_row = backend.array([8.0, np.nan, 1.0])
    assert host(reduce_rows.adjoint(per_row, rows.row_splits, rows.indices, "sum", 4)).tolist() == [
        8,
        0,
        9,
        0,
    ]
    assert host(
        reduce_rows.adjoint(per_row, rows.row_splits, rows.indices, "mean", 4)
    ).tolist() == [4, 0, 5, 0]


def test_gathering_does_not_wait_for_the_device(emulated):
    values, indices = emulated.array(np.ones((2, 3))), emulated.array([1, -1])
    with emulated.emulator.measure() as cost:
        gather.gather(values, indices)
    assert cost.host_waits == 0
