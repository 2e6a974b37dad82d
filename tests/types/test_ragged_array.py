import numpy as np
import pytest

from raggedpc import RaggedArray
from raggedpc._basics.devices import on_device
from tests.backends import host, rows

ROWS = [[1, 2], [], [3], [4, 5, 6]]


@pytest.fixture
def ragged(backend):
    return RaggedArray(backend.array([1, 2, 3, 4, 5, 6]), [0, 2, 2, 3, 6])


def test_layout(backend, ragged):
    assert (len(ragged), ragged.device) == (4, backend.device)
    assert host(ragged.counts).tolist() == [2, 0, 1, 3]
    assert host(ragged.row_ids).tolist() == [0, 0, 2, 3, 3, 3]
    assert [host(row).tolist() for row in ragged] == ROWS


def test_constructors_agree(backend, ragged):
    assert rows(RaggedArray.from_counts(ragged.values, [2, 0, 1, 3])) == ROWS
    assert rows(RaggedArray.from_list(ragged.to_list())) == ROWS
    narrow = RaggedArray.from_row_splits(ragged.values, backend.array([0, 2, 2, 3, 6], np.uint8))
    assert (rows(narrow), narrow.row_splits.dtype) == (ROWS, np.int64)


def test_an_empty_list_has_no_say_in_the_dtype_or_shape():
    ragged = RaggedArray.from_list([[], np.ones((2, 4), np.int16)])
    assert (ragged.values.shape, ragged.values.dtype) == ((2, 4), np.int16)
    assert len(RaggedArray.from_list([])) == 0


@pytest.mark.parametrize(
    "key",
    [
        *(slice(1, 3), slice(None, None, -1), slice(3, 1), slice(-2, 99), slice(None, None, 2)),
        *([3, 0, 0], [-1], [], [True, True, False, True]),
    ],
)
def test_rows_are_picked_as_numpy_picks(ragged, key):
    assert rows(ragged[key]) == [ROWS[row] for row in np.arange(4)[key]]


def test_a_row_is_a_view_and_a_copy_is_not(ragged):
    copy = ragged.copy()
    with on_device(ragged.device):
        ragged[-1][...] = 0
    assert (rows(ragged)[3], rows(copy)) == ([0, 0, 0], ROWS)


@pytest.mark.parametrize("key", [4, -5, [0, 4], [-5]])
def test_rows_out_of_range(ragged, key):
    with pytest.raises(IndexError, match="out of range"):
        ragged[key]


@pytest.mark.parametrize("key", [1.0, [0.5], "a", [True], [[0]], None, (0, 1)])
def test_keys_that_name_no_rows(ragged, key):
    with pytest.raises((TypeError, ValueError), match=r"index|mask"):
        ragged[key]


def test_padding(ragged):
    assert host(ragged.to_padded(-1)).tolist() == [[1, 2, -1], [-1] * 3, [3, -1, -1], [4, 5, 6]]
    assert host(ragged[[0, 2]].to_padded("repeat", 3)).tolist() == [[1, 2, 1], [3, 3, 3]]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((0, 2), ValueError, "width is 2, but the longest row has 3"),
        (("repeat",), ValueError, "nothing to repeat in row 1"),
        ((np.nan,), ValueError, "does not fit"),
        ((2**70,), ValueError, "does not fit"),
        ((1j,), TypeError, "fill must be a number"),
        (("zero",), TypeError, "fill must be a number"),
        ((0, 10**13), MemoryError, "padded array"),
    ],
)
def test_bad_padding(ragged, arguments, error, message):
    with pytest.raises(error, match=message):
        ragged.to_padded(*arguments)


@pytest.mark.parametrize(
    ("row_splits", "error", "message"),
    [
        ([1, 3], ValueError, "must start at 0, got 1"),
        ([0, 2], ValueError, "must end at"),
        ([0, 4], ValueError, "must end at"),
        ([0, 2, 1, 3], ValueError, "decrease"),
        ([], ValueError, "row_splits"),
        ([[0, 3]], ValueError, "one-dimensional"),
        ([0.0, 3.0], TypeError, "row_splits must be integers"),
    ],
)
def test_bad_splits(backend, row_splits, error, message):
    with pytest.raises(error, match=message):
        RaggedArray(backend.array([1, 2, 3]), row_splits)


@pytest.mark.parametrize("counts", [[1, 1], [4, -1], [2**62] * 4 + [3]])
def test_bad_counts(backend, counts):
    with pytest.raises(ValueError, match="counts"):
        RaggedArray.from_counts(backend.array([1, 2, 3]), counts)


def test_it_does_not_pass_for_a_rectangular_array():
    with pytest.raises(TypeError, match="not rectangular"):
        np.asarray(RaggedArray([1], [0, 1]))


@pytest.mark.parametrize(("dtype", "fill"), [("f4", 1e300), ("f2", 70_000), ("U2", 123)])
def test_a_fill_is_never_cut_or_made_infinite(dtype, fill):
    with pytest.raises(ValueError, match="does not fit"):
        RaggedArray(np.ones(1, dtype), [0, 1, 1]).to_padded(fill)


def test_a_fill_may_be_infinite_or_an_array_of_one_number():
    array = RaggedArray(np.ones(1, "f4"), [0, 1, 1])
    assert array.to_padded(-np.inf).tolist() == [[1], [-np.inf]]
    assert array.to_padded(np.array(7)).tolist() == [[1], [7]]
