"""ICP beside small_gicp: a known motion between two halves of a scan, whole and thinned.

Trees, normals and thinning are timed. Our result must be within a centimetre, or as near as theirs.
"""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks.harness import Bench, Peer, Workload, expect, workloads
from raggedpc import RaggedPointCloud

TARGET = 1.5
_CENTIMETRE = 0.01
_NEIGHBORS = 10  # ours, and those of small_gicp's own preprocessing
_TURN = 0.035  # radians


class Case(NamedTuple):
    source: RaggedPointCloud
    target: RaggedPointCloud
    motion: Any
    reach: float
    voxel_size: float | None = None


def _case(workload: Workload, reach: float) -> Case:
    motion, cos, sin = np.eye(4), np.cos(_TURN), np.sin(_TURN)
    motion[:2, :2], motion[:3, 3] = [[cos, -sin], [sin, cos]], np.array([0.6, 0.2, 0.05]) * reach
    half = np.random.default_rng(0).random(len(workload.points)) < 0.5
    source = workload.batch.select(half).transform(np.linalg.inv(motion))
    return Case(source, workload.batch.select(~half), motion, reach)


def _ours(case: Case) -> Any:
    source, target = case.source, case.target
    if case.voxel_size:
        source, target = (each.voxel_downsample(case.voxel_size) for each in (source, target))
    return source.register(target, case.reach)


def _peer(case: Case, kind: str, threads: int) -> Peer:
    def prepare(gicp: Any) -> Any:
        clouds = [gicp.PointCloud(pc.points.astype(np.float64)) for pc in case[:2]]
        return partial(align, gicp, *clouds)

    def align(gicp: Any, source: Any, target: Any) -> Any:
        if case.voxel_size:
            source = gicp.voxelgrid_sampling(source, case.voxel_size, threads)
            target = gicp.voxelgrid_sampling(target, case.voxel_size, threads)
        tree = gicp.KdTree(target, threads)
        if kind == "GICP":
            gicp.estimate_covariances(target, tree, _NEIGHBORS, threads)
            gicp.estimate_covariances(source, None, _NEIGHBORS, threads)
        else:
            gicp.estimate_normals(target, tree, _NEIGHBORS, threads)
        options = {"max_correspondence_distance": case.reach, "num_threads": threads}
        return gicp.align(target, source, tree, registration_type=kind, **options).T_target_source

    def check(ours: Any, theirs: Any) -> None:
        our_miss, their_miss = _miss(case, ours.matrices[0]), _miss(case, theirs)
        expect(ours.converged[0], "we did not converge")
        message = f"we miss by {our_miss:.4f}, and small_gicp by {their_miss:.4f}"
        expect(our_miss <= max(_CENTIMETRE, their_miss), message)

    return Peer("small_gicp", "small_gicp", prepare, check)


def _miss(case: Case, found: Any) -> float:
    """The RMS distance of the moved points from where they belong."""
    error = (found - case.motion)[:3]
    gaps = case.source.points @ error[:, :3].T + error[:, 3]
    return float(np.sqrt((gaps**2).sum(axis=1).mean()))


def run(bench: Bench) -> None:
    scenes = {
        "other street": (partial(workloads.street, 0), 1.0),
        "street": (workloads.street, 1.0),
        "room": (workloads.room, 0.3),
    }
    for name, (scan, reach) in scenes.items():
        for workload in bench.workloads(scan):
            whole = _case(workload, reach)
            thinned = whole._replace(voxel_size=reach / 4)
            for label, case in ((name, whole), (f"{name}, voxels of {reach / 4:g}", thinned)):
                peers = [_peer(case, kind, bench.threads) for kind in ("PLANE_ICP", "GICP")]
                bench.compare(label, partial(_ours, case), peers, target=TARGET)
            bench.memory(name, partial(_ours, whole), len(workload.points))
