import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raggedpc import RaggedArray
from tests.backends import host, rows

NAMES = ["add", "sub", "mul", "truediv", "floordiv", "mod"]
SPLITS = [0, 2, 2, 3]
VALUES = np.array([[1, -2, 3], [4, 5, -6], [7, 8, 9]], np.float32)


def ragged(backend, values=VALUES, row_splits=SPLITS):
    return RaggedArray(backend.array(np.array(values)), row_splits)


def assert_holds(array, expected, row_splits=SPLITS):
    assert isinstance(array, RaggedArray)
    assert host(array.row_splits).tolist() == row_splits
    np.testing.assert_array_equal(host(array.values), expected, strict=True)


@pytest.mark.parametrize("name", NAMES)
def test_operators_act_on_the_values(backend, name):
    plain, in_place = getattr(operator, name), getattr(operator, f"i{name}")
    column = VALUES[:, :1] * 2
    operands = [
        *[(same, same) for same in (2, 0.5, np.float64(4), [2, 4, 8])],
        *[(backend.array(flat), flat) for flat in (VALUES[1], column, VALUES[::-1])],
        (ragged(backend, VALUES[::-1]), VALUES[::-1]),
        (ragged(backend, column[:, 0]), column),  # three values of three channels: by row
    ]
    for operand, flat in operands:
        array = ragged(backend)
        assert_holds(plain(array, operand), plain(VALUES, flat))
        assert_holds(plain(operand, array), plain(flat, VALUES))
        assert_holds(array, VALUES)
        buffer = array.values
        assert in_place(array, operand) is array
        assert array.values is buffer
        assert_holds(array, in_place(VALUES.copy(), flat))


def test_integers_floor_and_keep_all_their_bits(backend):
    array = ragged(backend, [-7, 7, 2**60])
    assert_holds(array // 2, np.array([-4, 3, 2**59]))
    assert_holds(array / 2, np.array([-3.5, 3.5, 2**59]))
    assert_holds(array + (2**60 + 1), np.array([2**60 - 6, 2**60 + 8, 2**61 + 1]))


def test_an_operand_may_overlap_the_values(backend):
    array = ragged(backend)
    array -= array.values[0]
    assert_holds(array, VALUES - VALUES[0])


@pytest.mark.filterwarnings("error")
def test_only_integer_floor_division_refuses_zero(backend):
    array = ragged(backend, [1, 0, -1])
    for divide in (
        lambda: array // 0,
        lambda: 5 // array,
        lambda: array // array,
        lambda: array % 0,
    ):
        with pytest.raises(ValueError, match="integer division by zero"):
            divide()
    assert_holds(array / 0, np.array([np.inf, np.nan, -np.inf]))
    assert_holds(ragged(backend, np.zeros(0, int), [0]) // 0, np.zeros(0, int), [0])


@pytest.mark.parametrize(
    ("name", "operand", "error", "message"),
    [
        ("ifloordiv", [2, 2, 0], ZeroDivisionError, "integer division by zero"),
        ("itruediv", 2, TypeError, "float64 cannot go in values of int8"),
        ("iadd", 300, ValueError, "does not fit"),
        ("iadd", "3", TypeError, "numbers"),
        ("iadd", [1, 2], ValueError, r"shape \(2,\), must broadcast"),
        ("iadd", [[1], [2], [3]], ValueError, "keep their first axis"),
        ("iadd", ([1, 2, 3], [0, 2, 3, 3]), ValueError, "row 1 has 0 entries in one and 1 in"),
        ("iadd", ([1, 2, 3], [0, 3]), ValueError, "equal row_splits, got 3 and 1 rows"),
        ("iadd", ([[1, 2]] * 3, SPLITS), ValueError, r"shape \(3, 2\) cannot go"),
    ],
)
def test_a_failed_in_place_operator_changes_nothing(backend, name, operand, error, message):
    values = np.array([4, 6, 8], np.int8)
    array = ragged(backend, values)
    if isinstance(operand, tuple):
        operand = ragged(backend, *operand)
    with pytest.raises(error, match=message):
        getattr(operator, name)(array, operand)
    assert_holds(array, values)


def test_one_value_does_not_broadcast_to_many(backend):
    with pytest.raises(ValueError, match=r"use \.broadcast"):
        ragged(backend, [1], [0, 1, 1]) + backend.array([1, 2])


def test_read_only_values_refuse_in_place():
    array = RaggedArray(np.frombuffer(bytes(24)), SPLITS)
    with pytest.raises(ValueError, match="read-only"):
        array += 1


def test_devices_do_not_mix(emulated):
    on_host = RaggedArray(VALUES, SPLITS)
    for mix in (
        operator.add,
        lambda a, b: a + b.values,
        lambda *both: RaggedArray.concatenate(both),
    ):
        with pytest.raises(ValueError, match="is on cpu"):
            mix(ragged(emulated), on_host)


def test_broadcast_centres_each_row(backend):
    array = ragged(backend)
    centred = np.array([[-1.5, -3.5, 4.5], [1.5, 3.5, -4.5], [0, 0, 0]], np.float32)
    assert_holds(array - array.broadcast(array.mean()), centred)
    assert rows(array.broadcast([5, 6, 7])) == [[5, 5], [], [7]]
    with pytest.raises(ValueError, match=r"per_row must have .* shape \(3, ...\)"):
        array.broadcast([5, 6])


@given(data=st.data(), num_rows=st.integers(0, 4))
def test_concatenate_on_both_axes(backend, data, num_rows):
    row = st.lists(st.integers(0, 99), max_size=3)
    lists = data.draw(st.lists(st.lists(row, min_size=num_rows, max_size=num_rows), min_size=1))
    arrays = [RaggedArray.from_list(each).to(backend.device) for each in lists]
    assert rows(RaggedArray.concatenate(arrays)) == [row for each in lists for row in each]
    joined = [[x for each in lists for x in each[at]] for at in range(num_rows)]
    assert rows(RaggedArray.concatenate(arrays, axis=1)) == joined


def test_concatenate_errors(backend):
    array = ragged(backend)
    with pytest.raises(ValueError, match=r"equally many rows, got \[3, 2\]"):
        RaggedArray.concatenate([array, array[:2]], axis=1)
    with pytest.raises(ValueError, match="agree in shape"):
        RaggedArray.concatenate([array, ragged(backend, [1, 2, 3])])
    with pytest.raises(ValueError, match="axis must be 0"):
        RaggedArray.concatenate([array], axis=2)
    with pytest.raises(ValueError, match="at least one"):
        RaggedArray.concatenate([])
    with pytest.raises(TypeError, match=r"arrays\[1\] must be a RaggedArray"):
        RaggedArray.concatenate([array, [[1]]])


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_floor_division_of_floats_takes_the_exact_quotient(backend, dtype):
    sizes = np.array([0, 0.1, 0.3, 0.7, 1, 2, 3, 7, 1e4, np.inf, np.nan], dtype)
    left, right = (grid.reshape(-1) for grid in np.meshgrid(*[np.append(sizes, -sizes)] * 2))
    splits = [0, len(left)]
    with np.errstate(all="ignore"):
        expected, tenths, rests = left // right, left // 0.1, left % right
    array = ragged(backend, left, splits)
    assert_holds(array // 0.1, tenths, splits)
    assert_holds(array % backend.array(right), rests, splits)
    array //= backend.array(right)
    assert_holds(array, expected, splits)
    zeros = expected == 0
    assert np.array_equal(np.signbit(host(array.values)[zeros]), np.signbit(expected[zeros]))


def test_floats_take_an_integer_beyond_64_bits(backend):
    assert_holds(ragged(backend) / 10**30, VALUES / 10**30)


@pytest.mark.parametrize("name", ["lt", "le", "gt", "ge", "eq", "ne"])
def test_comparisons_give_masks(backend, name):
    compare, array = getattr(operator, name), ragged(backend)
    column = VALUES[:, 1:2]
    for operand, flat in [
        (5, 5),
        (np.float64(3), 3),
        (backend.array(VALUES[1]), VALUES[1]),
        (ragged(backend, column[:, 0]), column),
    ]:
        assert_holds(compare(array, operand), compare(VALUES, flat))
        assert_holds(compare(operand, array), compare(flat, VALUES))
    for values in (
        np.int8([-128, 0, 127]),
        np.uint64([0, 2**63, 2**64 - 1]),
        np.float32([0.1, 0, 1]),
    ):
        for number in (0.1, 127, 300, -1, 2**64 - 1, -(2**70), True):
            assert_holds(compare(ragged(backend, values), number), compare(values, number))


def test_unary_and_bitwise_operators(backend):
    values = np.int16([-7, 0, 12])
    array = ragged(backend, values)
    for function in (
        *(operator.neg, operator.pos, abs, operator.invert),
        *(lambda a: a**2, lambda a: 2 ** abs(a), lambda a: a % 5, lambda a: abs(a) << 2 >> 1),
        lambda a: (a > -1) & ~(a > 5) | (a == -7) ^ True,
    ):
        assert_holds(function(array), function(values))
    for power in (-1, array):
        with pytest.raises(ValueError, match="no negative powers"):
            array**power


@pytest.mark.filterwarnings("error")
def test_ufuncs(backend):
    array = ragged(backend)
    assert_holds(np.sqrt(array * array), abs(VALUES))
    assert_holds(np.isnan(np.log(array)), VALUES < 0)
    assert_holds(np.maximum(2, array), np.maximum(2, VALUES))
    assert_holds(
        np.minimum(array, ragged(backend, VALUES[:, 1])), np.minimum(VALUES, VALUES[:, 1:2])
    )
    for found, expected in zip(np.divmod(array, 0.1), np.divmod(VALUES, 0.1), strict=True):
        assert_holds(found, expected)
    for call in (np.add.reduce, lambda a: np.matmul(a, a), lambda a: np.negative(a, out=a)):
        with pytest.raises(TypeError, match="entry by entry and without keywords"):
            call(array)
    with pytest.raises(ValueError, match="equal row_splits"):
        np.equal(array, array[:2])


def test_strings_compare():
    kinds = RaggedArray(["car", "tree", "car"], SPLITS)
    assert rows(kinds[kinds == "car"]) == [["car"], [], ["car"]]


def test_truth_and_hashing_go_by_identity():
    array = RaggedArray(VALUES, SPLITS)
    twin = array.copy()
    others = [None, "a", 3, [1, 2], np.ones(5), np.ones(3), array[:2], twin]
    assert array == array
    assert all(array != other and other != array for other in others)
    assert not any(array == other or other == array for other in others)
    assert [*others, array].index(array) == len(others)
    assert {array: 1, twin: 2}[twin] == 2
    assert array
    assert not array[:0]
    flags = RaggedArray([False] * 3, SPLITS)
    assert flags * flags
    for mask in (array < 0, ~(array == twin), np.isnan(array)):
        with pytest.raises(ValueError, match="ambiguous"):
            bool(mask)
