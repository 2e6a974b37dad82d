"""The columns of a stored batch, and the header that describes them."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from raggedpc._basics.errors import require
from raggedpc._io.scan import Array, Scan
from raggedpc._io.tables.columns import arrow

VERSION = 1
HEADER_KEY = b"raggedpc"
CLOUD_ID, NUM_POINTS, METADATA = "cloud_id", "num_points", "metadata"
# To take one cloud is to decode its row group, so clouds share a group only up to this size.
SHARED_GROUP_POINTS = 1 << 12


def parquet() -> ModuleType:
    return require("pyarrow.parquet", "io")


@dataclass(frozen=True)
class Field:
    """The points or one attribute: a column with a list of values in each row."""

    name: str
    column: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    @property
    def is_stored(self) -> bool:
        """A shape with a zero in it has no values, and Parquet no column for that."""
        return 0 not in self.stored_as[1]

    @cached_property
    def stored_as(self) -> tuple[np.dtype[Any], tuple[int, ...]]:
        """The values' type and shape in the file. What Arrow lacks gains an axis of parts."""
        dtype = self.dtype
        if dtype.kind == "U" or (dtype.kind in "biuf" and dtype.itemsize <= 8):
            return dtype, self.shape
        if dtype.kind in "mM":
            return np.dtype(np.int64), self.shape
        part = np.dtype(f"f{dtype.itemsize // 2}" if dtype.char in "FD" else "u1")
        return part, (*self.shape, dtype.itemsize // part.itemsize)

    @cached_property
    def arrow_type(self) -> Any:
        dtype, shape = self.stored_as
        kind = arrow().from_numpy_dtype(dtype)
        for size in reversed(shape):
            kind = arrow().list_(_required(kind), size)
        return arrow().list_(_required(kind))

    def to_arrow(self, values: Array, row_splits: Array) -> Any:
        pa, (dtype, shape) = arrow(), self.stored_as
        flat = np.ascontiguousarray(values).reshape(-1).view(dtype)
        array = pa.array(flat.tolist(), pa.string()) if dtype.kind == "U" else pa.array(flat)
        for size in reversed(shape):
            array = pa.FixedSizeListArray.from_arrays(
                array, type=pa.list_(_required(array.type), size)
            )
        return pa.ListArray.from_arrays(row_splits.astype(np.int32), array, type=self.arrow_type)

    def from_arrow(self, column: Any, counts: Array) -> Array:
        """The values of rows with `counts` points each, as one writable array."""
        dtype, shape = self.stored_as
        if column.type != self.arrow_type:
            raise ValueError(f"column {self.column!r} is {column.type}, against the header")
        parts, lengths = [np.empty(0, dtype)], [np.empty(0, np.int32)]
        for array in column.chunks:
            lengths.append(np.diff(array.offsets.to_numpy()))
            for _ in range(len(shape) + 1):
                array = array.flatten()
            parts.append(array.to_numpy(zero_copy_only=False).astype(dtype, copy=False))
        if not np.array_equal(np.concatenate(lengths), counts):
            raise ValueError(f"column {self.column!r} has other lengths than {NUM_POINTS} says")
        return np.concatenate(parts).view(self.dtype).reshape(int(counts.sum()), *self.shape)


def fields_of(scan: Scan) -> list[Field]:
    """The points' field, then each attribute's."""
    arrays = {"points": scan.points, **scan.attributes}
    taken = {CLOUD_ID, NUM_POINTS, METADATA, ""}
    described = []
    for name, values in arrays.items():
        if values.dtype.hasobject:
            raise ValueError(f"attribute {name!r} holds Python objects; give it a fixed-size dtype")
        column = name
        while column in taken or (column != name and column in arrays):
            column += "_"
        taken.add(column)
        described.append(Field(name, column, values.dtype, values.shape[1:]))
    return described


def schema_of(fields: list[Field]) -> Any:
    pa = arrow()
    columns = [
        pa.field(CLOUD_ID, pa.int64(), nullable=False),
        pa.field(NUM_POINTS, pa.int64(), nullable=False),
        *(pa.field(f.column, f.arrow_type, nullable=False) for f in fields if f.is_stored),
        pa.field(METADATA, pa.string()),
    ]
    described = [asdict(field) | {"dtype": dtype_to_descr(field.dtype)} for field in fields]
    header = {"version": VERSION, "fields": described}
    return pa.schema(columns, metadata={HEADER_KEY: json.dumps(header)})


def parse_header(text: bytes) -> list[Field]:
    try:
        header = json.loads(text)
        if header["version"] > VERSION:
            raise ValueError(
                f"the file has format version {header['version']}, and this raggedpc reads up to "
                f"version {VERSION}; upgrade raggedpc to open it"
            )
        fields = [
            Field(str(f["name"]), str(f["column"]), descr_to_dtype(f["dtype"]), tuple(f["shape"]))
            for f in header["fields"]
        ]
        is_valid = (fields[0].name, fields[0].shape) == ("points", (3,)) and all(
            not f.dtype.hasobject and all(type(n) is int and n >= 0 for n in f.shape)
            for f in fields
        )
    except (LookupError, TypeError, SyntaxError, RecursionError, json.JSONDecodeError):
        is_valid = False
    if not is_valid:
        raise ValueError(f"the {HEADER_KEY.decode()!r} entry of the file's metadata is damaged")
    return fields


def _required(kind: Any) -> Any:
    return arrow().field("element", kind, nullable=False)
