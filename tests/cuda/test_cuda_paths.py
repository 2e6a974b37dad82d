"""Inputs that reach each path of the CUDA grid's kernels, on both sides of its thresholds."""

import itertools
import sys

import numpy as np
import pytest

import raggedpc
from raggedpc._backends.cuda import radius_search
from raggedpc._backends.cuda.grid import build_grid
from raggedpc._backends.cuda.launcher import WARP_SIZE, Kernel
from raggedpc._backends.cuda.sort_rows import sort_rows
from raggedpc._backends.protocol.pairs import Pairs
from tests import backends
from tests.backends import host
from tests.cuda.sample_kernels import sample_sources

# Around each way in which one warp fills or sorts a row, and one, two and four tiles.
SHORT_ROWS = (0, 1, 2, 8, 9, 16, 17, 31, 32, 33, 64, 65, 96, 97, 0, 128, 129, 255, 256)
ROW_LENGTHS = (*SHORT_ROWS, 257, 2047, 2048, 2049, 4096, 4097, 9000)
DTYPES = ((np.float32, np.int32), (np.float64, np.int64))

sort_in_turn = Kernel("sorting.cu", "sort_in_turn")


@pytest.fixture(params=[backends.EMULATED, backends.CUDA])
def device(request):
    with backends.activated(request.param) as active:
        yield active


@pytest.fixture(params=["whole", "pieces"])
def _both_ways_of_filling(request, monkeypatch):
    if request.param == "whole":
        monkeypatch.setattr(radius_search, "BUSY_WARPS", 0)


def scores_of(points, query, metric):
    x, y, z = np.abs(points - query).T
    if metric == "L2":
        return (x * x + y * y) + z * z
    return (x + y) + z if metric == "L1" else np.maximum(np.maximum(x, y), z)


def brute_rows(points, queries, radii, metric="L2"):
    radii = np.broadcast_to(radii, len(queries)).astype(points.dtype)
    limits = radii * radii if metric == "L2" else radii
    return [
        np.flatnonzero(scores_of(points, query, metric) <= limit).tolist()
        for query, limit in zip(queries, limits, strict=True)
    ]


@pytest.mark.parametrize(("real", "index"), DTYPES)
@pytest.mark.parametrize("key", ["score", "index", "index without scores"])
def test_rows_of_every_length_are_sorted(device, real, index, key):
    rng = np.random.default_rng(0)
    indices = np.concatenate([rng.permutation(length) for length in ROW_LENGTHS]).astype(index)
    scores = rng.choice([0, 0.5, 1, 3, np.inf], len(indices)).astype(real)
    row_ids = np.repeat(np.arange(len(ROW_LENGTHS)), ROW_LENGTHS)
    order = np.lexsort((indices, scores, row_ids) if key == "score" else (indices, row_ids))
    pairs = Pairs(
        device.array(indices),
        device.array(np.cumsum((0, *ROW_LENGTHS))),
        None if key == "index without scores" else device.array(scores),
    )
    result = sort_rows(pairs, key == "score")
    np.testing.assert_array_equal(host(result.indices), indices[order])
    if pairs.scores is not None:
        np.testing.assert_array_equal(host(result.scores), scores[order])


@pytest.mark.parametrize("length", [40, 200])
@pytest.mark.parametrize("in_registers", [False, True])
def test_a_warp_may_overwrite_the_entries_that_it_has_sorted(device, length, in_registers):
    rows = np.random.default_rng(5).permutation(3 * length).reshape(3, -1).astype(np.int32)
    found = device.array(np.zeros_like(rows))
    with sample_sources():
        arguments = device.array(rows), *rows.shape, in_registers, found
        sort_in_turn(*arguments, blocks=1, block_size=WARP_SIZE)
    np.testing.assert_array_equal(host(found), np.sort(rows))


@pytest.mark.usefixtures("_both_ways_of_filling")
@pytest.mark.parametrize(("real", "index"), DTYPES)
def test_rows_of_every_length_are_filled_in_index_order(device, real, index):
    x = np.random.default_rng(1).permutation(max(ROW_LENGTHS)) + 1.0
    queries = device.cloud([np.zeros(len(ROW_LENGTHS))], real)
    found = device.cloud([x], real).radius_search(
        list(ROW_LENGTHS), queries=queries, return_distances=True, index_dtype=index
    )
    assert backends.rows(found) == [np.flatnonzero(x <= n).tolist() for n in ROW_LENGTHS]
    np.testing.assert_array_equal(host(found.distances), x[host(found.indices)])


@pytest.mark.usefixtures("_both_ways_of_filling")
@pytest.mark.parametrize("metric", ["L2", "L1", "Linf"])
@pytest.mark.parametrize("one_radius", [False, True])
def test_boxes_agree_with_the_test_of_each_point(device, metric, one_radius):
    # Two boxes of the top level, and a lattice that puts many points right at a radius.
    rng = np.random.default_rng(2)
    points = (rng.integers(-9, 10, (40_000, 3)) * 0.1).astype(np.float32)
    queries = (rng.integers(-15, 16, (12, 3)) * 0.1).astype(np.float32)
    radii = 0.5 if one_radius else [0, 0.1, 0.2, 0.3, 0.3, 0.4, 0.5, 0.5, 0.6, 0.7, 1.0, 9.0]
    expected = brute_rows(points, queries, radii, metric)
    cloud, arguments = device.cloud([points]), {"queries": device.array(queries), "metric": metric}
    assert host(cloud.count_neighbors(radii, **arguments)).tolist() == list(map(len, expected))
    found = cloud.radius_search(radii, order="any", **arguments)
    assert list(map(sorted, backends.rows(found))) == expected


@pytest.mark.parametrize("radius", [0.01, 0.3])
def test_chunks_filled_in_pieces_keep_the_order_of_whole_rows(device, radius):
    rng = np.random.default_rng(4)
    cloud = device.cloud([rng.random((size, 3)) for size in (5, 0, 3100)], np.float32)
    arguments = {"order": "any", "exclude_self": True}
    index = cloud.build_index(radius)
    whole = index.radius_search(radius, **arguments)
    max_pairs = min(len(whole.indices) // 4, 5000)
    chunks = itertools.islice(index.iter_radius_search(radius, max_pairs=max_pairs, **arguments), 2)
    found = [row for chunk in chunks for row in backends.rows(chunk)]
    assert 5 < len(found) < 2000
    assert found == backends.rows(whole)[: len(found)]


@pytest.mark.parametrize("size", [1, 33, 1024, 32**3, 32**3 + 1025])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_each_box_is_the_bounds_of_its_points(device, size, dtype):
    cloud = device.cloud([np.random.default_rng(6).normal(size=(size, 3))], dtype)
    if device.emulator:
        device.emulator.order = "forward"  # The warp that joins the others' boxes runs first.
    with cloud.points.device:
        grid = build_grid(cloud.points, cloud.row_splits, 0.5, tight_boxes=False)
    points, boxes = host(grid.sorted.packed)[:, :3], host(grid.boxes)[..., :3]
    for corner, bound in enumerate((np.minimum, np.maximum)):
        levels = [bound.reduceat(points, np.arange(0, size, 32**level)) for level in (1, 2, 3)]
        np.testing.assert_array_equal(boxes[:, corner], np.concatenate(levels))


def test_boxes_that_span_two_clouds_count_only_their_own(device):
    sizes = (1100, 7, 1500)
    cloud = device.cloud([np.ones((size, 3)) for size in sizes], np.float32)
    counts = host(cloud.count_neighbors(0.5, exclude_self=True))
    np.testing.assert_array_equal(counts, np.repeat(sizes, sizes) - 1)


def sweep_front(rng):
    """Priorities along a tube: rounds stop paying, with neighbours in every batch and warp."""
    points = rng.random((3000, 3)) * [150, 2, 1]
    return points, points[:, 0]


def crowded_rivals(rng):
    """Heads that are outranked by more points than they look at, only the last of them near."""
    crowd = rng.random((200, 3)) * 0.01 + [0.01, 0.01, 0.01]
    points = np.concatenate([crowd, [[0.9, 0.9, 0.01], [1.5, 0.9, 0.01], [2.2, 0.9, 0.01]]])
    return points, -np.arange(len(points))


def equal_priorities(rng):
    return rng.random((1500, 3)) * 6, np.zeros(1500)


@pytest.mark.parametrize("shape", [sweep_front, crowded_rivals, equal_priorities])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_poisson_rounds_and_their_finish_match_the_twin(device, shape, dtype):
    points, priority = shape(np.random.default_rng(3))
    clouds = [points, points[:0], points[::2], points[:1]]
    priority = np.concatenate([priority, priority[::2], priority[:1]])
    radii = [1.0, 1.0, 0.7, 1.0]
    with raggedpc.use_backend("numpy"):
        twin = backends.Backend("numpy").cloud(clouds, dtype)
        expected = twin.poisson_sample(radii, priority=priority).source_indices
    for order in ("forward", "reverse", "shuffled") if device.emulator else (None,):
        if device.emulator:
            device.emulator.order = order
        found = device.cloud(clouds, dtype).poisson_sample(radii, priority=device.array(priority))
        np.testing.assert_array_equal(host(found.source_indices), expected)


def test_to_scipy_names_the_library_that_it_lacks(emulated, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupyx.scipy.sparse", None)
    with pytest.raises(ImportError, match=r"cuSPARSE.*pip install"):
        emulated.cloud([[0, 1]]).radius_search(1).to_scipy()
