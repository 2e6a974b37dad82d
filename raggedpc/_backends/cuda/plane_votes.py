"""Votes for planes, in one launch. See ``kernels/plane_votes.cu``."""

import numpy as np

from raggedpc._backends.cuda.launcher import Kernel
from raggedpc._basics.devices import Array, namespace

_RUN = 256  # points for each thread

_count_votes = Kernel("plane_votes.cu", "count_votes")


def count_votes(points: Array, row_splits: Array, planes: Array, threshold: float) -> Array:
    _, clouds, trials = planes.shape
    votes = namespace(points).zeros((clouds, trials), np.uint64)
    sizes, threads = (len(points), clouds, trials, _RUN), trials * -(-len(points) // _RUN)
    _count_votes(points, row_splits, planes, *sizes, np.float64(threshold), votes, threads=threads)
    return votes.view(np.int64)
