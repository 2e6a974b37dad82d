import numpy as np
import pytest

from tests.backends import host


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_each_cloud_has_its_own(backend, dtype):
    rng = np.random.default_rng(0)
    clouds = [(rng.random((n, 3)) + at).astype(dtype) for n, at in ((700, -5), (0, 0), (1, 5e6))]
    expected = [[c.min(0), c.max(0)] if len(c) else np.zeros((2, 3)) for c in clouds]
    bounds = host(backend.cloud(clouds).bounds())
    np.testing.assert_array_equal(bounds, np.array(expected, dtype), strict=True)


def test_no_clouds(backend):
    assert backend.cloud([]).bounds().shape == (0, 2, 3)
