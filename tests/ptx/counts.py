"""Prints what each operation asks of a GPU: calls, waits and warp instructions. None is a time.

::

    python -m tests.ptx.counts              # all cases
    python -m tests.ptx.counts -v knn roi   # those whose names hold a word, with each call
"""

import argparse
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import raggedpc
from tests import ptx, scans
from tests.ops.box_cases import jittered_proposals

SWEEP_POINTS = {"sweep": 30_000, "sweep's start": 5000}


class Case(NamedTuple):
    batch: str
    run: Callable  # Given the batch, and a sweep's boxes, it returns indices or points.
    max_calls: int
    max_waits: int
    max_warp_instructions: float = float("inf")


def _search(radius, **options):
    return lambda cloud, *_: cloud.radius_search(radius, **options).indices


def _pillars(**options):
    options |= {"origin": (0, -39.68, -3), "max_points": 32, "max_voxels": 2000}
    return lambda cloud, *_: cloud.voxelize((0.16, 0.16, 4), **options).indices


def _nms(boxes):
    return boxes.nms("score", 0.5, labels="label").source_indices


def _voxel_picks(position):
    return lambda cloud, *_: cloud.voxel_downsample(0.1, position=position, reduce="picked").points


def _among(search, size, **options):
    """With the features as queries too, which takes the most calls."""
    return lambda rows: search(rows, size, queries=rows, **options).indices


_FIRST, _RANDOM = ({"max_neighbors": 32, "keep": keep} for keep in ("first", "random"))
CASES = {
    "radius, sweep": Case("sweep", _search(0.3, index_dtype="int32"), 12, 1, 16_890_000),
    "radius, long rows": Case("sweep's start", _search(1.5, index_dtype="int32"), 18, 1),
    "radius, small clouds": Case("small", _search(0.32, index_dtype="int32"), 6, 1),
    "capped radius, small clouds": Case("small", _search(0.2, max_neighbors=32), 6, 1),
    "first 32, small clouds": Case("small", _search(0.32, **_FIRST), 6, 1),
    "random 32, small clouds": Case("small", _search(0.32, **_RANDOM), 6, 1),
    "first 32, wide radius": Case("sweep's start", _search(30, **_FIRST), 28, 1),
    "random 32, wide radius": Case("sweep's start", _search(30, **_RANDOM), 35, 1),
    "knn, features": Case("features", _among(raggedpc.knn, 20), 8, 1),
    "cosine, features": Case("features", _among(raggedpc.knn, 20, metric="cosine"), 8, 1),
    "random 32, features": Case(
        "features", _among(raggedpc.radius_search, 1.4, return_distances=True, **_RANDOM), 8, 1
    ),
    "knn, small clouds": Case("small", lambda pc, *_: pc.knn(16).indices, 6, 1),
    "knn, sweep": Case("sweep", lambda pc, *_: pc.knn(16).indices, 40, 1, 55_350_000),
    "poisson, sweep": Case(
        "sweep", lambda pc, *_: pc.poisson_sample(0.3).source_indices, 25, 2, 3_350_000
    ),
    "farthest, small clouds": Case(
        "small", lambda pc, *_: pc.farthest_point_sample(96).source_indices, 6, 1
    ),
    "roi_pool, sweep": Case(
        "sweep", lambda pc, boxes: pc.roi_pool(boxes, 512).indices, 8, 1, 4_970_000
    ),
    "nms, proposals": Case("proposals", _nms, 12, 2),
    "voxel_downsample, sweep": Case(
        "sweep", lambda pc, *_: pc.voxel_downsample(0.1).points, 16, 2, 415_000
    ),
    "voxel pillars, sweep": Case("sweep", _pillars(shape=(432, 496, 1)), 16, 1),
    "voxel caps, sweep": Case("sweep", _pillars(), 16, 2),
    "random voxel points, sweep": Case("sweep", _voxel_picks("random"), 16, 2),
    "nearest voxel points, sweep": Case("sweep", _voxel_picks("nearest"), 16, 2),
    "voxel curve, sweep": Case("sweep", lambda pc, *_: pc.curve_codes(0.1, curve="hilbert"), 6, 1),
}


def _inputs(batch):
    """Clouds of 384 points or features, or the start of a KITTI sweep with 100 cars' boxes."""
    rng = np.random.default_rng(0)
    small = rng.random((16, 384, 3), np.float32)
    if batch == "features":
        return [raggedpc.RaggedArray.from_list(list(rng.random((4, 384, 16), np.float32)))]
    if batch == "proposals":
        attributes = {"score": rng.random(2400, "f4"), "label": rng.integers(3, size=2400)}
        values = jittered_proposals(2400, 40, rng).astype("f4").reshape(4, 600, 7)
        return [raggedpc.Boxes(values, attributes=attributes)]
    if batch == "small":
        return [raggedpc.RaggedPointCloud.from_list(list(small))]
    points = scans.sweep()[: SWEEP_POINTS[batch], :3]
    centres = points[rng.choice(len(points), 100)]
    boxes = np.c_[centres, np.tile([4, 2, 1.6], (100, 1)), rng.uniform(-3, 3, 100)]
    return raggedpc.RaggedPointCloud(points), raggedpc.RaggedArray.from_list([boxes.astype("f4")])


def measure(case):
    """Return the cost of a case, whose answer must be the CPU path's."""
    device, inputs = ptx.install(), _inputs(case.batch)
    arguments = [each.to("cuda") for each in inputs]
    with device.measure() as cost:
        found = case.run(*arguments)
    with raggedpc.use_backend("numpy"):
        np.testing.assert_array_equal(found.get(), case.run(*inputs))
    return cost


def excesses(case, cost):
    return [
        f"{name.replace('_', ' ')} over {limit:,.0f}"
        for name in ("calls", "waits", "warp_instructions")
        if getattr(cost, name) > (limit := getattr(case, f"max_{name}"))
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("words", nargs="*", help="run the cases whose names hold one of these")
    parser.add_argument("-v", "--verbose", action="store_true", help="list each call")
    options = parser.parse_args()
    names = [name for name in CASES if any(word in name for word in options.words or [""])]
    if not names:
        parser.error(f"the cases are: {'; '.join(CASES)}")
    failed = False
    for name in names:
        cost = measure(CASES[name])
        over = excesses(CASES[name], cost)
        failed |= bool(over)
        figures = f"{cost.calls:4} calls {cost.waits:2} waits {cost.warp_instructions:12,}"
        print(f"{name:30} {figures} warp instructions  {', '.join(over)}", flush=True)
        for call, instructions in cost.log if options.verbose else ():
            print(f"    {call:60} {instructions:12,}" if instructions else f"    {call}")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
