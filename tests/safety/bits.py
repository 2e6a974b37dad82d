"""Any result as the bits of its arrays."""

import io
import pickle

import numpy as np


def bits_of(result):
    found = []

    class Collector(pickle.Pickler):
        def persistent_id(self, value):
            if isinstance(value, np.ndarray):
                found.append((value.dtype, value.shape, value.tobytes()))
                return len(found)
            return None

    Collector(io.BytesIO()).dump(dict(result) if hasattr(result, "items") else result)
    return found
