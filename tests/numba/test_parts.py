"""Operations that deal a large cloud into parts give what the twins give, on many threads."""

import numpy as np
import pytest

import raggedpc
from raggedpc import RaggedPointCloud
from raggedpc._backends.numba.index import parts
from raggedpc._ops.group_keys import group_keys
from tests.backends import activated

RNG = np.random.default_rng(0)
SHEET = RNG.random((6000, 3), np.float32) * np.float32([1, 1, 0.02])
SCENES = {
    "a sheet": SHEET,
    "a crowd in the middle": np.r_[SHEET[:2500], 0.01 * SHEET[2500:] + np.float32([0.5, 0.5, 0])],
    "a coarse lattice": np.round(SHEET * 5) / 5,
    "an outlier": np.r_[SHEET[1:], np.float32([[1e12, 0, -1e12]])],
}


def results(pc):
    ties = np.arange(pc.num_points) % 3
    yield pc.poisson_sample(0.02, seed=5).source_indices
    yield pc.poisson_sample(0.02, priority=ties).source_indices
    yield pc.voxelize(0.03).indices
    yield pc.voxel_downsample(0.03).points


@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.parametrize("splits", [[0, 6000], [0, 0, 7, 3500, 3500, 6000]])
def test_any_number_of_threads_gives_the_twins_answer(scene, splits):
    pc = RaggedPointCloud(SCENES[scene], splits)
    with raggedpc.use_backend("numpy"):
        expected = list(results(pc))
    for threads in (3, 16):
        with activated(f"numba{threads}"):
            for found, wanted in zip(results(pc), expected, strict=True):
                np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("pool", [[-(2**63)], [-(2**63), 2**63 - 1], [-(2**63), -1, 0, 2**63 - 1]])
def test_ranges_of_keys_reach_the_ends_of_int64(pool):
    keys = np.random.default_rng(0).choice(pool, (1, 999))
    with activated("numba16"):
        groups = group_keys(keys, np.array([0, 999]))
    np.testing.assert_array_equal(groups.indices, keys[0].argsort(kind="stable"))
    assert len(groups.row_splits) == len(pool) + 1


@pytest.mark.parametrize("scene", ["a sheet", "an outlier"])
def test_a_point_edited_to_nan_has_no_voxel(scene):
    pc = RaggedPointCloud(SCENES[scene].copy())
    pc.points[4001, 1] = np.nan
    with activated("numba3"), pytest.raises(ValueError, match="row 4001"):
        pc.voxel_downsample(0.03)


def test_a_cloud_that_is_most_of_a_batch_is_shared_by_two_threads():
    size = parts.share_size(1000, threads=2, largest=1000)
    assert parts.cut_batch(np.array([0, 990, 1000]), size) == [(0, 1, 2), (1, 2, 1)]
