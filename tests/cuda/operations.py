"""One small call of every public operation, on a batch that may be on any device.

A new operation needs one line in `OPERATIONS`, under its public name. What follows a comma in a
name is free, for further calls of one operation.
"""

# ruff: noqa: E501

import numpy as np

import raggedpc
from raggedpc import Boxes, RaggedArray, RaggedPointCloud
from raggedpc._basics.devices import is_array, namespace, to_device, to_host
from raggedpc._types.join_results import join_results


def batch(counts, device):
    """Clouds in the unit cube, with the attribute "value"."""
    numbers = np.random.default_rng(0).random((sum(counts), 4), np.float32)
    points, values = (to_device(part.copy(), device) for part in (numbers[:, :3], numbers[:, 3]))
    return RaggedPointCloud(points, np.cumsum([0, *counts]).tolist(), attributes={"value": values})


def value(pc):
    return pc.attributes["value"]


def rows(pc):
    return RaggedArray(value(pc), pc.row_splits)


def near(pc):
    return pc.radius_search(0.15)


def boxes(pc):
    return [[[0.5, 0.5, 0.5, 0.6, 0.5, 0.4, 0.3], [0.2, 0.3, 0.4, 0.3, 0.3, 0.3, -2.0]]] * len(pc)


def proposals(pc):
    """A box at each of some points, with the attributes "score" and "velocity"."""
    few = pc.to("cpu").select(np.arange(0, pc.num_points, 7))
    values = np.c_[few.points, few.points[:, ::-1] * 0.3, value(few) * 9]
    attributes = {"score": value(few), "velocity": few.points[:, :2]}
    return Boxes(values, few.row_splits, attributes=attributes).to(pc.device)


def grid(pc):
    cells = np.random.default_rng(1).random((len(pc), 2, 3, 3, 3), np.float32)
    return to_device(cells, pc.device)


def channels(pc):
    return namespace(pc.points).stack([value(pc), value(pc)], axis=1)


def features(pc):
    return RaggedArray(
        namespace(pc.points).concatenate([pc.points, channels(pc)], 1), pc.row_splits
    )


TURN = [[0, -1, 0, 2], [1, 0, 0, 0], [0, 0, 1, 0.5], [0, 0, 0, 1]]
NUDGE = [[1, 0, 0, 0.01], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]

# fmt: off
OPERATIONS = {
    "RaggedPointCloud.radius_search": near,
    "RaggedPointCloud.radius_search, capped": lambda pc: pc.radius_search(0.15, max_neighbors=4),
    "RaggedPointCloud.radius_search, first": lambda pc: pc.radius_search(0.15, max_neighbors=4, keep="first"),
    "RaggedPointCloud.radius_search, random": lambda pc: pc.radius_search(0.15, max_neighbors=4, keep="random", seed=1),
    "knn": lambda pc: raggedpc.knn(features(pc), 4),
    "knn, cosine": lambda pc: raggedpc.knn(features(pc), 4, metric="cosine"),
    "radius_search": lambda pc: raggedpc.radius_search(features(pc), 0.3, return_distances=True),
    "RaggedPointCloud.radius_search, by distance": lambda pc: pc.radius_search(0.15, order="distance", return_distances=True),
    "RaggedPointCloud.iter_radius_search": lambda pc: list(pc.iter_radius_search(0.1, max_pairs=pc.num_points)),
    "RaggedPointCloud.count_neighbors": lambda pc: pc.count_neighbors(0.15),
    "RaggedPointCloud.build_index": lambda pc: pc.build_index(0.15),
    "RadiusIndex.radius_search": lambda pc: pc.build_index(0.15).radius_search(0.1, queries=pc),
    "RadiusIndex.iter_radius_search": lambda pc: list(pc.build_index(0.1).iter_radius_search(max_pairs=pc.num_points)),
    "RadiusIndex.count_neighbors": lambda pc: pc.build_index(0.15).count_neighbors(),
    "RadiusIndex.knn": lambda pc: pc.build_index().knn(4),
    "RaggedPointCloud.knn": lambda pc: pc.knn(4),
    "RaggedPointCloud.interpolate": lambda pc: pc.interpolate(value(pc), pc.with_points(pc.points * 0.5)),
    "RaggedPointCloud.poisson_sample": lambda pc: pc.poisson_sample(0.15),
    "RaggedPointCloud.farthest_point_sample": lambda pc: pc.farthest_point_sample(5),
    "RaggedPointCloud.random_sample": lambda pc: pc.random_sample(5),
    "RaggedPointCloud.points_in_boxes": lambda pc: pc.points_in_boxes(boxes(pc)),
    "RaggedPointCloud.roi_pool": lambda pc: pc.roi_pool(boxes(pc), 8),
    "RaggedPointCloud.roi_voxel_pool": lambda pc: pc.roi_voxel_pool(boxes(pc), (2, 3, 2), channels(pc), "max"),
    "RaggedPointCloud.fit_boxes": lambda pc: pc.fit_boxes(),
    "Boxes.concatenate": lambda pc: Boxes.concatenate([proposals(pc)] * 2, axis=1),
    "Boxes.corners": lambda pc: proposals(pc).corners(),
    "Boxes.from_list": lambda pc: Boxes.from_list([proposals(pc).values] * 2),
    "Boxes.iou": lambda pc: proposals(pc).iou(),
    "Boxes.nms": lambda pc: proposals(pc).nms("score", 0.1),
    "Boxes.nms, by label": lambda pc: (b := proposals(pc)).nms("score", 0.05, mode="3d", labels=b.attributes["score"] > 0.5, max_keep=200),
    "Boxes.overlaps": lambda pc: proposals(pc).overlaps(min_iou=0.01),
    "Boxes.select": lambda pc: (b := proposals(pc)).select(b.attributes["score"] > 0.5),
    "Boxes.to": lambda pc: proposals(pc).to("cpu").to(pc.device),
    "Boxes.to_convention": lambda pc: proposals(pc).to_convention("bottom"),
    "Boxes.transform": lambda pc: proposals(pc).transform(TURN),
    "Boxes.with_attributes": lambda pc: proposals(pc).with_attributes(score=None),
    "RaggedPointCloud.voxelize": lambda pc: pc.voxelize(0.25),
    "RaggedPointCloud.voxel_downsample": lambda pc: pc.voxel_downsample(0.25),
    "RaggedPointCloud.voxelize, limited": lambda pc: pc.voxelize(0.25, shape=(3, 4, 4), max_points=2, max_voxels=9),
    "RaggedPointCloud.voxel_downsample, random": lambda pc: pc.voxel_downsample(0.25, position="random", reduce="picked"),
    "RaggedPointCloud.voxel_downsample, nearest": lambda pc: pc.voxel_downsample(0.25, position="nearest"),
    "RaggedPointCloud.curve_codes": lambda pc: pc.curve_codes(0.01, curve="hilbert"),
    "Voxels.to_padded": lambda pc: pc.voxelize(0.25).to_padded("first"),
    "RaggedPointCloud.morton_sort": lambda pc: pc.morton_sort(0.25),
    "RaggedPointCloud.trilinear_devoxelize": lambda pc: pc.trilinear_devoxelize(grid(pc), voxel_size=0.3),
    "RaggedPointCloud.trilinear_splat": lambda pc: pc.trilinear_splat(channels(pc), (3, 3, 3), voxel_size=0.3),
    "RaggedPointCloud.local_geometry": lambda pc: pc.local_geometry(k=8),
    "RaggedPointCloud.estimate_normals": lambda pc: pc.estimate_normals(k=8, viewpoint=[0, 0, 0]),
    "RaggedPointCloud.cluster": lambda pc: pc.cluster(0.15, min_points=2),
    "RaggedPointCloud.remove_radius_outliers": lambda pc: pc.remove_radius_outliers(0.15, 1),
    "RaggedPointCloud.remove_statistical_outliers": lambda pc: pc.remove_statistical_outliers(4, 1.0),
    "RaggedPointCloud.classify_ground": lambda pc: pc.classify_ground(cell=0.05, window=0.15, threshold=0.2, scalar=0),
    "RaggedPointCloud.height_above_ground": lambda pc: pc.height_above_ground(value(pc) < 0.3, max_distance=0.2),
    "RaggedPointCloud.fit_plane": lambda pc: pc.fit_plane(0.1, iterations=20),
    "RaggedPointCloud.register": lambda pc: pc.register(pc.transform(NUDGE), 0.1, max_iterations=1),
    "RaggedPointCloud.register, point to point": lambda pc: pc.register(pc, 0.1, method="point_to_point", initial=NUDGE, max_iterations=1),
    "Planes.to": lambda pc: pc.fit_plane(0.1, iterations=1).to("cpu").to(pc.device),
    "RaggedPointCloud.bounds": lambda pc: pc.bounds(),
    "RaggedPointCloud.crop": lambda pc: pc.crop([0.2, 0.2, 0.2], [0.9, 0.9, 0.9]),
    "RaggedPointCloud.transform": lambda pc: pc.transform(TURN),
    "RaggedPointCloud.select": lambda pc: pc.select(value(pc) > 0.5),
    "RaggedPointCloud.group": lambda pc: pc.group(pc.points_in_boxes(boxes(pc))),
    "RaggedPointCloud.split_by": lambda pc: pc.split_by((value(pc) * 5).astype(np.int64) - 1),
    "RaggedPointCloud.blocks": lambda pc: pc.blocks(0.5, stride=0.4, min_points=3),
    "RaggedPointCloud.merge": lambda pc: pc.merge([cloud % 2 for cloud in range(1, len(pc) + 1)]),
    "RaggedPointCloud.concatenate": lambda pc: RaggedPointCloud.concatenate([pc, pc]),
    "RaggedPointCloud.from_batch_ids": lambda pc: RaggedPointCloud.from_batch_ids(pc.points, pc.cloud_ids),
    "RaggedPointCloud.from_list": lambda pc: RaggedPointCloud.from_list([pc.points, pc.points[:9]]),
    "RaggedPointCloud.from_padded": lambda pc: RaggedPointCloud.from_padded(pc.to_padded(0), pc.counts),
    "RaggedPointCloud.to": lambda pc: pc.to("cpu").to(pc.device),
    "RaggedPointCloud.to_list": lambda pc: pc.to_list(),
    "RaggedPointCloud.to_padded": lambda pc: pc.to_padded(0),
    "RaggedPointCloud.with_attributes": lambda pc: pc.with_attributes(other=value(pc)),
    "RaggedPointCloud.with_points": lambda pc: pc.with_points(pc.points * 0.5),
    "Neighbors.gather": lambda pc: near(pc).gather(value(pc)),
    "Neighbors.reduce": lambda pc: near(pc).reduce(value(pc), "max"),
    "Neighbors.edge_index": lambda pc: near(pc).edge_index(),
    "Neighbors.to": lambda pc: near(pc).to("cpu").to(pc.device, non_blocking=True),
    "Neighbors.to, collated": lambda pc: join_results([near(pc), pc[1:].radius_search(0.1)], "both"),
    "Neighbors.invert": lambda pc: near(pc).invert(),
    "Neighbors.to_padded": lambda pc: near(pc).to_padded(-1),
    "Voxels.to_dense": lambda pc: (v := pc.voxelize(0.25)).to_dense(v.reduce(channels(pc), "max"), (4, 4, 4)),
    "RaggedArray.broadcast": lambda pc: rows(pc).broadcast(pc.counts),
    "RaggedArray.concatenate": lambda pc: RaggedArray.concatenate([rows(pc), rows(pc)], axis=1),
    "RaggedArray.copy": lambda pc: rows(pc).copy(),
    "RaggedArray.from_counts": lambda pc: RaggedArray.from_counts(value(pc), pc.counts),
    "RaggedArray.from_list": lambda pc: RaggedArray.from_list([value(pc), value(pc)[:9]]),
    "RaggedArray.from_row_splits": lambda pc: RaggedArray.from_row_splits(value(pc), pc.row_splits),
    "Neighbors.head": lambda pc: pc.knn(4).head(2),
    "BoxPoints.head": lambda pc: pc.points_in_boxes(boxes(pc)).head(3),
    "RaggedArray.head": lambda pc: rows(pc).head(30),
    "RaggedArray.to_padded, first": lambda pc: rows(pc).to_padded("first", empty=-1),
    "RaggedArray.__getitem__": lambda pc: rows(pc)[(value(pc) * 0 + 0.5 < rows(pc)) & (rows(pc) != 1)],
    "RaggedArray.__mod__": lambda pc: -rows(pc) % 0.1,
    "RaggedArray.max": lambda pc: rows(pc).max(),
    "RaggedArray.mean": lambda pc: rows(pc).mean(),
    "RaggedArray.min": lambda pc: rows(pc).min(),
    "RaggedArray.sum": lambda pc: rows(pc).sum(),
    "RaggedArray.to": lambda pc: rows(pc).to("cpu").to(pc.device),
    "RaggedArray.to_list": lambda pc: rows(pc).to_list(),
    "RaggedArray.to_padded": lambda pc: rows(pc).to_padded(0),
    "RaggedArray.__floordiv__": lambda pc: (rows(pc) * 0 + 1) // 0.1,  # CuPy's own gives 10.
    "RaggedArray.__truediv__": lambda pc: rows(pc) * 2**70 / 2**70,  # CuPy's ints have 64 bits.
}
# fmt: on

# Their floats come of sums in any order, or of the device's own sines. All else has equal bits.
APPROXIMATE = {
    "RaggedPointCloud.trilinear_splat",
    "RaggedPointCloud.local_geometry",
    "RaggedPointCloud.estimate_normals",
    "RaggedArray.mean",
    "RaggedArray.sum",
}


def contents(result, path="result"):
    """Yield each array that a result holds or, in its properties, computes."""
    if is_array(result):
        yield path, to_host(result)
    elif isinstance(result, list | tuple):
        for position, item in enumerate(result):
            yield from contents(item, f"{path}[{position}]")
    elif hasattr(result, "items"):
        for key, item in result.items():
            yield from contents(item, f"{path}[{key!r}]")
    elif type(result).__module__.startswith(raggedpc.__name__) and not callable(result):
        for name in dir(result):
            if not name.startswith("_"):
                yield from contents(getattr(result, name), f"{path}.{name}")


def assert_as_on_the_cpu(name, counts, found):
    with raggedpc.use_backend("numpy"):
        expected = dict(contents(OPERATIONS[name](batch(counts, "cpu"))))
    assert found.keys() == expected.keys()
    for path, array in found.items():
        if name in APPROXIMATE and array.dtype.kind == "f":
            np.testing.assert_allclose(array, expected[path], 1e-5, 1e-5, err_msg=path, strict=True)
        else:
            np.testing.assert_array_equal(array, expected[path], path, strict=True)
