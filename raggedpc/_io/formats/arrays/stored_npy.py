"""An array in NumPy's own form, alone in a file or within an archive."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from tokenize import TokenError
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy_format

from raggedpc._io import records
from raggedpc._io.scan import Array


class StoredNpy:
    """The array in the next `size` bytes of `stream`. Only the rows asked for are read."""

    def __init__(self, stream: BinaryIO, size: int, *, compressed: bool = False) -> None:
        self._stream, self._start = stream, stream.tell()
        with npy_errors():
            is_first = npy_format.read_magic(stream) == (1, 0)
            read_header = getattr(npy_format, f"read_array_header_{1 if is_first else 2}_0")
            shape, self._is_fortran, dtype = read_header(stream)
        self.shape: tuple[int, ...] = shape
        self.dtype: np.dtype[Any] = dtype
        self._values_start = stream.tell()
        if min(shape, default=0) < 0:
            raise ValueError(f"the header claims the shape {shape}")
        if not dtype.hasobject:
            left = size - (self._values_start - self._start)
            records.check_fits(math.prod(shape), dtype.itemsize, left, "values")
        self.packed_rows = shape[0] if shape and (compressed or self._is_fortran) else None

    def read(self, rows: slice | None) -> Array:
        if rows is None or self._is_fortran or self.dtype.names or rows == slice(0, self.shape[0]):
            self._stream.seek(self._start)
            with npy_errors():
                whole = npy_format.read_array(self._stream, allow_pickle=False)
            return whole if rows is None else whole[rows]
        row = math.prod(self.shape[1:]) * self.dtype.itemsize
        self._stream.seek(self._values_start + rows.start * row)
        data = self._stream.read((rows.stop - rows.start) * row)
        return np.frombuffer(data, self.dtype).reshape(rows.stop - rows.start, *self.shape[1:])


@contextmanager
def npy_errors() -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, OverflowError, SyntaxError, TokenError) as error:
        raise ValueError(
            f"the file is truncated, its header is wrong, or it is no .npy of numbers ({error})"
        ) from error
