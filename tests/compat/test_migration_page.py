"""Each expression under "Call here" on the migration page gives what its row's library would.

Open3D answers for itself. For the others, a loop states the rule that their source has.
"""

import re
from pathlib import Path

import numpy as np
import pytest

from raggedpc import RaggedArray, RaggedPointCloud
from raggedpc.compat import open3d as ops
from raggedpc.compat import torch_cluster
from tests.compat.real_open3d import call, with_ascending_rows
from tests.compat.test_torch_cluster import fps_loop, knn_loop, radius_loop

torch = pytest.importorskip("torch")
rt = pytest.importorskip("raggedpc.torch")

PAGE = Path(__file__).resolve().parents[2] / "docs" / "migrating.md"
TABLE = re.compile(r"^\| ([^|]+?)(?: †)? \| Call here \|.*\n.*\n((?:\|.*\n)+)", re.M)
TABLES = {
    heading.strip("`").split()[0]: re.findall(r"^\| (.+?) \| `(.+?)` \|", rows, re.M)
    for heading, rows in TABLE.findall(PAGE.read_text(encoding="utf-8"))
}

RNG, K, R, C = np.random.default_rng(0), 6, 0.45, 4


def random(*shape):
    return RNG.random(shape, np.float32)


class Scene:
    def __init__(self, counts, query_counts):
        self.x, self.y, self.feat = (
            random(sum(counts), 3),
            random(sum(query_counts), 3),
            random(sum(counts), C),
        )
        self.batch, self.batch_y = (np.repeat([0, 1], each) for each in (counts, query_counts))
        self.pc = RaggedPointCloud.from_batch_ids(self.x, self.batch)
        self.queries = RaggedPointCloud.from_batch_ids(self.y, self.batch_y)
        self.names = {"pc": self.pc, "queries": self.queries, "K": K, "r": R, "C": C}
        self.names |= {"xyz": torch.tensor(self.x), "new_xyz": torch.tensor(self.y)}
        self.names |= {"feat": torch.tensor(self.feat), "rt": rt, "ops": ops}

    def padded(self, pairs, width, fill=-1):
        rows = [pairs[1][pairs[0] == i].tolist() for i in range(len(self.y))]
        fills = [[*row, 0][0] if fill == "first" else fill for row in rows]
        return np.array(
            [row + [f] * (width - len(row)) for row, f in zip(rows, fills, strict=True)]
        )

    def nearest(self, k):
        return self.padded(knn_loop(self.x, self.y, k, self.batch, self.batch_y), k)

    def balls(self, cap, fill=-1):
        return self.padded(radius_loop(self.x, self.y, R, self.batch, self.batch_y, cap), cap, fill)

    def farthest(self, *counts):
        return fps_loop(self.x, self.batch, counts)

    def gathered(self, idx):
        return np.vstack([self.feat, np.zeros(C)])[idx]

    def interpolated(self):
        idx = self.nearest(3)
        weights = 1 / (np.linalg.norm(self.x[idx] - self.y[:, None], axis=2) + 1e-8)
        return np.einsum("nk,nkc->nc", weights / weights.sum(1, keepdims=True), self.feat[idx])


UNEQUAL, EQUAL = Scene([40, 4], [9, 3]), Scene([30, 30], [5, 5])


def check(table, scene, expectations, **names):
    """An expectation is an array, or that with a function to apply first, or with other names."""
    rows = TABLES[table]
    assert len(rows) == len(expectations)
    for (label, code), (name, expected, *extras) in zip(rows, expectations, strict=True):
        assert name in label
        given = scene.names | names | next((x for x in extras if isinstance(x, dict)), {})
        convert = next(filter(callable, extras), np.asarray)
        found = convert(eval(code, given))
        assert np.size(expected)
        assert np.shape(found) == np.shape(expected), label
        np.testing.assert_allclose(found, expected, atol=1e-5, err_msg=label)


def test_every_table_is_checked():
    stems = ["torch_cluster", "Open3D", "pointops", "pointnet2_stack", "pointnet2_batch"]
    assert list(TABLES) == [*stems, "PyTorch3D"]


def partition(ids):
    return (ids[:, None] == ids).astype(int)


def test_torch_cluster():
    s, start, size = UNEQUAL, np.zeros(3), np.full(3, 0.5)
    cells = torch_cluster.grid_cluster(s.x, size, start) + 100 * s.batch
    expectations = [
        ("radius_graph", torch_cluster.radius_graph(s.x, R, s.batch, max_num_neighbors=K)),
        ("knn_graph", torch_cluster.knn_graph(s.x, K, s.batch)),
        ("knn", torch_cluster.knn(s.x, s.y, K, s.batch, s.batch_y)),
        ("nearest", torch_cluster.nearest(s.x, s.y, s.batch, s.batch_y)),
        ("fps", torch_cluster.fps(s.x, s.batch, 0.5, random_start=False)),
        ("grid_cluster", partition(cells), partition),
    ]
    check("torch_cluster", s, expectations, start=start, size=size)


def test_open3d(ml3d):
    s, real, radii = EQUAL, ml3d.ops, random(10)
    splits = s.pc.row_splits, s.queries.row_splits
    x, y, feat = (each.reshape(2, len(each) // 2, -1) for each in (s.x, s.y, s.feat))
    feat, near, half = feat.mT.copy(), s.pc.knn(K, queries=s.queries), np.full(3, 0.5, "f4")
    rows, boxes = RaggedArray(s.x[:, 0].copy(), [0, 2, 60]), np.float32([[0, 1, 0, 1, 1, 1, 0]] * 2)
    boxes[1, 0] = 9

    def indices(result):
        return result.indices

    def ascending(*arguments):
        return with_ascending_rows(call(*arguments)).neighbors_index

    def sorted_rows(points):
        return points[np.lexsort(points.T)]

    dist, idx = call(real.three_nn, y, x)
    weights = dist**-0.5 / (dist**-0.5).sum(2, keepdims=True)
    voxels = call(real.voxelize, s.x, splits[0], half, 0 * half, 2 * half, K).voxel_coords
    pooled = call(real.voxel_pooling, x[0], x[0], 0.5).pooled_positions
    inverse = (60, near.indices.astype("i4"), near.row_splits, random(0))
    grid, coords = random(2, C, 2, 2, 2), x.mT.copy()
    outputs, *corners = ops.trilinear_devoxelize_forward(2, True, coords, grid)
    shifts = np.array([0, 30])[:, None]
    expectations = [
        ("fixed", ascending(ml3d.layers.FixedRadiusSearch(), s.x, s.y, R, *splits), indices),
        ("radius_search", ascending(real.radius_search, s.x, s.y, radii, *splits), indices),
        ("knn", call(real.knn_search, s.x, s.y, K, *splits).neighbors_index, indices),
        ("ball", (call(real.ball_query, x, y, R, K) + shifts[..., None]).reshape(-1, K)),
        ("furthest", (call(real.furthest_point_sampling, x, K) + shifts).ravel()),
        ("three", call(real.three_interpolate, feat, idx, weights).mT.reshape(-1, C)),
        ("voxelize", sorted_rows(voxels), sorted_rows),
        ("voxel_pooling", sorted_rows(pooled), sorted_rows, {"pc": s.pc[:1]}),
        ("dense", call(real.ragged_to_dense, rows.values, rows.row_splits, K, torch.tensor(0.0))),
        ("sum", call(real.reduce_subarrays_sum, rows.values, rows.row_splits)),
        ("invert", ascending(real.invert_neighbors_list, *inverse), indices),
        (
            "roi",
            call(real.roi_pool, x[:1], boxes[None], x[:1], K).flags[0],
            lambda found: found.counts == 0,
            {"pc": s.pc[:1]},
        ),
        ("forward", outputs.mT.reshape(-1, C)),
        ("backward", ops.trilinear_devoxelize_grad(feat, *corners, 2)),
    ]
    names = {"radii": radii, "near": near, "rows": rows, "boxes": boxes, "grid": grid}
    check("Open3D", s, expectations, size=0.5, start=0.0, shape=(2, 2, 2), **names)


def test_pointcept():
    s, idx = UNEQUAL, UNEQUAL.nearest(K)
    near = s.pc.knn(K, queries=s.queries)
    refer, target = near.edge_index()
    given = {"new_feat": random(12, C), "position": random(12, K, C), "weight": random(12, K, 2)}
    given |= {"query": random(12, 2, C), "key": random(44, 2, C), "value": random(44, 2, C)}
    given |= {"scale": random(C), "scores": random(len(refer), 2)}
    weights = given["weight"][..., np.arange(C) % 2]
    relations, fused = np.zeros((len(refer), 2)), np.zeros((12, 2, C))
    for pair, (i, j) in enumerate(zip(target, refer, strict=True)):
        relations[pair] = (given["query"][i] * given["key"][j]) @ given["scale"]
        fused[i] += given["scores"][pair, :, None] * given["value"][j]
    expectations = [
        ("knn_query", idx),
        ("ball_query", s.balls(40), {"K": 40}),  # no ball is full
        ("random_ball_query", s.balls(40), {"K": 40, "step": 7}),
        ("farthest", s.farthest(9, 3)),
        ("grouping", s.gathered(idx)),
        ("with_xyz", np.where(idx[..., None] < 0, 0, s.x[idx] - s.y[:, None])),
        ("interpolation", s.interpolated()),
        ("subtraction", given["new_feat"][:, None] - s.gathered(idx)),
        ("aggregation", ((s.gathered(idx) + given["position"]) * weights).sum(1)),
        ("relation", relations),
        ("fusion", fused),
    ]
    tensors = {name: torch.tensor(value) for name, value in given.items()}
    check("pointops", s, expectations, idx=idx, near=near, refer=refer, target=target, **tensors)


def test_openpcdet_stacked():
    s, idx, weight = UNEQUAL, UNEQUAL.nearest(3), random(12, 3)
    expectations = [
        ("ball_query", s.balls(K, "first")),
        ("grouping", s.gathered(idx).mT),
        ("farthest", s.farthest(K, 4)),
        ("three_nn", idx),
        ("three_interpolate", np.einsum("nk,nkc->nc", weight, s.feat[idx])),
    ]
    check("pointnet2_stack", s, expectations, idx=idx, weight=torch.tensor(weight))


def test_openpcdet_of_one_size():
    s, idx, weight = EQUAL, EQUAL.nearest(3).reshape(2, 5, 3), random(2, 5, 3)
    expectations = [
        ("ball_query", s.balls(K, "first").reshape(2, 5, K) % 30),
        ("farthest", s.farthest(K, K).reshape(2, K) % 30),
        ("three_nn", idx % 30),
        ("three_interpolate", np.einsum("bnk,bnkc->bcn", weight, s.feat[idx])),
        ("grouping", s.feat[idx].transpose(0, 3, 1, 2)),
    ]
    names = {name: s.names[name].unflatten(0, (2, -1)) for name in ("xyz", "new_xyz")}
    names |= {"idx": torch.tensor(idx % 30).int(), "weight": torch.tensor(weight)}
    check(
        "pointnet2_batch", s, expectations, feat=torch.tensor(s.feat.reshape(2, 30, C).mT), **names
    )


def test_pytorch3d():
    s, idx = UNEQUAL, UNEQUAL.nearest(K)
    clouds, padded = [s.x[:40], s.x[40:]], np.zeros((2, 40, 3))
    padded[0], padded[1, :4] = clouds
    groups = knn_loop(EQUAL.x, EQUAL.x, K, EQUAL.batch, EQUAL.batch)[1].reshape(-1, K)
    normals = [np.linalg.eigh(np.cov(EQUAL.x[group].T))[1][:, 0] for group in groups]
    expectations = [
        ("packed", s.x),
        ("list", clouds[1], lambda found: found[1]),
        ("padded", padded),
        ("num_points", [40, 4]),
        ("cloud_idx", s.batch),
        ("ball_query", s.balls(K)),
        ("knn_points", idx),
        ("knn_gather", s.gathered(idx)),
        ("farthest", s.farthest(K, 4)),
        ("normals", np.abs(normals), np.abs, {"pc": EQUAL.pc}),
    ]
    check("PyTorch3D", s, expectations, idx=idx, clouds=clouds, RaggedPointCloud=RaggedPointCloud)
