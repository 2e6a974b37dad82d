"""Cutting, masking and padding rows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raggedpc import RaggedArray
from tests.backends import host, rows

LISTS = st.lists(st.lists(st.integers(1, 9), max_size=4), max_size=4)


@given(lists=LISTS, n=st.sampled_from([0, 1, 3, 10**30]))
def test_head_and_masks_keep_the_rows(backend, lists, n):
    array = RaggedArray.from_list(lists).to(backend.device)
    assert rows(array.head(n)) == [row[:n] for row in lists]
    assert rows(array[array > 4]) == [[x for x in row if x > 4] for row in lists]


@given(lists=LISTS, empty=st.sampled_from([None, -1]))
def test_padding_with_the_first_entry(backend, lists, empty):
    array = RaggedArray.from_list(lists).to(backend.device)
    expected = [(row + (row[:1] or [empty or 0]) * 5)[:5] for row in lists]
    assert host(array.to_padded("first", 5, empty=empty)).tolist() == expected
    assert host(array.to_padded("repeat", 5, empty=7)).tolist() == [
        ((row or [7]) * 5)[:5] for row in lists
    ]
    assert host(array.to_padded(0, 5, empty=7)).tolist() == [
        (row + [0 if row else 7] * 5)[:5] for row in lists
    ]


def test_entries_may_be_points(backend):
    pc = backend.cloud([[1, 2], [], [3]])
    assert host(pc.to_padded("first", empty=-1))[..., 0].tolist() == [[1, 2], [-1, -1], [3, 3]]
    points, far = (
        RaggedArray(pc.points, pc.row_splits),
        RaggedArray(pc.points[:, 0], pc.row_splits) > 1,
    )
    assert rows(points[far]) == [[[2, 0, 0]], [], [[3, 0, 0]]]
    assert host(pc.select(far).source_indices).tolist() == [1, 2]


def test_head_of_results(backend):
    pc = backend.cloud([[0, 1, 3, 9], [], [0]], np.float32)
    first = pc.radius_search(3, return_distances=True, exclude_self=True, index_dtype="int32").head(
        1
    )
    assert rows(first) == [[1], [0], [0], [], []]
    assert (first.indices.dtype, host(first.distances).tolist()) == (np.int32, [1, 1, 3])
    assert host(first.query_row_splits).tolist() == [0, 4, 4, 5]
    assert host(first.to_padded("first", 2, empty=-1))[2:4].tolist() == [[0, 0], [-1, -1]]
    assert pc.radius_search(3).head(2).distances is None
    inside = pc.points_in_boxes([[[0, 0, 0, 8, 1, 1, 0]]] * 3).head(2)
    assert host(inside.to_padded(-1)).tolist() == [[0, 1], [-1, -1], [4, -1]]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda a: a.head(-1), ValueError, "n must be at least 0"),
        (lambda a: a.head(1.0), TypeError, "n must be an integer"),
        (lambda a: a[a], TypeError, "must be a mask with one bool for each entry, got uint8"),
        (lambda a: a[a.head(1) > 0], ValueError, "row 0 has 2 entries in one and 1 in"),
        (lambda a: a.to_padded("first", 1), ValueError, r"call head\(1\) first"),
        (lambda a: a.to_padded("first", empty=-1), ValueError, "empty -1 does not fit"),
        (lambda a: a.to_padded("last"), TypeError, 'a number, "first" or "repeat"'),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(RaggedArray(np.uint8([1, 2, 3]), [0, 2, 2, 3]))


@pytest.mark.parametrize(("dtype", "entry"), [("f4", (3,)), ("i8", ()), ("i2", ()), ("f4", (0,))])
def test_padding_many_entries(backend, dtype, entry):
    counts = np.random.default_rng(0).integers(0, 8, 3000)
    values = (
        np.arange(counts.sum() * np.prod(entry, dtype=int))
        .astype(dtype)
        .reshape(counts.sum(), *entry)
    )
    expected = np.full((len(counts), 7, *entry), -2, dtype)
    expected[np.arange(7) < counts[:, None]] = values
    padded = RaggedArray.from_counts(values, counts).to(backend.device).to_padded(-2)
    np.testing.assert_array_equal(host(padded), expected, strict=True)
