from dataclasses import dataclass

import numpy as np
import pytest

from raggedpc._basics.devices import device_of
from tests import backends


@dataclass
class Kind:
    """One kind of array that the compat operators take and give back."""

    backend: backends.Backend
    torch: object = None

    def array(self, values, dtype=None):
        if self.torch:
            return self.torch.from_numpy(np.array(values, dtype)).to(self.backend.device)
        return self.backend.array(np.array(values, dtype))

    def host(self, result):
        """The result in NumPy, after checking that it is of this kind and on this device."""
        if self.torch:
            assert isinstance(result, self.torch.Tensor)
            assert str(result.device) == self.backend.device
            return result.detach().cpu().numpy()
        assert isinstance(result, type(self.array([0])))
        assert device_of(result) == self.backend.device
        return backends.host(result)

    def call(self, function, *arguments, **options):
        """Call with NumPy arrays turned into this kind, and turn the results back."""
        given = [self.array(a) if isinstance(a, np.ndarray) else a for a in arguments]
        result = function(*given, **options)
        if not isinstance(result, tuple):
            return self.host(result)
        parts = tuple(map(self.host, result))
        return result._make(parts) if hasattr(result, "_make") else parts


# PyTorch cannot hold the emulator's arrays.
@pytest.fixture(
    params=[
        "numpy",
        "numba2",
        "torch-numba1",
        backends.EMULATED,
        backends.CUDA,
        pytest.param("torch-cuda", marks=pytest.mark.cuda),
    ]
)
def kind(request):
    name = request.param.removeprefix("torch-")
    with backends.activated(name) as backend:
        torch = pytest.importorskip("torch") if name != request.param else None
        if torch and name == "cuda" and not torch.cuda.is_available():
            pytest.skip(f"PyTorch sees {backends.NO_GPU}")
        yield Kind(backend, torch)


@pytest.fixture(scope="session")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(scope="session")
def ml3d(torch):
    """The real `open3d.ml.torch`, from the open3d-cpu wheel."""
    try:
        import open3d.ml.torch
    except Exception as reason:  # also a missing system library, or another PyTorch than its own
        pytest.skip(f"Open3D's PyTorch operators do not load: {reason}")
    return open3d.ml.torch
