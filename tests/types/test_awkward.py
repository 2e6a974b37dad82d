import numpy as np
import pytest

from raggedpc import Boxes, RaggedArray, RaggedPointCloud
from tests import backends
from tests.backends import host, rows

ak = pytest.importorskip("awkward")
CLOUDS = [[[0, 1, 2.0], [3, 4, 5.0]], [], [[6, 7, 8.0]]]


def as_lists(pc):
    return [cloud.tolist() for cloud in pc.to_list()]


def test_both_directions_share_the_buffers():
    attributes = {"label": [[1, 2], [], [3]], "name": [["a", "bc"], [], ["d"]]}
    pc = RaggedPointCloud.from_list(CLOUDS, attributes=attributes)
    array = pc.to_awkward()
    assert str(array.type) == "3 * var * {points: 3 * float64, label: int64, name: string}"
    assert array.points.tolist() == CLOUDS
    back = RaggedPointCloud.from_awkward(array)
    assert np.shares_memory(back.points, pc.points)
    assert np.shares_memory(back.row_splits, pc.row_splits)
    assert np.shares_memory(back.attributes["label"], pc.attributes["label"])
    assert back.attributes["name"].tolist() == ["a", "bc", "d"]


@pytest.mark.parametrize("lsb_order", [True, False])
@pytest.mark.parametrize("valid_when", [True, False])
def test_a_mask_of_bits_is_read_entry_by_entry(lsb_order, valid_when):
    rows = ak.mask(ak.Array([[at] for at in range(11)]), np.arange(11) != 9)
    array = ak.Array(rows.layout.to_BitMaskedArray(valid_when, lsb_order))
    with pytest.raises(ValueError, match="missing values"):
        RaggedArray.from_awkward(array)
    whole = ak.contents.BitMaskedArray(
        array.layout.mask, array.layout.content, valid_when, 9, lsb_order
    )
    assert RaggedArray.from_awkward(ak.Array(whole)).values.tolist() == list(range(9))


@pytest.mark.cuda
def test_buffers_stay_on_the_gpu():
    with backends.activated("cuda") as gpu:
        pc = RaggedPointCloud.from_list(CLOUDS).to(gpu.device)
    assert ak.backend(pc.to_awkward()) == "cuda"
    assert RaggedPointCloud.from_awkward(pc.to_awkward()).points.data.ptr == pc.points.data.ptr


@pytest.mark.parametrize(
    "change",
    [
        lambda array: array,
        lambda array: array[1:],
        lambda array: array[::-1],
        lambda array: array[[2, 0, 0]],
        lambda array: array[:, 1:],
        lambda array: array[:0],
        lambda array: array[array[:, :, 0] > 1],
        lambda array: ak.mask(array, [True, True, True]),
        lambda array: ak.mask(array, [False, True, True])[1:],
        lambda array: ak.mask(array, array > -1),
    ],
)
@pytest.mark.parametrize("regular", [False, True])
def test_sliced_and_masked_layouts(change, regular):
    array = change(ak.to_regular(CLOUDS, axis=2) if regular else ak.Array(CLOUDS))
    assert as_lists(RaggedPointCloud.from_awkward(array)) == array.tolist()


def test_rectangular_arrays():
    points = np.arange(12.0).reshape(2, 2, 3)
    assert as_lists(RaggedPointCloud.from_awkward(ak.Array(points))) == points.tolist()


def test_records_with_x_y_and_z():
    array = ak.Array([[{"z": 3, "x": 1.5, "y": 2, "hit": True}], []])[::-1]
    pc = RaggedPointCloud.from_awkward(array)
    assert as_lists(pc) == [[], [[1.5, 2, 3]]]
    assert {name: data.tolist() for name, data in pc.attributes.items()} == {"hit": [True]}


@pytest.mark.parametrize(
    ("array", "error", "message"),
    [
        ([None, [[0, 0, 0]]], ValueError, "missing values"),
        ([[None, [0, 0, 0]]], ValueError, "missing values"),
        ([[[0, None, 0]]], ValueError, "missing values"),
        ([[[0, 0, 0], [0, 0]]], ValueError, "differ in length"),
        ([[[0, 0]]], ValueError, r"shape \(N, 3\)"),
        ([[{"x": 0, "y": 0}]], ValueError, "fields x, y and z"),
        ([1, 2], TypeError, "must hold lists"),
    ],
)
def test_arrays_that_are_no_batch(array, error, message):
    with pytest.raises(error, match=message):
        RaggedPointCloud.from_awkward(ak.Array(array))


def test_ragged_arrays():
    ragged = RaggedArray(np.arange(6).reshape(3, 2), [0, 1, 3])
    assert ragged.to_awkward().tolist() == [[[0, 1]], [[2, 3], [4, 5]]]
    assert np.shares_memory(RaggedArray.from_awkward(ragged.to_awkward()).values, ragged.values)
    with pytest.raises(TypeError, match="must be an awkward Array"):
        RaggedArray.from_awkward([[1]])


@pytest.mark.parametrize(
    "values",
    [
        np.array(["car", "", "café"], np.dtypes.StringDType()),
        np.array([(1, 0.5), (2, 1.5), (3, 2.5)], [("id", "i2"), ("score", "f4")]),
    ],
    ids=["strings of any length", "structured"],
)
def test_attributes_that_awkward_must_copy_come_back(values):
    pc = RaggedPointCloud(np.zeros((3, 3)), [0, 2, 2, 3], attributes={"a": values})
    for clouds, picked in ((slice(None), slice(None)), ([2], [2]), ([1], [])):
        back = RaggedPointCloud.from_awkward(pc.to_awkward()[clouds])
        assert back.attributes["a"].tolist() == values[picked].tolist()


def test_awkward_takes_our_types():
    pc = RaggedPointCloud.from_list(CLOUDS, attributes={"label": [[1, 2], [], [3]]})
    assert ak.Array(pc).tolist() == pc.to_awkward().tolist()
    assert np.shares_memory(ak.to_numpy(ak.flatten(ak.Array(pc).points)), pc.points)
    assert ak.num(pc).tolist() == [2, 0, 1]
    assert ak.num(ak.concatenate([pc, pc], axis=1)).tolist() == [4, 0, 2]
    labels = RaggedArray(pc.attributes["label"], pc.row_splits)
    assert ak.zip({"a": labels, "b": -labels}).b.tolist() == [[-1, -2], [], [-3]]
    assert ak.Array(pc)[labels > 1].label.tolist() == [[2], [], [3]]
    assert ak.Array(pc.voxelize(9)).tolist() == [[[0, 1]], [], [[0]]]
    assert ak.num(Boxes.from_list([[[0] * 7], []])).tolist() == [1, 0]


def test_jagged_arguments(backend):
    pc, numbers = backend.cloud([[0, 1, 3], [], [0, 2]]), ak.Array([[1, 0, 2], [], [2, 1]])
    assert host(pc.select(numbers > 1).source_indices).tolist() == [2, 3]
    assert rows(pc.radius_search(numbers)) == [[0, 1], [1], [1, 2], [3, 4], [4]]
    assert rows(pc.knn(3, max_distance=numbers)) == [[0, 1], [1], [2, 1], [3, 4], [4]]
    assert host(pc.with_attributes(n=numbers).attributes["n"]).tolist() == [1, 0, 2, 2, 1]
    made = RaggedPointCloud(pc.points, pc.row_splits, attributes={"n": numbers[::-1][::-1]})
    assert host(made.attributes["n"]).tolist() == [1, 0, 2, 2, 1]
    assert host(pc.poisson_sample(9, priority=numbers).source_indices).tolist() == [2, 3]
    assert host(pc.split_by(numbers).counts).tolist() == [1] * 5
    assert host(pc.voxelize(9).reduce(numbers, "sum")).tolist() == [3, 3]
    assert rows(pc.knn(1, queries=ak.Array([[[2.9, 0, 0]], [], []]))) == [[2]]
    array = RaggedArray(pc.points[:, 0], pc.row_splits)
    assert rows((array + numbers)[numbers > 0]) == [[1, 5], [], [2, 3]]


def test_jagged_boxes(backend):
    pc, box = backend.cloud([[0, 1, 3], [], [0, 2]]), [0, 0, 0, 3, 1, 1, 0]
    jagged = ak.Array([[box], [], [box, box]])
    assert rows(pc.points_in_boxes(jagged)) == [[0, 1], [3], [3]]
    assert rows(pc.points_in_boxes(ak.Array([[], [], []]))) == []
    assert rows(pc[0].points_in_boxes(jagged[2])) == [[0, 1], [0, 1]]
    scores = ak.Array([[0.5], [], [0.1, 0.9]])
    assert Boxes(jagged, attributes={"s": scores}).select(scores > 0.3).source_indices.tolist() == [
        0,
        2,
    ]


def test_an_awkward_table_is_still_a_flat_argument():
    pc = RaggedPointCloud(np.zeros((2, 3)), [0, 1, 2])
    for given, expected in [
        (ak.Array([[1, 2], [3, 4]]), [[1, 2], [3, 4]]),
        (ak.Array(np.array([[1], [2]])), [[1], [2]]),
        (ak.Array([1, 2]), [1, 2]),
        (ak.Array([[1], [2]]), [1, 2]),  # Its type is jagged, and its lists are the clouds.
    ]:
        assert pc.with_attributes(a=given).attributes["a"].tolist() == expected
    assert RaggedPointCloud.from_list([[], []]).select(ak.Array([[], []])).num_points == 0


@pytest.mark.parametrize(
    ("mask", "error", "message"),
    [
        ([[True], [], [True, True]], ValueError, "row 0 has 2 entries in one and 1 in the other"),
        ([[True, True], [True]], ValueError, "got 3 and 2 rows"),
        ([[1, 0], [], [0]], TypeError, "must be a mask"),
        ([[True, None], [], [True]], ValueError, "missing values"),
        ([[{"a": 1}, {"a": 1}], [], [{"a": 1}]], TypeError, "holds records"),
    ],
)
def test_jagged_arguments_that_do_not_fit(mask, error, message):
    with pytest.raises(error, match=message):
        RaggedPointCloud.from_list(CLOUDS).select(ak.Array(mask))


def test_a_record_of_lists():
    lists = ak.Array(CLOUDS)
    fields = {axis: lists[..., at] for at, axis in enumerate("xyz")}
    events = ak.Array({"run": ["a", "b", "c"], "energy": [[1, 2], [], [3]], **fields})
    pc = RaggedPointCloud.from_awkward(events[::-1])
    assert as_lists(pc) == CLOUDS[::-1]
    assert pc.attributes["energy"].tolist() == [3, 1, 2]
    assert [dict(each) for each in pc.metadata] == [{"run": name} for name in "cba"]
    assert as_lists(RaggedPointCloud.from_awkward(ak.Array({"points": lists}))) == CLOUDS
    with pytest.raises(ValueError, match="'muons' has lists of other lengths than 'x'"):
        RaggedPointCloud.from_awkward(ak.Array({"muons": [[1], [2], [3]], **fields}))
    with pytest.raises(TypeError, match="must hold lists"):
        RaggedPointCloud.from_awkward(events[["run"]])
