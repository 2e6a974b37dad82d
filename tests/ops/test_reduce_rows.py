import functools
import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raggedpc import Neighbors, RaggedArray
from tests import scans
from tests.backends import host

HOWS = ("sum", "mean", "min", "max")


def ordered_sum(row):
    """The documented order, as plain loops."""
    entries = list(row.astype(np.float64))
    while len(entries) > 1:
        chunks = [entries[start : start + 256] for start in range(0, len(entries), 256)]
        entries = [functools.reduce(operator.add, chunk) for chunk in chunks]
    return entries[0]


def oracle(values, counts, how):
    out = np.zeros((len(counts), *values.shape[1:]), values.dtype)
    for at, stop in enumerate(np.cumsum(counts)):
        row = values[stop - counts[at] : stop]
        if len(row) and how in ("sum", "mean"):
            out[at] = ordered_sum(row) / (len(row) if how == "mean" else 1)
        elif len(row):
            out[at] = getattr(row, how)(axis=0)
    return out


def wild(shape, dtype=np.float64, seed=0):
    """Magnitudes so far apart that any other order rounds differently."""
    rng = np.random.default_rng(seed)
    return (rng.normal(size=shape) * 10.0 ** rng.integers(-8, 8, shape)).astype(dtype)


def ragged(backend, values, counts):
    return RaggedArray.from_counts(backend.array(values), counts)


def index_rows(backend, indices, counts, num_points):
    return Neighbors(
        indices=backend.array(indices),
        row_splits=backend.array(np.cumsum([0, *counts])),
        distances=None,
        _cloud_row_splits=backend.array([0, len(counts)]),
        _point_row_splits=backend.array([0, num_points]),
        _num_points=num_points,
    )


def assert_same(actual, expected):
    np.testing.assert_array_equal(host(actual), expected, strict=True)


@given(
    counts=st.lists(st.sampled_from([0, 0, 1, 2, 3, 40, 255, 256, 257, 512, 700]), max_size=7),
    tail=st.sampled_from([(), (1,), (3,), (2, 3), (16,), (21,), (0,)]),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_reductions_follow_the_documented_order(backend, counts, tail, dtype):
    values = wild((sum(counts), *tail), dtype)
    array = ragged(backend, values, counts)
    for how in HOWS:
        assert_same(getattr(array, how)(), oracle(values, counts, how))


@pytest.mark.parametrize("index_dtype", [np.int32, np.int64])
@pytest.mark.parametrize("channels", [1, 3, 20])
def test_reduce_equals_reducing_what_is_gathered(backend, index_dtype, channels):
    counts = [0, 5, 300, 1, 0, 256, 0]
    values = wild((50, channels))
    indices = np.random.default_rng(1).integers(0, 50, sum(counts)).astype(index_dtype)
    rows = index_rows(backend, indices, counts, 50)
    assert_same(rows.gather(backend.array(values)).values, values[indices])
    for how in HOWS:
        assert_same(rows.reduce(backend.array(values), how), oracle(values[indices], counts, how))


def test_huge_rows_among_tiny_ones(backend):
    counts = [1, 0, 2] * 300 + [65_537, 3, 65_536, 70_000] + [1] * 300
    values = wild(sum(counts))
    array = ragged(backend, values, counts)
    for how in ("mean", "max"):
        assert_same(getattr(array, how)(), oracle(values, counts, how))


def test_a_rows_sum_does_not_depend_on_its_place(backend):
    row = wild(1000)
    array = ragged(backend, np.concatenate([row, [1.0] * 77, row]), [1000, 77, 1000])
    sums = host(array.sum())
    assert sums[0] == sums[2] != functools.reduce(operator.add, row)


def test_mean_of_map_coordinates(backend):
    points = scans.aerial()[:3000]
    assert_same(ragged(backend, points, [2000, 1000]).mean(), oracle(points, [2000, 1000], "mean"))


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "u2", "i4", "u4", "i8", "u8"])
def test_integers_and_bools_are_as_in_numpy(backend, dtype):
    low, high = (0, 1) if dtype == "?" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    values = np.array([high, low, high, 1, high], dtype)
    array = ragged(backend, values, [3, 0, 2])
    for how in HOWS:
        first, last = getattr(values[:3], how)(), getattr(values[3:], how)()
        assert_same(getattr(array, how)(), np.array([first, 0, last], first.dtype))


@pytest.mark.parametrize(("dtype", "large"), [(np.float16, 2048), (np.float32, 2**24)])
def test_narrow_floats_are_rounded_once(backend, dtype, large):
    array = ragged(backend, np.array([large, 1, 1], dtype), [3])
    assert_same(array.sum(), np.array([large + 2], dtype))
    top = np.finfo(dtype).max
    array = ragged(backend, np.full(302, top), [2, 300])
    assert_same(array.mean(), np.array([top, top]))
    assert_same(array.sum(), np.array([np.inf, np.inf], dtype))


@pytest.mark.parametrize("channels", [1, 11, 19])
@pytest.mark.parametrize("how", HOWS)
def test_nan_wins_its_row_and_no_other(backend, how, channels):
    counts = [3, 3, 3, 3, 600]
    values = np.ones((sum(counts), channels))
    values[[0, 4, 8, 400], -1] = np.nan
    found = np.isnan(host(getattr(ragged(backend, values, counts), how)()))
    assert found[:, -1].tolist() == [True, True, True, False, True]
    assert not found[:, :-1].any()


@pytest.mark.parametrize("channels", [1, 11, 19])
def test_folds_start_from_the_row_not_from_zero(backend, channels):
    def table(*column):
        return np.repeat(np.array(column)[:, None], channels, axis=1)

    array = ragged(backend, table(-2, -1, np.inf, -np.inf, 0.0, -0.0, -0.0), [2, 1, 1, 2, 1])
    for how, first in (("max", -1), ("min", -2), ("sum", -3)):
        expected = table(first, np.inf, -np.inf, 0.0, -0.0)
        assert host(getattr(array, how)()).tobytes() == expected.tobytes()


@pytest.mark.parametrize("channels", [3, 19])
def test_columns_of_integers_keep_all_their_bits(backend, channels):
    values = np.random.default_rng(0).integers(-(2**62), 2**62, (303, channels))
    array = ragged(backend, values, [300, 3])
    for how in ("sum", "min", "max"):
        expected = [getattr(row, how)(axis=0) for row in (values[:300], values[300:])]
        assert_same(getattr(array, how)(), np.array(expected))


def test_fill_goes_to_empty_rows_only(backend):
    array = ragged(backend, np.array([[1, 2]], np.float32), [0, 1])
    assert_same(array.max(fill=9), np.array([[9, 9], [1, 2]], np.float32))
    assert_same(array.mean(fill=np.nan), np.array([[np.nan] * 2, [1, 2]], np.float32))
    rows = index_rows(backend, np.zeros(0, np.int32), [0, 0], 1)
    assert_same(rows.reduce([5], "min", fill=-1), np.array([-1, -1]))


def test_errors(backend):
    array = ragged(backend, np.array([1], np.uint8), [1, 0])
    for fill in (-1, 0.5, np.nan, 256):
        with pytest.raises(ValueError, match="does not fit"):
            array.min(fill=fill)
    with pytest.raises(TypeError, match="fill must be a number"):
        array.sum(fill="repeat")
    with pytest.raises(TypeError, match="complex128"):
        ragged(backend, [1j], [1]).sum()
    rows = index_rows(backend, [0], [1], 2)
    with pytest.raises(ValueError, match="how must be one of 'sum', 'mean', 'min', 'max'"):
        rows.reduce([1, 2], "median")
    with pytest.raises(ValueError, match=r"one row per point, shape \(2, ...\)"):
        rows.reduce([1, 2, 3], "sum")
