import numpy as np
import pytest

import raggedpc
from raggedpc._backends.single_exp import single_exp
from raggedpc._ops import softmax_rows
from tests.backends import host
from tests.ops.test_reduce_rows import oracle, wild

COUNTS = [0, 1, 7, 0, 256, 257, 3, 700, 2, 0]


def run(backend, function, counts, *arrays):
    return host(function(*map(backend.array, (*arrays, np.cumsum([0, *counts])))))


def assert_follows_the_rule(backend, counts, channels, dtype):
    def over_rows(values, how):
        return np.repeat(oracle(values, counts, how), counts, axis=0)

    shape = (sum(counts), channels)
    values, outer = np.random.default_rng(1).normal(0, 9, shape).astype(dtype), wild(shape, dtype)
    powers = (single_exp if dtype == np.float32 else np.exp)(values - over_rows(values, "max"))
    weights = powers / over_rows(powers, "sum")
    found = run(backend, softmax_rows.softmax, counts, values)
    of_exp = 8 * np.finfo(dtype).eps if backend.device != "cpu" else 0
    np.testing.assert_allclose(found, weights, of_exp, of_exp and 1e-37, strict=True)
    if backend.name == "cuda":  # CuPy flushes denormals
        weights = np.maximum(weights, dtype(1e-9))
    found = run(backend, softmax_rows.gradient, counts, outer, weights)
    np.testing.assert_array_equal(found, (outer - over_rows(outer * weights, "sum")) * weights)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("channels", [1, 3, 8, 13, 64])
def test_bit_for_bit(backend, channels, dtype):
    assert_follows_the_rule(backend, COUNTS, channels, dtype)


@pytest.mark.parametrize("backend", ["numba2"], indirect=True)
def test_a_row_of_three_levels_of_chunks(backend):
    with raggedpc.use_backend("numba"):
        assert_follows_the_rule(backend, [2, 2 * 256**2 + 300, 1], 1, np.float64)


def test_the_exponential():
    x = -np.arange(0, np.float32(87.3).view(np.int32), 997, np.int32).view(np.float32)
    np.testing.assert_array_max_ulp(single_exp(x), np.exp(x.astype(float)).astype(np.float32), 1)
    assert single_exp(np.float32([0, -88, -1e30, -np.inf])).tolist() == [1, 0, 0, 0]


@pytest.mark.filterwarnings("error")
def test_infinities_and_nan_stay_in_their_row_and_channel(backend):
    inf, nan = np.inf, np.nan
    values = np.float32([[0, nan], [-inf, 0], [-inf, inf], [-inf, 0], [3e38, 5], [-3e38, 5]])
    expected = [[1, nan], [0, nan], [nan, nan], [nan, nan], [1, 0.5], [0, 0.5]]
    np.testing.assert_array_equal(run(backend, softmax_rows.softmax, [2, 2, 2], values), expected)
