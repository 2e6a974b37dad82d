"""Passing a parameter of each cloud to a kernel: see ``kernels/per_cloud.cuh``."""

from typing import Any

from raggedpc._basics.devices import Array, device_of, is_cuda, to_device


def per_cloud(values: Array, like: Array) -> tuple[Array | None, Any]:
    """Two kernel arguments, from (B,) values for B >= 1, or from one on the host for all clouds."""
    if not is_cuda(values) and len(values) == 1:
        return None, values[0]
    return to_device(values, device_of(like)), values.dtype.type(0)
