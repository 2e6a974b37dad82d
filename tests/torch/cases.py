"""A small call of each differentiable function. A new one needs a line in `differentiable`."""

import numpy as np
import pytest
import torch

import raggedpc.torch as rt
from raggedpc import Boxes, RaggedPointCloud
from tests import backends

SHAPE = (3, 2, 2)
WHERE = {"origin": (0.2, -0.1, 0), "voxel_size": (0.5, 0.8, 1)}
HOWS = ("sum", "mean", "min", "max")


def skip_without_cuda_tensors():
    """CuPy can have a device where PyTorch has none: on the host, or beside a build for CPUs."""
    if not torch.cuda.is_available():
        pytest.skip(f"PyTorch sees {backends.NO_GPU}")


def leaf(device, *shape, dtype=torch.float64):
    values = torch.randn(shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    return values.to(device, dtype).requires_grad_()


def random_batch(*counts):
    rng = np.random.default_rng(0)
    return RaggedPointCloud.from_list([rng.uniform(0, 2, (count, 3)) for count in counts])


def queries_for(pc):
    queries = [[[1, 1, 1], [0.5, 1, 1]], [], [[1, 1, 1], [9, 9, 9]]]
    return RaggedPointCloud.from_list(queries).to(pc.device)


def neighbors_of(pc):
    """Overlapping rows, the last of them empty."""
    return pc.radius_search(1.1, queries=queries_for(pc))


def _calls(pc):
    rows, voxels, queries = neighbors_of(pc), pc.voxelize(1.0), queries_for(pc)
    points, pairs, splits = pc.num_points, len(rows.indices), rt.as_tensor(pc.row_splits)
    box = [1, 1, 0.2, 2, 1.5, 1.6, 0.4]
    boxes = Boxes([box] * 4, [0, 2, 3, 4], convention="bottom").to(pc.device)
    return {
        "gather": (lambda x: rt.gather(x, [[3, -1, 3], [0, 10, 3]]), (points, 2)),
        **{how: (lambda x, how=how: rt.reduce(x, rows, how), (points, 2, 1)) for how in HOWS},
        **{
            f"segment {how}": (
                lambda x, how=how: rt.segment_reduce(x, rows, how, fill=2),
                (pairs, 2),
            )
            for how in HOWS
        },
        "softmax": (lambda x: rt.segment_softmax(x, rows), (pairs, 2)),
        "devoxelize": (lambda grid: rt.devoxelize(pc, grid, **WHERE), (3, 2, *SHAPE)),
        "splat": (lambda x: rt.splat(pc, x, SHAPE, outside="clamp", **WHERE), (points,)),
        "to_dense": (lambda x: rt.to_dense(voxels, x, SHAPE), (len(voxels), 2)),
        "interpolate": (lambda x: rt.interpolate(pc, x, queries, k=5), (points, 2)),
        "boxes": (lambda x: rt.roi_voxel_pool(pc, boxes, (2, 1, 2), x, "max"), (points, 2)),
        "chamfer": (
            lambda x: rt.chamfer_distance(x[:-3], splits, x[-3:], [0, 2, 2, 3]),
            (points + 3, 3),
        ),
    }


def differentiable(pc, name):
    """A function of one tensor, and its shape. `pc` has three clouds, the second empty."""
    return _calls(pc)[name]


FUNCTIONS = [
    *("gather", *HOWS, *(f"segment {how}" for how in HOWS), "softmax"),
    *("devoxelize", "splat", "to_dense", "interpolate", "boxes", "chamfer"),
]
