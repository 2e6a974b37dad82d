"""Splits that kernels rely on: checked on the host, and repaired on a GPU until its next wait."""

import numpy as np
import pytest

from raggedpc._backends.sound_splits import sound_splits
from raggedpc._basics.devices import on_device
from raggedpc._basics.row_splits import Splits
from raggedpc._basics.waits import SPARE_WORDS, read_sizes, spare_words
from tests import backends
from tests.backends import host

FAULTS = {
    "start at 0, got 1": [1, 2, 5],
    "never decrease, but 4 at position 1": [0, 4, 3, 5],
    "end at the number of values, 5, got 6": [0, 2, 6],
    "no row to hold them": [0],
    r"int64 of shape \(rows \+ 1,\), got int32": np.array([0, 5], np.int32),
    r"got int64 of shape \(1, 2\)": [[0, 5]],
}


@pytest.fixture(params=[backends.EMULATED, backends.CUDA])
def gpu(request):
    with backends.activated(request.param) as active:
        yield active


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_raised_by_the_next_wait_at_the_latest(backend, message):
    sound = Splits(backend.array([0, 1, 1, 9]), 9, "the batch")
    faulty = Splits(backend.array(FAULTS[message]), 5, "queries")
    with on_device(backend.device), pytest.raises(ValueError, match=f"of queries .*{message}"):
        first, _ = sound_splits(sound, faulty)
        read_sizes(first[-1])


@pytest.mark.parametrize("rows", [1, 2, 7, 700])
def test_any_numbers_are_repaired_and_sound_ones_kept(gpu, rows):
    rng = np.random.default_rng(rows)
    sound = np.concatenate([[0], np.sort(rng.integers(0, 1001, rows - 1)), [1000]])
    wild = rng.choice([-(2**63), -1, 2**63 - 1, *range(0, 1200, 7)], rows + 4)
    with on_device(gpu.device):
        given = [Splits(gpu.array(splits), 1000, "the batch") for splits in (sound, wild)]
        kept, repaired = map(host, sound_splits(*given))
    np.testing.assert_array_equal(kept, sound)
    assert (repaired[0], repaired[-1]) == (0, 1000)
    assert (np.diff(repaired) >= 0).all()
    with on_device(gpu.device):  # The verdict that nobody read has gone with its operation.
        assert read_sizes(gpu.array(3), gpu.array([4, 5])) == [3, 4, 5]


def test_a_check_and_its_sizes_take_one_launch_and_one_wait(emulated):
    splits = Splits(emulated.array([0, 2, 5]), 5, "the batch")
    with on_device(emulated.device), emulated.emulator.measure() as cost:
        (copy,) = sound_splits(splits)
        assert read_sizes(spare_words(copy)) == [0] * SPARE_WORDS
    assert (cost.launches, cost.host_waits) == (1, 1)
