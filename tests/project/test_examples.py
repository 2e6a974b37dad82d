"""The pipelines of examples/, on the real scans."""

import ast
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import raggedpc
from examples import (
    aerial_clusters,
    kpconv_pyramid,
    point_transformer,
    pointpillars,
    pointrcnn_pooling,
    sweep_objects,
)
from raggedpc._basics.devices import on_device
from tests import scans
from tests.backends import host

EXAMPLES = (
    aerial_clusters,
    kpconv_pyramid,
    point_transformer,
    pointpillars,
    pointrcnn_pooling,
    sweep_objects,
)


def kitti(ending):
    pytest.importorskip("webencodings")
    return [str(scans.path(f"lidar/kitti_{number:06d}{ending}")) for number in (0, 1)]


def tiles():
    pytest.importorskip("lazrs")
    return [str(scans.path(f"aerial/{name}")) for name in ("autzen_trim.laz", "sample_c.las")]


def patch_of_each(pc, size):
    """A part small enough for the emulator: the points nearest each cloud's middle row."""
    middles = pc.select(pc.row_splits[:-1] + pc.counts // 2)
    return pc.select(np.sort(pc.knn(size, queries=middles).indices))


def kpconv_chain(device):
    pc = patch_of_each(raggedpc.read(kitti(".bin"), attributes=[]), 1200).to(device)
    first, *others = kpconv_pyramid.pyramid(pc, 0.06)
    searches = [first.neighbors, *(search for level in others for search in level[1:])]
    return [others[-1].cloud.points, *(a for s in searches for a in (s.indices, s.row_splits))]


def pointrcnn_chain(device):
    sweeps = raggedpc.read(kitti(".bin")).to(device)
    pooled, _ = pointrcnn_pooling.pool(sweeps, kitti("_label.txt"), kitti("_calib.txt"))
    return [pooled.indices, pooled.counts, pooled.points]


def pillars_chain(device):
    pc, boxes = pointpillars.load(kitti(".bin"), kitti("_label.txt"), kitti("_calib.txt"))
    _, boxes, pillars, found = pointpillars.run((pc.random_sample(3000), boxes), device)
    return [boxes.values, pillars.indices, found.source_indices]


def transformer_chain(device):
    pc = patch_of_each(raggedpc.read(tiles(), attributes=["classification"]), 1500).to(device)
    tokens, neighbors, token_of_point = point_transformer.tokenize(pc, 3.0)
    return [neighbors.indices, token_of_point, tokens.attributes["classification"][token_of_point]]


def aerial_chain(device):
    pc = raggedpc.read(tiles(), attributes=[])
    pc = pc.with_attributes(row=np.arange(pc.num_points))
    # The first tile has trees around its highest point.
    top = pc.points[pc.points[: pc.counts[0], 2].argmax()]
    pc = pc.select((abs(pc.points - top)[:, :2].max(axis=1) < 45) | (pc.cloud_ids == 1))
    found = aerial_clusters.foliage(patch_of_each(pc, 1500).to(device), 6.0)
    assert host(found.attributes["cluster"]).max() > 1
    return [found.attributes[name] for name in ("row", "cluster", "planarity")]


@pytest.fixture(
    scope="module",
    params=[kpconv_chain, pointrcnn_chain, pillars_chain, transformer_chain, aerial_chain],
)
def chain(request):
    """A chain, and what the twins make of it."""
    with raggedpc.use_backend("numpy"):
        return request.param, request.param("cpu")


def test_every_back_end_ends_with_the_same_indices(backend, chain):
    run, expected = chain
    with on_device(backend.device):  # for the examples' own CuPy calls
        found = run(backend.device)
    for ours, twins in zip(found, expected, strict=True):
        assert twins.any()
        np.testing.assert_array_equal(host(ours), twins, strict=True)


@pytest.fixture
def script(monkeypatch, capsys):
    def run(module, *arguments):
        monkeypatch.setattr(sys, "argv", [module.__file__, *map(str, arguments)])
        return runpy.run_path(module.__file__, run_name="__main__"), capsys.readouterr().out

    return run


def test_kpconv_pyramid(script):
    _, printed = script(kpconv_pyramid, *kitti(".bin"))
    sizes = [int(size) for size in re.findall(r"table \((\d+), 40\)", printed)]
    assert len(sizes) == 5
    assert sizes == sorted(sizes, reverse=True)


def test_pointrcnn_pooling(script):
    files = *kitti(".bin"), "--labels", *kitti("_label.txt"), "--calib", *kitti("_calib.txt")
    variables, printed = script(pointrcnn_pooling, *files)
    assert re.findall(r"(\w+): [1-9]", printed) == ["Pedestrian", "Truck", "Car", "Cyclist"]
    height, width, length = raggedpc.read_kitti_boxes(kitti("_label.txt"))[0].values[:, 3:6].T
    reach = np.stack([length, width, height], axis=1) / 2 + pointrcnn_pooling.CONTEXT
    assert (abs(variables["pooled"].points) <= reach[:, None]).all()


def test_pointpillars(script):
    files = *kitti(".bin"), "--labels", *kitti("_label.txt"), "--calib", *kitti("_calib.txt")
    variables, printed = script(pointpillars, *files)
    assert "objects [1, 3], after pasting [4, 4]" in printed
    assert "detections [4, 4]" in printed
    (pc, boxes), moved = variables["scenes"], variables["boxes"]
    own = pc.points_in_boxes(boxes).counts
    assert own.min() > 0
    assert variables["pc"].points_in_boxes(moved).counts.tolist() == [*own, *np.roll(own, -1)]
    assert moved.iou(variables["detections"]).max().min() > 0.7
    assert pointpillars.paste(pc[[1, 1]], boxes[[1, 1]])[1].counts.tolist() == [3, 3]  # all collide


def test_point_transformer(script):
    variables, printed = script(point_transformer, *tiles(), "--voxel-size", 3)
    tokens = variables["tokens"].points[variables["token_of_point"]]
    assert abs(tokens - variables["batch"].points).max() < 3
    assert 80 < float(re.search(r"([\d.]+)%", printed)[1]) < 100


def test_aerial_clusters(script, tmp_path):
    output = tmp_path / "foliage.parquet"
    _, printed = script(aerial_clusters, *tiles(), "--radius", 6, "--output", output)
    found = raggedpc.read(output)[0]
    assert f"clusters [{found.attributes['cluster'].max() + 1}, " in printed
    ground = 2  # the class in LAS
    everywhere = raggedpc.read(tiles()[0]).attributes["classification"]
    assert np.mean(found.attributes["classification"] == ground) < np.mean(everywhere == ground) / 3


def test_sweep_objects(script, tmp_path):
    """The two KITTI sweeps are of different places, so a second view of one is made of its half."""
    sweep, pose, turn = raggedpc.read(kitti(".bin")[0]), np.eye(4), np.radians(2)
    pose[:2] = [[np.cos(turn), -np.sin(turn), 0, 1.3], [np.sin(turn), np.cos(turn), 0, 0.2]]
    is_even = np.arange(sweep.num_points) % 2 == 0
    files = [tmp_path / "0.npy", tmp_path / "1.npy", kitti(".bin")[1]]
    np.save(files[0], sweep.select(is_even).points)
    np.save(files[1], sweep.select(~is_even).transform(np.linalg.inv(pose)).points)
    variables, printed = script(sweep_objects, *files)
    np.testing.assert_allclose(variables["found"].matrices[0], pose, atol=0.01)
    assert [line.split()[0] for line in printed.splitlines()] == ["objects", "moved", "no"]
    pedestrian = [8.7, -1.9]  # as KITTI's label has it
    first_boxes = variables["boxes"].values[: variables["boxes"].row_splits[1]]
    box = first_boxes[np.linalg.norm(first_boxes[:, :2] - pedestrian, axis=1).argmin()]
    np.testing.assert_allclose(box[[0, 1, 5]], [*pedestrian, 1.7], atol=0.3)


@pytest.mark.parametrize("module", EXAMPLES, ids=lambda module: module.__name__)
def test_no_private_name_is_used(module):
    tree = ast.parse(Path(module.__file__).read_text())
    fields = [getattr(node, f, "") for node in ast.walk(tree) for f in ("attr", "module", "name")]
    assert not [name for name in fields if re.search(r"(^|\.)_", name)]
