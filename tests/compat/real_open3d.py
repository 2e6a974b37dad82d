"""Calling Open3D's own operators with NumPy arrays."""

import numpy as np


def call(function, *arguments, **options):
    import torch

    given = [torch.from_numpy(a) if isinstance(a, np.ndarray) else a for a in arguments]
    result = function(*given, **options)
    if not isinstance(result, tuple):
        return result.detach().numpy()
    return result._make(part.detach().numpy() for part in result)


def assert_same(found, expected, rounding=0):
    """In names, shapes, dtypes and values. Floats may differ by `rounding` steps, near 1."""
    if isinstance(expected, tuple):
        assert found._fields == expected._fields
        for pair in zip(found, expected, strict=True):
            assert_same(*pair, rounding)
    elif expected.dtype.kind == "f":
        tolerance = rounding * np.finfo(expected.dtype).eps
        np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance, strict=True)
    else:
        np.testing.assert_array_equal(found, expected, strict=True)


def with_ascending_rows(result):
    """Indices, splits, and a value for each pair or none."""
    indices, splits, values = result
    order = np.lexsort((indices, np.repeat(np.arange(len(splits) - 1), np.diff(splits))))
    return result._make((indices[order], splits, values[order] if len(values) else values))
