import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raggedpc._basics.devices import on_device
from raggedpc._ops.group_keys import group_keys
from tests.backends import host


def check(backend, keys, counts):
    splits = np.cumsum([0, *counts])
    labels = list(zip(np.repeat(np.arange(len(counts)), counts), *keys.tolist(), strict=True))
    order = sorted(range(len(labels)), key=labels.__getitem__)
    runs = [(label[0], len(list(run))) for label, run in itertools.groupby(sorted(labels))]
    with on_device(backend.device):
        groups = group_keys(backend.array(keys), backend.array(splits))
    assert host(groups.indices).tolist() == order
    assert host(groups.row_splits).tolist() == np.cumsum([0] + [n for _, n in runs]).tolist()
    per_row = [sum(row == at for row, _ in runs) for at in range(len(counts))]
    assert host(groups.group_row_splits).tolist() == np.cumsum([0, *per_row]).tolist()


@given(
    counts=st.lists(st.sampled_from([0, 1, 2, 24, 25, 300]), max_size=4),
    widths=st.lists(st.sampled_from([0, 1, 5, 16, 31, 32, 33, 64]), min_size=1, max_size=4),
    distinct=st.sampled_from([2, 20, 1000]),
)
def test_matches_sorted_tuples(backend, counts, widths, distinct):
    rng = np.random.default_rng(distinct)
    pools = [rng.integers(0, 2**width, distinct, np.uint64).view(np.int64) - 7 for width in widths]
    check(backend, np.stack([rng.choice(pool, sum(counts)) for pool in pools]), counts)


@pytest.mark.parametrize("width", [12, 13, 24, 25, 32, 40])
def test_every_number_of_passes(backend, width):
    check(backend, np.random.default_rng(width).integers(0, 2**width, (1, 5000)), [5000])


def test_outliers_at_every_scale(backend):
    values = [-(2**63), 2**63 - 1, *(sign * 2**bit for bit in range(63) for sign in (1, -1))]
    check(backend, np.random.default_rng(0).choice(values, (3, 2000)), [0, 1500, 500])
