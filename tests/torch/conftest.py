import numpy as np
import pytest

from tests import backends


# PyTorch cannot hold the emulator's arrays. test_operators.py runs the operators' bodies there.
@pytest.fixture(params=["numpy", "numba2", backends.CUDA])
def backend(request):
    if request.param == "cuda":
        from tests.torch.cases import skip_without_cuda_tensors

        skip_without_cuda_tensors()
    with backends.activated(request.param) as active:
        yield active


@pytest.fixture
def pc(backend):
    rng = np.random.default_rng(0)
    return backend.cloud([rng.uniform(0, 2, (count, 3)) for count in (7, 0, 4)])
