"""`Boxes` as a container, and the transforms that keep each box around its points."""

import math
import pickle

import numpy as np
import pytest

import raggedpc
from raggedpc import Boxes, RaggedArray, RaggedPointCloud
from tests import scans
from tests.backends import host, rows
from tests.ops.box_cases import CONVENTIONS, boxes_near, in_frames

CAR = [9, 2, 0, 4, 2, 1.5, 0.5]
TO_CAMERA = np.array([[0, -1, 0, 0.1], [0, 0, -1, 0.2], [1, 0, 0, -0.3], [0, 0, 0, 1]])


def numbered(counts, device="cpu", convention="center"):
    ids = np.arange(sum(counts))
    values, splits = np.add.outer(ids, CAR), np.cumsum([0, *counts])
    return Boxes(values, splits, convention=convention, attributes={"id": ids}).to(device)


def ids(boxes):
    np.testing.assert_array_equal(host(boxes.values)[:, 0] - 9, host(boxes.attributes["id"]))
    return rows(RaggedArray(boxes.attributes["id"], boxes.row_splits))


def turning(angle, plane=(0, 1)):
    matrix, (cos, sin) = np.eye(4), (math.cos(angle), math.sin(angle))
    matrix[np.ix_(plane, plane)] = [[cos, -sin], [sin, cos]]
    return matrix


@pytest.mark.parametrize(
    ("values", "counts"),
    [
        ([CAR, CAR], [2]),
        ([], [0]),
        ([[CAR], [], [CAR]], [1, 0, 1]),
        (np.tile(CAR, (2, 3, 1)), [3, 3]),
        (RaggedArray([CAR], [0, 0, 1]), [0, 1]),
    ],
)
def test_layouts(values, counts):
    assert Boxes(values).counts.tolist() == counts


def test_floats_are_shared_and_the_rest_widened():
    single = np.float32([CAR])
    assert Boxes(single).values is single
    assert Boxes(single.astype(int)).values.dtype == np.float64
    listed = Boxes.from_list([single, []], convention="bottom", attributes={"name": [["Car"], []]})
    assert (listed.values.dtype, listed.convention) == (np.float32, "bottom")
    assert listed.attributes["name"].tolist() == ["Car"]
    assert len(Boxes.from_list([])) == 0


def test_selections_carry_attributes(backend):
    boxes = numbered([2, 0, 3], backend.device)
    picked = boxes.select(backend.array([4, 1, 2, 4]))
    assert ids(picked) == [[1], [], [4, 2, 4]]
    assert host(picked.source_indices).tolist() == [1, 4, 2, 4]
    assert ids(boxes.select([True, False, False, False, True])) == [[0], [], [4]]
    assert [ids(each) for each in boxes] == [[[0, 1]], [[]], [[2, 3, 4]]]
    assert ids(boxes[[2, 0]]) == [[2, 3, 4], [0, 1]]
    assert ids(Boxes.concatenate([boxes[1:], boxes[0]])) == [[], [2, 3, 4], [0, 1]]
    assert ids(Boxes.concatenate([boxes, picked], axis=1)) == [[0, 1, 1], [], [2, 3, 4, 4, 2, 4]]
    assert ids(Boxes.concatenate([Boxes([]).to(backend.device), boxes[0]])) == [[], [0, 1]]
    assert list(boxes.with_attributes(id=None, score=[1] * 5).attributes) == ["score"]


def test_pickles_and_awkward_arrays_keep_everything():
    boxes = numbered([2, 0, 3], convention="bottom").select([3, 0])
    copy = pickle.loads(pickle.dumps(boxes))
    assert (ids(copy), copy.source_indices.tolist()) == ([[0], [], [3]], [0, 3])
    assert b"_cloud" not in pickle.dumps(boxes)
    array = numbered([2, 0, 3], convention="bottom").to_awkward()
    back = Boxes.from_awkward(array[array.id % 3 == 0])
    assert (ids(back), back.convention, copy.convention) == ([[0], [], [3]], "bottom", "bottom")
    assert Boxes.from_awkward(
        pytest.importorskip("awkward").Array([[], [CAR]])
    ).counts.tolist() == [0, 1]
    with pytest.raises(ValueError, match="the array's boxes are in 'bottom'"):
        Boxes.from_awkward(array, convention="center")


def test_reprs(backend):
    boxes = numbered([2, 0, 1], backend.device, "bottom").with_attributes(**{"<b>": [1, 2, 3]})
    assert repr(boxes).startswith(f"<Boxes: 3 clouds, 3 boxes, bottom, float64, {backend.device}")
    assert "&lt;b&gt;: int64" in boxes._repr_html_()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Boxes([[*CAR, 1]]), r"values must have shape \(M, 7\)"),
        (lambda: Boxes([CAR, [0, 0, 0, 1, -1, 1, 0]], [0, 1, 2]), "sizes >= 0.*cloud 1, box 0"),
        (lambda: Boxes(np.float32([[np.inf] * 7])), "must be finite"),
        (lambda: Boxes([[1e200] * 7]), "lie within 1e"),
        (lambda: Boxes([CAR], [0, 2]), "row_splits must end"),
        (lambda: Boxes([CAR], convention="lidar"), "convention must be one of"),
        (lambda: Boxes([CAR], attributes={"score": [1, 2]}), "one row per box"),
        (lambda: Boxes.from_list([[CAR], []], attributes={"a": [[], [1]]}), "one array per cloud"),
        (lambda: Boxes.concatenate([Boxes([CAR]), numbered([1])]), "the same attributes"),
        (lambda: Boxes.concatenate([Boxes([]), Boxes([], convention="bottom")]), "convention"),
        (lambda: Boxes([CAR]).select([True, False]), "must have 1 entries"),
        (lambda: Boxes([CAR]).to_convention("kitti_camera"), "their points must move too"),
        (lambda: Boxes([CAR]).transform(np.diag([1, 2, 1, 1])), "scales the axes unequally"),
        (lambda: Boxes([CAR]).transform(np.diag([0, 0, 0, 1])), "flattens"),
        (lambda: Boxes([CAR]).transform(np.eye(4) + np.diag([0.1, 0, 0], 1)), "shears"),
        (lambda: Boxes([CAR]).transform(turning(0.001, (0, 2))), "by 0.0573 degrees"),
        (lambda: Boxes([CAR]).transform(TO_CAMERA), "name the result's convention"),
        (lambda: numbered([1, 1]).transform([np.eye(4), TO_CAMERA]), r"matrix\[1\] tilts"),
        (
            lambda: Boxes([CAR]).transform(
                TO_CAMERA @ turning(0.04, (0, 2)), convention="kitti_camera"
            ),
            "by 2.29 degrees.*up to 2 degrees",
        ),
        (lambda: Boxes(np.float32([CAR])).transform(np.diag([1e40] * 3 + [1])), "the moved boxes"),
        (lambda: Boxes([CAR], attributes={"velocity": [1.0]}).transform(np.eye(4)), "velocity"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def scene(convention, device):
    rng = np.random.default_rng(3)
    clouds = [rng.normal(size=(size, 3)) + 5 for size in (300, 0, 200)]
    sets = [boxes_near(cloud, count, rng) for cloud, count in zip(clouds, (5, 1, 4), strict=True)]
    boxes = Boxes.from_list([own - 0.01 for own in sets], convention=convention)  # off the faces
    return RaggedPointCloud.from_list(clouds).to(device), boxes.to(device)


@pytest.mark.parametrize("source", CONVENTIONS)
@pytest.mark.parametrize("target", CONVENTIONS)
def test_boxes_keep_their_points(backend, source, target):
    pc, boxes = scene(source, backend.device)
    before, rng = rows(pc.points_in_boxes(boxes)), np.random.default_rng(0)
    plain = RaggedArray(boxes.values, boxes.row_splits)
    assert before == rows(pc.points_in_boxes(plain, convention=source))
    assert sum(map(len, before)) > 50
    leave, enter = (TO_CAMERA if name == "kitti_camera" else np.eye(4) for name in (source, target))
    for flips in ([1, 1, 1], [1, -1, 1], [-1, 1, -1], [1, 1, -1]):
        moves = [turning(rng.uniform(-4, 4)) * rng.uniform(0.3, 3) for _ in range(len(pc))]
        moves = np.array(moves) @ np.diag([*flips, 1])
        moves[:, :, 3] = [5e5, 4e6, -30, 1]
        matrices = enter @ moves @ np.linalg.inv(leave)
        moved = boxes.transform(backend.array(matrices), convention=target)
        assert rows(pc.transform(backend.array(matrices)).points_in_boxes(moved)) == before
        assert moved.convention == target
        assert np.abs(host(moved.values)[:, 6]).max() <= math.pi
        # The front stays the front, which holding the same points does not show.
        fronts = [host(each.corners())[:, [0, 1, 4, 5]].mean(axis=1) for each in (boxes, moved)]
        expected = RaggedPointCloud(fronts[0], host(boxes.row_splits)).transform(matrices)
        np.testing.assert_allclose(fronts[1], expected.points, rtol=0, atol=1e-8)
    if "kitti_camera" not in (source, target):
        assert rows(pc.points_in_boxes(boxes.to_convention(target))) == before


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_corners_lie_on_the_faces_in_order(backend, convention):
    _, boxes = scene(convention, backend.device)
    signs = [[a, b, up] for up in (-1, 1) for a, b in ((1, 1), (1, -1), (-1, -1), (-1, 1))]
    for box, corners in zip(host(boxes.values), host(boxes.corners()), strict=True):
        local, half = in_frames(corners, box[None], convention)
        np.testing.assert_allclose(local[0], half * signs, atol=1e-12)


@pytest.mark.parametrize(
    ("velocity", "turned", "in_camera"),
    [([1, 3], [-6, 2], [-3, 1]), ([1, 3, 5], [-6, 2, 10], [-3, -5, 1])],
)
def test_velocities_turn(backend, velocity, turned, in_camera):
    boxes = Boxes([CAR], attributes={"velocity": np.float32([velocity])}).to(backend.device)
    moved = boxes.transform([[0, -2, 0, 7], [2, 0, 0, 7], [0, 0, 2, 7], [0, 0, 0, 1]])
    assert host(moved.attributes["velocity"]).tolist() == [turned]
    seen = boxes.transform(TO_CAMERA.tolist(), convention="kitti_camera")
    assert host(seen.attributes["velocity"]).tolist() == [in_camera]


def test_methods_read_boxes_by_their_own_convention():
    pc, boxes = scene("kitti_camera", "cpu")
    plain = RaggedArray(boxes.values, boxes.row_splits)
    pooled = pc.roi_pool(boxes, 4, convention="kitti_camera")
    assert (pooled.indices == pc.roi_pool(plain, 4, convention="kitti_camera").indices).all()
    for method in (pc.points_in_boxes, pc.show, pc.plot):
        with pytest.raises(ValueError, match="'center', but the boxes are in 'kitti_camera'"):
            method(boxes=boxes, convention="center")
    views = pc.show(boxes=boxes), pc.show(boxes=plain, convention="kitti_camera")
    np.testing.assert_array_equal(*(view.objects[1].vertices for view in views))
    assert views[0].camera == views[1].camera


def test_boxes_are_not_taken_for_points():
    pc, boxes = RaggedPointCloud([[0, 0, 0]], [0, 1, 1]), Boxes(np.ones((1, 7)), [0, 1, 1])
    with pytest.raises(TypeError, match=r"queries must be a RaggedPointCloud.*got Boxes"):
        pc.knn(1, queries=boxes)
    with pytest.raises(TypeError, match="target must be a RaggedPointCloud, got Boxes"):
        pc.register(boxes, 1.0)


def test_kitti_labels(tmp_path):
    (tmp_path / "0.txt").write_text(
        "Van 0.5 1 0.2 1 2 3 4 1.5 1.6 3.9 2 1.7 20 0.1 0.9\nCar 0 0 0 0 0 9 9 1 2 3 4 5 6 0.2\n"
    )
    (tmp_path / "1.txt").write_text("")
    paths = sorted(tmp_path.iterdir())
    boxes = raggedpc.read_kitti_boxes(paths, as_boxes=True)
    assert (boxes.convention, boxes.counts.tolist()) == ("kitti_camera", [2, 0])
    assert (boxes.values == raggedpc.read_kitti_boxes(paths[0])[0]).all()
    first = {name: values[0].tolist() for name, values in boxes.attributes.items()}
    columns = {"truncated": 0.5, "occluded": 1, "alpha": 0.2, "image_box": [1, 2, 3, 4]}
    assert first == {**columns, "score": 0.9, "name": "Van"}
    cars = raggedpc.read_kitti_boxes(paths[0], as_boxes=True, classes=["Tram", "Car"])
    assert (cars.attributes["label"].tolist(), "score" in cars.attributes) == ([1], False)
    with pytest.raises(TypeError, match="classes must be a list"):
        raggedpc.read_kitti_boxes(paths, classes="Car")


def test_a_real_calibration_moves_centres_exactly_and_corners_by_its_tilt():
    label, calib = (
        [scans.path(f"lidar/kitti_00000{n}_{kind}.txt") for n in (0, 1)]
        for kind in ("label", "calib")
    )
    labels = raggedpc.read_kitti_boxes(label, as_boxes=True)
    to_camera = raggedpc.read_kitti_calibration(calib)
    boxes = labels.transform(np.linalg.inv(to_camera), convention="center")
    corners = RaggedPointCloud(boxes.corners().reshape(-1, 3), boxes.row_splits * 8)
    errors = corners.transform(to_camera).points.reshape(-1, 8, 3) - labels.corners()
    assert np.abs(errors.mean(axis=1)).max() < 1e-12
    reach = np.linalg.norm(boxes.values[:, 3:6], axis=1, keepdims=True) / 2
    assert (np.linalg.norm(errors, axis=2) < math.radians(1) * reach).all()
    back = boxes.transform(to_camera, convention="kitti_camera")
    np.testing.assert_allclose(back.values, labels.values, atol=1e-6)
