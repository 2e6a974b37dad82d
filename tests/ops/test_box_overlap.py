"""IoU against exact fractions and shapely, and overlaps and NMS against plain loops over it."""

import functools
import math
from fractions import Fraction

import numpy as np
import pytest

import raggedpc
from raggedpc import Boxes
from tests.backends import host, rows
from tests.ops.box_cases import jittered_proposals, survey_boxes

CAR = [0, 0, 0, 4, 2, 2, 0]
MODES = ("bev", "3d")


@functools.cache
def hard_pairs(count=3000):
    """Equal, touching, nested, thin and distant pairs, each exact or off by 1e-16 to 1e-3."""
    rng = np.random.default_rng(0)

    def either(*choices, shape=count):
        return np.choose(rng.integers(len(choices), size=shape), choices)

    def nudge(shape=count):
        return either(0, 0, -1, 1, shape=shape) * 10 ** rng.uniform(-16, -3, shape)

    one, other = np.empty((2, count, 7))
    one[:, :3] = rng.normal(size=(count, 3)) * either(0, 1, 80, 5e6)[:, None]
    one[:, 3:6] = either(2, rng.uniform(0.5, 5, (count, 3)), shape=(count, 3))
    one[:, 4] *= either(1, 1, 1, 1e-3)
    one[:, 6] = either(rng.integers(-8, 8, count) * math.pi / 4, rng.uniform(-9, 9, count))
    scales = either(1, 1, 0.5, rng.uniform(0.01, 3, (count, 3)), shape=(count, 3))
    other[:, 3:6] = one[:, 3:6] * (
        scales * either(1, 1, 1, 1e-3)[:, None] + nudge((count, 3)) / 1e3
    )
    other[:, 3:6] = abs(other[:, 3:6])
    turns = either(0, 0, math.pi, math.pi / 2, math.pi / 4, rng.uniform(-4, 4, count))
    other[:, 6] = one[:, 6] + turns + nudge()
    touching, flush = (one[:, 3:6] + other[:, 3:6]) / 2, (one[:, 3:6] - other[:, 3:6]) / 2
    anywhere = touching * rng.uniform(-1, 1, (count, 3))
    offsets = either(0, 0, flush, -flush, anywhere, anywhere, touching, shape=(count, 3))
    offsets += nudge((count, 3))
    level = (offsets[:, 0] + 1j * offsets[:, 1]) * np.exp(1j * one[:, 6])
    other[:, :3] = one[:, :3] + np.c_[level.real, level.imag, offsets[:, 2]]
    return one, other


def exact_area(outline, window):
    """Clips by each side of the window, in fractions."""
    outline, window = ([tuple(map(Fraction, p)) for p in each] for each in (outline, window))
    for (ax, ay), (bx, by) in zip(window, window[1:] + window[:1], strict=True):
        ring = [(x, y, (bx - ax) * (y - ay) - (by - ay) * (x - ax)) for x, y in outline]
        outline = []
        for (x, y, side), (u, v, then) in zip(ring, ring[1:] + ring[:1], strict=True):
            if side >= 0:
                outline.append((x, y))
            if side * then < 0:
                share = side / (side - then)
                outline.append((x + (u - x) * share, y + (v - y) * share))
    edges = zip(outline, outline[1:] + outline[:1], strict=True)
    return float(sum(x * v - u * y for (x, y), (u, v) in edges) / 2)


@functools.cache
def shared_areas():
    """By shapely, and exactly. Both work near the first box, where doubles are dense."""
    shapely = pytest.importorskip("shapely")
    one, other = hard_pairs()

    def outline(boxes):
        corners = np.outer(boxes[:, 3], [1, -1, -1, 1]) + np.outer(boxes[:, 4], [1j, 1j, -1j, -1j])
        corners = corners / 2 * np.exp(1j * boxes[:, 6:]) + (boxes - one)[:, :2] @ [[1], [1j]]
        return np.stack([corners.real, corners.imag], axis=2)

    outlines = outline(one), outline(other)
    by_shapely = shapely.area(shapely.intersection(*map(shapely.polygons, outlines)))
    return np.array([by_shapely, [exact_area(*pair) for pair in zip(*outlines, strict=True)]])


def expected_ious(mode):
    (one, other), shared = hard_pairs(), shared_areas()
    sizes = [boxes[:, 3 : 6 if mode == "3d" else 5].prod(axis=1) for boxes in (one, other)]
    if mode == "3d":
        up, half, other_half = other[:, 2] - one[:, 2], one[:, 5] / 2, other[:, 5] / 2
        heights = np.minimum(half, up + other_half) - np.maximum(-half, up - other_half)
        shared = shared * heights.clip(0)
    return shared / (sum(sizes) - shared)


def one_per_cloud(values, device="cpu"):
    return Boxes(np.asarray(values, float)[:, None]).to(device)


def twin_iou(boxes, other=None, **options):
    with raggedpc.use_backend("numpy"):
        return boxes.to("cpu").iou(other and other.to("cpu"), **options)


@pytest.mark.parametrize("mode", MODES)
def test_hard_pairs_agree_with_fractions_and_shapely(backend, mode):
    one, other = (one_per_cloud(each, backend.device) for each in hard_pairs())
    ious, (by_shapely, expected) = host(one.iou(other, mode=mode).values), expected_ious(mode)
    assert min((expected < 1e-9).sum(), (expected > 0.99).sum(), (expected > 0.2).sum()) > 5
    np.testing.assert_allclose(ious, expected, rtol=0, atol=1e-9)
    # Shapely itself fails on a few pairs whose edges nearly coincide.
    assert (abs(ious - by_shapely) > 1e-9).mean() < 0.005
    assert ((ious >= 0) & (ious <= 1)).all()
    np.testing.assert_array_equal(ious, twin_iou(one, other, mode=mode).values)
    np.testing.assert_array_equal(ious, host(other.iou(one, mode=mode).values))
    np.testing.assert_array_equal(ious[ious > 0], host(one.overlaps(other, mode=mode).distances))
    for min_iou in (0.25, 1 / 3, 0.5, 1 - 1e-9):
        above = host(one.overlaps(other, mode=mode, min_iou=min_iou).distances)
        np.testing.assert_array_equal(above, ious[ious > min_iou])
    assert (host(other.iou(mode=mode).values) == 1).all()


@pytest.mark.parametrize(
    ("other", "bev", "in_3d"),
    [
        ([0, 0, 0, 4, 2, 2, math.pi], 1, 1),
        ([0, 0, 0, 2, 4, 2, -math.pi / 2], 1, 1),
        ([4, 0, 0, 4, 2, 2, 0], 0, 0),
        ([4, 2, 0, 4, 2, 2, math.pi], 0, 0),
        ([2 + 0.5**0.5, 0, 0, 1, 1, 2, math.pi / 4], 0, 0),
        ([0, 0, 2, 4, 2, 2, 0], 1, 0),
        ([1, 0.5, 0.5, 2, 1, 1, 0], 0.25, 0.125),
        ([0, 0, 0, 4, 2, 0, 0], 1, 0),
        ([0, 0, 0, 4, 0, 2, 0.3], 0, 0),
    ],
)
def test_exact_answers(backend, other, bev, in_3d):
    boxes = Boxes([CAR, other]).to(backend.device)
    assert [rows(boxes.iou(mode=mode))[0] for mode in MODES] == [[1, bev], [1, in_3d]]


def test_a_row_of_turned_boxes_only_touches(backend):
    row = [[50 + 4 * k * math.cos(0.3), 4 * k * math.sin(0.3), 0, 4, 2, 2, 0.3] for k in range(20)]
    assert rows(Boxes(row).to(backend.device).overlaps()) == [[k] for k in range(20)]


def test_every_convention_gives_the_same_iou():
    boxes = scene((30,))
    to_camera = [[0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1]]
    for each in (
        boxes.to_convention("bottom"),
        boxes.transform(to_camera, convention="kitti_camera"),
    ):
        np.testing.assert_allclose(twin_iou(each).values, twin_iou(boxes).values, atol=1e-13)


def scene(counts, seed=0, device="cpu"):
    """Crowded proposals with tied scores, among equal, flat, huge and distant boxes."""
    rng = np.random.default_rng(seed)
    values = jittered_proposals(sum(counts), 12, rng, extent=12)
    values[::17], values[5::41, 4], values[6::43, 5] = CAR, 0, 0
    values[7::90, 3:5], values[8::70, :2], values[9::50, 3:6] = 60, -1e12, 1e-9
    scores = rng.choice([-np.inf, -1, -0.0, 0.0, 0.25, 0.5, np.inf, *rng.random(9)], len(values))
    labels = rng.choice([-1, 0, 2**62, 2**62 + 1], len(values))
    attributes = {"score": scores, "label": labels}
    return Boxes(values, np.cumsum([0, *counts]), attributes=attributes).to(device)


@pytest.mark.parametrize(("mode", "min_iou"), [("bev", 0), ("3d", 0.3), ("3d", 1)])
def test_overlaps_are_the_pairs_above(backend, mode, min_iou):
    boxes = scene((0, 70, 3, 0, 1, 20), 0, backend.device)
    other = scene((2, 300, 0, 0, 1, 33), 1, backend.device)
    dense, found = (
        twin_iou(boxes, other, mode=mode),
        boxes.overlaps(other, mode=mode, min_iou=min_iou),
    )
    assert rows(boxes.iou(other, mode=mode)) == rows(dense)
    starts = host(other.row_splits)[host(boxes.cloud_ids)]
    assert rows(found) == [
        (start + np.flatnonzero(row > min_iou)).tolist()
        for start, row in zip(starts, dense, strict=True)
    ]
    assert host(found.distances).tolist() == dense.values[dense.values > min_iou].tolist()
    assert rows(found.invert()) == rows(other.overlaps(boxes, mode=mode, min_iou=min_iou))


def plain_loop(boxes, threshold, mode="bev", labels=None, max_keep=None):
    boxes, kept = boxes.to("cpu"), []
    ious, scores = twin_iou(boxes, mode=mode).to_list(), boxes.attributes["score"]
    classes = boxes.attributes[labels] if labels else np.zeros(len(scores))
    for start, stop in zip(boxes.row_splits, boxes.row_splits[1:], strict=False):
        own = []
        for box in sorted(range(start, stop), key=lambda box: -scores[box]):
            if not any(
                classes[k] == classes[box] and ious[box][k - start] > threshold for k in own
            ):
                own.append(box)
        kept.append(own[:max_keep])
    return kept


@pytest.mark.parametrize(
    ("threshold", "options"),
    [
        (0.0, {}),
        (0.3, {"labels": "label"}),
        (0.7, {"mode": "3d"}),
        (0.6, {"labels": "label", "max_keep": 270}),
        (1.0, {}),
        (0.5, {"max_keep": 0}),
    ],
)
def test_nms_is_the_plain_loop(backend, threshold, options):
    boxes = scene((0, 600, 1, 0, 40, 0), device=backend.device)
    kept, expected = (
        boxes.nms("score", threshold, **options),
        plain_loop(boxes, threshold, **options),
    )
    assert rows(raggedpc.RaggedArray(kept.source_indices, kept.row_splits)) == expected
    picks = host(kept.source_indices)
    np.testing.assert_array_equal(host(kept.values), host(boxes.values)[picks])
    assert (host(kept.attributes["score"]) == host(boxes.attributes["score"])[picks]).all()


def test_nms_follows_a_chain_and_spares_an_iou_at_the_threshold(backend):
    chain = Boxes(np.float32([[x, 0, 0, 4, 2, 2, 0] for x in range(600)])).to(backend.device)
    scores = backend.array(-np.arange(600))
    assert host(chain.nms(scores, 0.59).source_indices).tolist() == list(range(0, 600, 2))
    assert len(chain.nms(scores, 0.6).values) == 600


def test_nms_of_many_clouds(backend):
    boxes = scene(np.arange(70) % 4, device=backend.device)
    kept = boxes.nms(backend.array(host(boxes.attributes["score"]), np.float32), 0.0)
    assert rows(raggedpc.RaggedArray(kept.source_indices, kept.row_splits)) == plain_loop(boxes, 0)


def test_scores_may_come_in_rows():
    kept = Boxes([[CAR, CAR], [CAR]]).nms(raggedpc.RaggedArray([1, 2, 0], [0, 2, 3]), 0.5)
    assert kept.source_indices.tolist() == [1, 2]


def test_labels_may_be_text():
    kept = Boxes([CAR] * 3).nms([1, 2, 3], 0.5, labels=["Car", "Van", "Car"])
    assert kept.source_indices.tolist() == [2, 1]


@pytest.mark.parametrize("counts", [(), (0, 0)])
def test_no_boxes(backend, counts):
    none, some = scene(counts, device=backend.device), scene([2] * len(counts), 0, backend.device)
    assert rows(none.nms("score", 0.5, labels=[])) == [[]] * len(counts)
    assert rows(none.iou(some)) == rows(none.overlaps(some)) == []
    assert rows(some.iou(none)) == rows(some.overlaps(none)) == [[]] * 2 * len(counts)


def test_nan_scores(backend):
    boxes = Boxes([CAR] * 4, [0, 1, 4]).to(backend.device)
    for nan in (np.nan, -np.nan):
        with pytest.raises(ValueError, match=r"must not be NaN, but scores\[2\]"):
            boxes.nms([1, np.inf, nan, 2], 0.5, max_keep=0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda b: b.nms([1], 0.5),
            ValueError,
            r"scores must have one entry per box, shape \(2,\)",
        ),
        (lambda b: b.nms([1, 2], 0.5, labels=[1]), ValueError, "labels must have one entry"),
        (lambda b: b.nms([1, 2], 0.5, labels=[0.5, 1]), TypeError, "integers or text"),
        (lambda b: b.nms("score", 0.5), ValueError, r"attribute's name among \[\]"),
        (lambda b: b.nms([1, 2], 50), ValueError, "threshold must be an IoU, from 0 to 1"),
        (lambda b: b.nms([1, 2], 0.5, max_keep=-1), ValueError, "max_keep must be at least 0"),
        (lambda b: b.overlaps(min_iou=-0.1), ValueError, "min_iou must be an IoU"),
        (lambda b: b.iou(mode="2d"), ValueError, "mode must be one of '3d', 'bev'"),
        (lambda b: b.iou(b.values), TypeError, "other must be a Boxes"),
        (lambda b: b.iou(b[[0, 0]]), ValueError, "each of the 1 clouds, got 2"),
        (lambda b: b.overlaps(b.to_convention("bottom")), ValueError, "convention 'bottom'"),
        (lambda b: b.select([0] * 10**6).iou(), MemoryError, "Use overlaps"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(Boxes([CAR, CAR]))


def test_mixed_devices(emulated):
    boxes = Boxes([CAR])
    with pytest.raises(ValueError, match="other is on cpu"):
        boxes.to(emulated.device).iou(boxes)
    with pytest.raises(ValueError, match="scores is on cuda"):
        boxes.nms(emulated.array([1.0]), 0.5)


def equal_boxes(count, _):
    return np.tile(CAR, (count, 1))


LINEAR = {
    "nms of a survey": (survey_boxes, lambda boxes, ids: boxes.nms(ids, 0.1)),
    "overlaps of a survey": (survey_boxes, lambda boxes, _: boxes.overlaps()),
    "nms of equal boxes": (equal_boxes, lambda boxes, ids: boxes.nms(ids, 0.5)),
    "a label each": (equal_boxes, lambda boxes, ids: boxes.nms(ids, 0.5, labels=ids)),
    "a threshold of 1": (equal_boxes, lambda boxes, ids: boxes.nms(ids, 1)),
    "padding": (lambda count, _: np.zeros((count, 7)), lambda boxes, ids: boxes.nms(ids, 0.5)),
}


@pytest.mark.parametrize("name", LINEAR)
def test_work_and_memory_follow_the_boxes(emulated, name):
    (make, run), costs = LINEAR[name], []
    for count in (500, 5000):
        rng = np.random.default_rng(0)
        boxes, ids = (
            Boxes(make(count, rng)).to(emulated.device),
            emulated.array(rng.permutation(count)),
        )
        with emulated.emulator.measure(work=True) as cost:
            run(boxes, ids)
        costs.append(cost)
    assert costs[1].work < 15 * costs[0].work
    assert costs[1].peak_bytes < 11 * costs[0].peak_bytes
    assert costs[1].bytes_to_host == costs[0].bytes_to_host
