import operator
import pickle

import numpy as np
import pytest

from raggedpc._basics.devices import on_device
from raggedpc.compat.open3d import RaggedTensor

SPLITS = np.array([0, 2, 2, 5])
VALUES = np.arange(-4.5, 5.5, dtype=np.float32).reshape(5, 2)
OPERATORS = ("add", "sub", "mul", "truediv", "floordiv")


def make(kind, values=VALUES, splits=SPLITS, **options):
    return RaggedTensor.from_row_splits(kind.array(values), kind.array(splits), **options)


def rows(kind, tensor):
    return [kind.host(row).tolist() for row in tensor.to_list()]


def test_parts_equal_open3ds(kind, ml3d):
    mine, theirs = make(kind), ml3d.classes.RaggedTensor.from_row_splits(VALUES, SPLITS)
    for part, expected in [
        (mine.values, theirs.values),
        (mine.get_values(), theirs.values),
        (mine.row_splits, theirs.row_splits),
        (mine.get_row_splits(), theirs.row_splits),
        *((mine[row], theirs[row]) for row in range(3)),
    ]:
        np.testing.assert_array_equal(kind.host(part), expected.numpy(), strict=True)
    assert (mine.shape, len(mine), mine.requires_grad) == (theirs.shape, len(theirs), False)
    assert (mine.dtype, str(mine.device)) == (mine.values.dtype, kind.backend.device)
    assert rows(kind, mine) == [row.tolist() for row in theirs.to_list()]
    assert [len(row) for row in mine] == [2, 0, 3]
    assert repr(mine).startswith("RaggedTensor(values=")


def test_we_have_every_public_name_of_open3ds_class(ml3d):
    names = {name for name in dir(ml3d.classes.RaggedTensor) if not name.startswith("_Ragged")}
    assert names - set(dir(RaggedTensor)) == set()


@pytest.mark.parametrize("name", [*OPERATORS, *(f"i{name}" for name in OPERATORS)])
def test_arithmetic_equals_open3ds(kind, ml3d, torch, name):
    function, other = getattr(operator, name), VALUES[::-1] * 0.5
    make_theirs = ml3d.classes.RaggedTensor.from_row_splits
    for operand, their_operand in [
        (2, 2),
        (0.75, torch.tensor(0.75)),  # given a Python float, it would widen the values
        (kind.array(other[0]), torch.tensor(other[0])),
        (kind.array(other), torch.tensor(other)),
        (make(kind, other), make_theirs(other, SPLITS)),
    ]:
        mine = make(kind)
        result = function(mine, operand)
        expected = function(make_theirs(torch.tensor(VALUES), SPLITS), their_operand)
        np.testing.assert_array_equal(kind.host(result.values), expected.values, strict=True)
        np.testing.assert_array_equal(kind.host(result.row_splits), SPLITS)
        assert (result is mine) == name.startswith("i")
        assert np.array_equal(kind.host(mine.values), VALUES) == (result is not mine)


@pytest.mark.parametrize(("name", "result"), [("add", 8), ("sub", 4), ("mul", 12), ("div", 3)])
def test_named_methods(kind, name, result):
    tensor = make(kind, [6.0], [0, 1])
    assert (rows(kind, getattr(tensor, name)(2)), rows(kind, tensor)) == ([[result]], [[6]])
    assert getattr(tensor, f"{name}_")(2) is tensor
    assert rows(kind, tensor) == [[result]]


def test_integers_divide_truly_and_floor(kind):
    tensor = make(kind, [-3, 3], [0, 2])
    assert (rows(kind, tensor / 2), rows(kind, tensor // 2)) == ([[-1.5, 1.5]], [[-2, 1]])


def test_rows_are_views_and_copies_are_copies(kind):
    values = kind.array([1, 2, 3])
    copied, shared = (
        RaggedTensor.from_row_splits(values, [0, 1, 3], copy=c) for c in (True, False)
    )
    clone = shared.clone()
    with on_device(kind.backend.device):  # CuPy unpickles onto the current device
        restored = pickle.loads(pickle.dumps(shared))
    shared += 1
    assert kind.host(values).tolist() == [2, 3, 4]
    assert rows(kind, copied) == rows(kind, clone) == rows(kind, restored) == [[1], [2, 3]]
    row = copied[1]
    copied *= 2
    assert kind.host(row).tolist() == [4, 6]


def test_open3ds_faults_are_not_ours(kind, ml3d, torch):
    theirs = ml3d.classes.RaggedTensor.from_row_splits
    assert len(theirs([1, 2, 3], [0, 2]).to_list()[0]) == 2  # it loses a value without a word
    with pytest.raises(ValueError, match="row_splits must"):
        make(kind, [1, 2, 3], [0, 2])
    assert theirs([1, 2, 3], [0, 2, 3])[-1].tolist() == []
    assert kind.host(make(kind, [1, 2, 3], [0, 2, 3])[-1]).tolist() == [3]
    assert (theirs([0], [0, 1]) + (2**24 + 1)).values.tolist() == [2**24]
    assert rows(kind, make(kind, [0], [0, 1]) + (2**24 + 1)) == [[2**24 + 1]]
    assert rows(kind, make(kind, [0.0], [0, 1]) + 0.1) == [[0.1]]
    assert (theirs(VALUES, SPLITS) * 0.5).dtype == torch.float64
    assert kind.host((make(kind) * 0.5).values).dtype == np.float32


def test_concat_on_both_axes(kind):
    first, second = make(kind, [1, 2, 3], [0, 2, 2, 3]), make(kind, [4, 5], [0, 0, 1, 2])
    assert rows(kind, first.concat(second, 0)) == [[1, 2], [], [3], [], [4], [5]]
    assert rows(kind, first.concat(second, 1)) == [[1, 2], [4], [3, 5]]


def test_no_rows_and_no_values(kind):
    for splits in ([0], [0, 0, 0]):
        tensor = make(kind, np.zeros((0, 2)), splits)
        assert rows(kind, (tensor // tensor).concat(tensor, 1)) == [[]] * (len(splits) - 1)


def test_gradcheck(torch):
    def function(first, second):
        a, b = (RaggedTensor.from_row_splits(values, SPLITS) for values in (first, second))
        c = (a * b - 2) / b + first[0]
        c += a
        return c.concat(b, 1).concat(a, 0).values, c[-1]

    inputs = [
        torch.tensor(VALUES * scale, dtype=torch.float64, requires_grad=True) for scale in (1, 3)
    ]
    assert torch.autograd.gradcheck(function, inputs)
    tensor = RaggedTensor.from_row_splits(torch.ones(5), SPLITS)
    tensor.requires_grad = True
    assert (tensor * 2).requires_grad


def test_a_failed_operation_leaves_its_operand(kind):
    tensor = make(kind, [1, 2, 3], [0, 2, 3])
    for function, operand, error, message in [
        (operator.iadd, make(kind, [1, 2, 3], [0, 1, 3]), ValueError, "equal row_splits.*row 0"),
        (operator.iadd, make(kind, [1, 2, 3], [0, 3]), ValueError, "equal row_splits"),
        (operator.iadd, kind.array([1, 2]), ValueError, "must broadcast"),
        (operator.iadd, make(kind, np.ones((3, 2), int), [0, 2, 3]), ValueError, "cannot go in"),
        (operator.ifloordiv, kind.array([1, 1, 0]), ValueError, "integer division by zero"),
        (operator.floordiv, 0, ZeroDivisionError, "integer division by zero"),
        (operator.itruediv, 2, TypeError, "cannot go in values"),
        (operator.imul, 0.5, TypeError, "cannot go in values"),
        (operator.iadd, 2**70, ValueError, "does not fit"),
        (operator.iadd, "1", TypeError, "numbers"),
        (operator.getitem, 2, IndexError, "out of range"),
        (operator.getitem, 0.5, TypeError, "index must be an integer"),
        (lambda a, b: a.concat(b, 1), make(kind, [1], [0, 1]), ValueError, "rows"),
        (lambda a, b: a.concat(b, 2), tensor, ValueError, "axis"),
        (lambda a, b: a.concat(b, 0), [1], TypeError, "other must be a RaggedTensor"),
    ]:
        with pytest.raises(error, match=message):
            function(tensor, operand)
        assert rows(kind, tensor) == [[1, 2], [3]]


def test_misuse(torch):
    plain = RaggedTensor.from_row_splits([1.0], [0, 1])
    with pytest.raises(TypeError, match="from_row_splits"):
        RaggedTensor([1.0])
    with pytest.raises(TypeError, match="requires_grad needs PyTorch values"):
        plain.requires_grad = True
    with pytest.raises(TypeError, match="both operands must hold tensors, or neither"):
        plain + RaggedTensor.from_row_splits(torch.ones(1), [0, 1])
