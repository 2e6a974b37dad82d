"""What a benchmark is written with. See README.md in the folder above."""

from benchmarks.harness import hostile, workloads
from benchmarks.harness.bench import Bench, Call, Prepare
from benchmarks.harness.peers import Peer, expect, over_clouds
from benchmarks.harness.workloads import Workload

__all__ = [
    "Bench",
    "Call",
    "Peer",
    "Prepare",
    "Workload",
    "expect",
    "hostile",
    "over_clouds",
    "workloads",
]
