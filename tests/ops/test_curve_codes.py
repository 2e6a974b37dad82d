import numpy as np
import pytest

from raggedpc import RaggedPointCloud
from tests.backends import host

CURVES = ["morton", "hilbert"]
BITS = 21


def code_of(cell, curve):
    """Bit by bit, and for Hilbert by the transform in Skilling's paper."""
    axes = list(cell)
    if curve == "hilbert":
        for level in range(BITS - 1, 0, -1):
            below = (1 << level) - 1
            for axis in range(3):
                if axes[axis] >> level & 1:
                    axes[0] ^= below
                else:
                    differing = (axes[0] ^ axes[axis]) & below
                    axes[0] ^= differing
                    axes[axis] ^= differing
    bits = [axis >> level & 1 for level in reversed(range(BITS)) for axis in axes]
    return int("".join(map(str, np.cumsum(bits) % 2 if curve == "hilbert" else bits)), 2)


@pytest.mark.parametrize("curve", CURVES)
@pytest.mark.parametrize("bits", [0, 1, 3, 4, 11, BITS])
def test_each_cloud_gets_the_codes_of_its_own_voxels(backend, curve, bits):
    rng = np.random.default_rng(bits)
    cells = [rng.integers(0, 2**b, (n, 3)) for n, b in [(60, bits), (0, 0), (9, min(bits, 2))]]
    cells[0][:2] = [[0], [2**bits - 1]]
    pc = backend.cloud([(cloud + 0.5) * 0.25 - 4e6 for cloud in cells])
    offsets = np.concatenate([cloud - cloud.min(axis=0) for cloud in cells if len(cloud)])
    expected = np.array([code_of(cell, curve) for cell in offsets.tolist()], np.int64)
    np.testing.assert_array_equal(host(pc.curve_codes(0.25, curve=curve)), expected, strict=True)


def test_the_hilbert_curve_fills_a_cube_from_face_to_face(backend):
    cells = np.indices((16, 16, 16), np.float32).reshape(3, -1).T
    codes = host(backend.cloud([cells]).curve_codes(1, curve="hilbert"))
    assert sorted(codes) == list(range(len(cells)))
    assert (np.abs(np.diff(cells[np.argsort(codes)], axis=0)).sum(axis=1) == 1).all()


def test_morton_codes_give_the_order_of_morton_sort(backend):
    pc = backend.cloud(list(np.random.default_rng(0).normal(size=(2, 200, 3))))
    sizes = [[0.1, 0.2, 0.3], [1, 1, 1]]
    order = np.lexsort((host(pc.curve_codes(sizes)), host(pc.cloud_ids)))
    assert order.tolist() == host(pc.morton_sort(sizes).source_indices).tolist()


@pytest.mark.parametrize("curve", CURVES)
@pytest.mark.parametrize("clouds", [[], [[], []]])
def test_no_points(backend, curve, clouds):
    codes = host(backend.cloud(clouds).curve_codes(1, curve=curve))
    np.testing.assert_array_equal(codes, np.empty(0, np.int64), strict=True)


def test_a_cloud_too_wide_for_a_code_is_an_error(backend):
    with pytest.raises(ValueError, match="cloud 1 spans 2,097,153 voxels along x"):
        backend.cloud([[0], [-1, 2**BITS - 1]]).curve_codes(1)
    with pytest.raises(ValueError, match="int64 cannot hold"):
        backend.cloud([[1e300]]).curve_codes(1)


def test_an_unknown_curve_is_an_error():
    with pytest.raises(ValueError, match="curve must be one of 'morton', 'hilbert', got 'z'"):
        RaggedPointCloud([[0, 0, 0]]).curve_codes(1, curve="z")
