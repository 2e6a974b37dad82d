"""Devoxelization and its gradient, through `raggedpc.torch`, beside PyTorch's `grid_sample`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import Bench, Call, Peer, Workload, expect, hostile

_CHANNELS = 32
_FEW_CHANNELS = (1, 4)
_TARGET = 2.0
_SHAPES = (hostile.FAR_OUTLIER, hostile.TINY_CLOUDS, hostile.EQUAL_POINTS, hostile.DENSE_CORE)


class _Scene:
    """A grid over each cloud's bounding box, of the sizes that point-voxel networks use."""

    def __init__(self, workload: Workload, channels: int = _CHANNELS) -> None:
        self.batch, self.channels, rng = workload.batch, channels, np.random.default_rng(0)
        # About as many voxels as points, up to 32 on each axis.
        side = min(32, int(np.ceil(np.cbrt(self.batch.counts.mean()))))
        self.shape = (side, side, side)
        low, high = self.batch.bounds().astype(np.float64).transpose(1, 0, 2)
        self.where = {"origin": low, "voxel_size": np.where(high > low, high - low, 1) / side}
        self.grid = rng.random((len(self.batch), channels, *self.shape), np.float32)
        self.values = rng.random((self.batch.num_points, channels), np.float32)

    def read(self) -> Any:
        return self.batch.trilinear_devoxelize(self.grid, **self.where)

    def write(self) -> Any:
        return self.batch.trilinear_splat(self.values, self.shape, **self.where)

    def normalized(self) -> Any:
        """The points as `grid_sample` takes them: from -1 to 1, z first, for equal clouds."""
        points = self.batch.points.reshape(len(self.batch), 1, 1, -1, 3)
        origin, size = (each[:, None, None, None] for each in self.where.values())
        return (2 * (points - origin) / (size * self.shape) - 1)[..., ::-1].astype(np.float32)


def _backward(torch: Any, output: Any, grid: Any, gradient: Any) -> Call:
    return lambda: torch.autograd.grad(output, grid, gradient, retain_graph=True)[0]


def _ours(scene: _Scene, backward: bool) -> Call:
    import torch

    import raggedpc.torch

    grid = torch.from_numpy(scene.grid).requires_grad_(backward)
    forward = partial(raggedpc.torch.devoxelize, scene.batch, grid, **scene.where)
    return (
        _backward(torch, forward(), grid, torch.from_numpy(scene.values)) if backward else forward
    )


def _grid_sample(scene: _Scene, backward: bool, channels_last: bool, parts: int) -> Peer:
    """It gets normalized points, and keeps its own layouts, outside the clock.

    Its threads share out the batch only, so one cloud goes in as `parts` groups of channels.
    """
    clouds = len(scene.batch)

    def prepare(torch: Any) -> Call:
        grid = torch.from_numpy(scene.grid).reshape(clouds * parts, -1, *scene.shape)
        if channels_last:
            grid = grid.contiguous(memory_format=torch.channels_last_3d)
        at = torch.from_numpy(scene.normalized()).repeat_interleave(parts, 0)
        sample = torch.nn.functional.grid_sample
        forward = partial(sample, grid.requires_grad_(backward), at, align_corners=False)
        if not backward:
            return forward
        output = forward()
        values = torch.from_numpy(scene.values).reshape(clouds, -1, scene.channels).transpose(1, 2)
        return _backward(torch, output, grid, values.reshape(output.shape).contiguous())

    def check(ours: Any, theirs: Any) -> None:
        theirs = theirs.reshape(clouds, scene.channels, -1)
        theirs = (theirs if backward else theirs.transpose(1, 2)).reshape(ours.shape)
        expect(np.allclose(ours, theirs, rtol=1e-3, atol=1e-3), "values differ")

    return Peer("grid_sample", "torch", prepare, check)


def _narrow(method: Callable[[_Scene], Any], workload: Workload) -> Call:
    return partial(method, _Scene(workload, channels=4))


def _compare(bench: Bench, case: str, scene: _Scene, backward: bool, target: float | None) -> None:
    parts = int(np.gcd(bench.threads, scene.channels)) if len(scene.batch) == 1 else 1
    peers = [_grid_sample(scene, backward, last, parts) for last in (False, True)]
    try:
        bench.compare(case, _ours(scene, backward), peers, target=target)
    except ImportError as reason:
        bench.missing("PyTorch", str(reason))


def run(bench: Bench) -> None:
    reading, writing = bench.named("devoxelize, forward"), bench.named("devoxelize, backward")
    passes = [(reading, _Scene.read, False), (writing, _Scene.write, True)]
    for workload in bench.workloads():
        scene = _Scene(workload)
        for named, method, backward in passes:
            _compare(named, workload.name, scene, backward, _TARGET)
            named.memory(workload.name, partial(method, scene), len(workload.points))
            if workload.name == "street":
                named.scaling(workload.name, partial(method, scene))
        for channels in _FEW_CHANNELS:
            scene, case = _Scene(workload, channels), f"{workload.name}, C = {channels}"
            for named, _, backward in passes:
                few = bench.named(f"{named.operation}, few channels")
                _compare(few, case, scene, backward, None)
    for named, method, _ in passes:
        named.growth(partial(_narrow, method), _SHAPES)
