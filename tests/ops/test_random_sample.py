import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.backends import host


def mix(state):
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
    return state ^ state >> 31


def oracle(size, count, seed):
    priorities = [mix((mix(seed) + (i + 1) * 0x9E3779B97F4A7C15) % 2**64) for i in range(size)]
    return sorted(sorted(range(size), key=lambda i: -priorities[i])[:count])


@given(
    clouds=st.lists(st.tuples(st.sampled_from([0, 1, 5, 400]), st.integers(0, 60)), max_size=4),
    seed=st.integers(0, 2**64 - 1),
)
def test_takes_the_highest_priorities_in_input_order(backend, clouds, seed):
    pc = backend.cloud([np.arange(size) for size, _ in clouds])
    sample = pc.random_sample([count for _, count in clouds], seed=seed).to("cpu")
    expected = [oracle(size, count, seed) for size, count in clouds]
    assert [cloud[:, 0].tolist() for cloud in sample.to_list()] == expected


@pytest.mark.parametrize("margin", [0, 0.3, 3])
@pytest.mark.parametrize("count", [0, 700, 1999, 2000])
def test_a_wrong_guess_at_the_cut_changes_nothing(backend, monkeypatch, margin, count):
    monkeypatch.setattr("raggedpc._ops.random_sample._MARGIN", margin)
    for seed in range(3):
        sample = backend.cloud([np.arange(2000)]).random_sample(count, seed=seed)
        assert host(sample.source_indices).tolist() == oracle(2000, count, seed)


@pytest.mark.parametrize("method", ["random_sample", "farthest_point_sample"])
class TestNumSamples:
    @pytest.mark.parametrize(
        ("count", "expected"), [(0, [0, 0, 0]), (np.int32(2), [2, 0, 1]), (10**30, [3, 0, 1])]
    )
    def test_one_for_all_clouds(self, backend, method, count, expected):
        sample = getattr(backend.cloud([[0, 1, 2], [], [3]]), method)(count)
        assert host(sample.counts).tolist() == expected

    @pytest.mark.parametrize(
        ("count", "error"),
        [
            (-1, ValueError),
            ([1, -1], ValueError),
            ([1], ValueError),
            (2.0, TypeError),
            ([1.5, 2], TypeError),
            (True, TypeError),
            (None, TypeError),
        ],
    )
    def test_bad_values(self, backend, method, count, error):
        with pytest.raises(error, match="num_samples must be"):
            getattr(backend.cloud([[0], [1]]), method)(count)


@pytest.mark.parametrize(
    ("seed", "error"), [(-1, ValueError), (2**64, ValueError), (0.5, TypeError)]
)
def test_bad_seeds(backend, seed, error):
    with pytest.raises(error, match="seed must be"):
        backend.cloud([[0]]).random_sample(1, seed=seed)
