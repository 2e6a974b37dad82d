import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import scans
from tests.backends import host


def oracle(cloud, size):
    """Interleaves Python's unbounded integers."""
    cells = [[math.floor(value / size) for value in point] for point in cloud.tolist()]
    lowest = [min(axis) for axis in zip(*cells, strict=True)]

    def code(index):
        digits = [f"{value - low:064b}" for value, low in zip(cells[index], lowest, strict=True)]
        return "".join(map("".join, zip(*digits, strict=True)))

    return sorted(range(len(cells)), key=code)


def check(backend, clouds, size):
    pc = backend.cloud(clouds)
    result, starts = pc.morton_sort(size).to("cpu"), host(pc.row_splits)
    expected = [
        start + i for c, start in zip(clouds, starts, strict=False) for i in oracle(c, size)
    ]
    assert result.source_indices.tolist() == expected
    assert result.row_splits.tolist() == starts.tolist()
    np.testing.assert_array_equal(result.points, host(pc.points)[expected])


@given(
    counts=st.lists(st.sampled_from([0, 1, 7, 90]), max_size=4),
    size=st.sampled_from([1e-17, 1e-11, 1e-6, 0.01, 0.5, 100.0]),
    offset=st.sampled_from([0, -7, 30]),
)
def test_matches_interleaved_integers(backend, counts, size, offset):
    rng = np.random.default_rng(len(counts))
    check(backend, [rng.normal(offset, size=(n, 3)).round(1) for n in counts], size)


def test_codes_that_are_built_in_several_runs(backend, monkeypatch):
    monkeypatch.setattr("raggedpc._basics.memory._CACHED_ROWS", 64)
    check(backend, [np.random.default_rng(0).normal(size=(300, 3))], 1e-7)


def test_spans_all_of_int64(backend):
    values = [-(2.0**63), -(2.0**42), -1, 0, 1, 2.0**21, 2.0**62, 2.0**63 - 1024]
    check(backend, [np.random.default_rng(0).choice(values, (300, 3))], 1.0)


def test_real_scans(backend):
    check(backend, [scans.sweep()[::200, :3].astype(float), scans.aerial()[::200]], 0.05)


def test_bad_voxel_size(backend):
    with pytest.raises(ValueError, match="voxel_size must be finite and > 0"):
        backend.cloud([[0]]).morton_sort(0)
