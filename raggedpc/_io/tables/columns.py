"""Between Arrow's columns and NumPy's arrays."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np

from raggedpc._basics.errors import require
from raggedpc._io.scan import Array


def arrow() -> ModuleType:
    return require("pyarrow", "io")


def compute() -> ModuleType:
    return require("pyarrow.compute", "io")


@contextmanager
def arrow_errors(kind: str) -> Iterator[None]:
    """Report what Arrow makes of a bad file as a ValueError."""
    try:
        yield
    except (arrow().ArrowException, OSError, KeyError) as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        raise ValueError(f"the file is truncated, damaged or not {kind} ({error})") from error


def leaves(name: str, column: Any) -> Iterator[tuple[str, Any]]:
    """The column without its encoding, or each field of a struct as `name.field`."""
    column = plain(column)
    if arrow().types.is_struct(column.type):
        for field, child in zip(column.type, column.flatten(), strict=True):
            yield from leaves(f"{name}.{field.name}", child)
    else:
        yield name, column


def plain(column: Any) -> Any:
    pa = arrow()
    if isinstance(column.type, pa.BaseExtensionType):
        parts = [chunk.storage for chunk in column.chunks]
        return plain(pa.chunked_array(parts, column.type.storage_type))
    if pa.types.is_dictionary(column.type):
        parts = [_without_views(chunk.dictionary).take(chunk.indices) for chunk in column.chunks]
        return plain(pa.chunked_array(parts, None if parts else column.type.value_type))
    return _without_views(column)


def _without_views(column: Any) -> Any:
    """Few of Arrow's functions take the views that Polars makes."""
    pa = arrow()
    full = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    return column.cast(full[column.type]) if column.type in full else column


def is_number(kind: Any) -> bool:
    types = arrow().types
    return bool(types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind))


def is_text(kind: Any) -> bool:
    return kind in (arrow().string(), arrow().large_string())


def is_list(kind: Any) -> bool:
    types = arrow().types
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def to_numpy(name: str, column: Any, notes: list[str]) -> Array | None:
    """An entry for each row, or None if no array holds them. What changes goes into `notes`."""
    pa, kind = arrow(), column.type
    if is_list(kind):
        return _vectors(name, column, notes)
    if is_text(kind):
        if column.null_count:
            notes.append(f"{column.null_count:,} missing strings of column {name!r} became ''")
        text: Array = column.fill_null("").to_numpy().astype(str)
        return text
    if pa.types.is_time(kind):
        ticks = column.cast(f"int{kind.bit_width}").cast("int64")
        column = ticks.cast(pa.duration(kind.unit))
    elif pa.types.is_decimal(kind):
        column = _from_decimals(name, column, notes)
    elif pa.types.is_null(kind) or (is_number(kind) and column.null_count):
        column = column if pa.types.is_floating(kind) else _with_nan(name, column)
    elif not (is_number(kind) or pa.types.is_temporal(kind)) or pa.types.is_interval(kind):
        return None
    values: Array = column.to_numpy()
    return values


def _vectors(name: str, column: Any, notes: list[str]) -> Array | None:
    widths = compute().list_value_length(column).drop_null().unique().to_pylist()
    widths = widths or [getattr(column.type, "list_size", 0)]
    if len(widths) > 1:
        return None
    flat = plain(compute().list_flatten(column))
    if column.null_count:  # Flattening skips a missing list. It becomes missing values.
        missing = np.repeat(column.is_null().to_numpy(), widths[0])
        flat = flat.take(arrow().array(np.cumsum(~missing) - 1, mask=missing))
    values = to_numpy(name, flat, notes)
    return None if values is None else values.reshape(len(column), widths[0], *values.shape[1:])


def _with_nan(name: str, column: Any) -> Any:
    try:
        return column.cast("float64")
    except arrow().ArrowInvalid:
        raise ValueError(
            f"column {name!r} has missing values, and integers that would be rounded beside NaN; "
            "fill it, or leave it out"
        ) from None


def _from_decimals(name: str, column: Any, notes: list[str]) -> Any:
    # Only the way through text rounds correctly.
    floats = column.cast("string").cast("float64")
    if column.type.precision > np.finfo(np.float64).precision:
        back = floats.cast("string").cast(column.type, safe=False)
        if not back.equals(column):
            notes.append(f"the decimals of column {name!r} were rounded to float64")
    return floats


def from_numpy(name: str, values: Array) -> Any:
    """A column with a fixed-size list for each trailing axis."""
    pa = arrow()
    flat = values.reshape(-1)
    try:
        if flat.dtype.kind in "UT":
            column = pa.array(flat.tolist(), pa.large_string())
        else:
            column = pa.array(flat.astype(flat.dtype.newbyteorder("="), copy=False))
        for size in reversed(values.shape[1:]):
            if size == 0:
                raise pa.ArrowInvalid
            column = pa.FixedSizeListArray.from_arrays(column, size)
    except pa.ArrowException:
        raise ValueError(
            f"a table cannot hold attribute {name!r} ({values.dtype} of shape {values.shape}); "
            "leave it out with pc.with_attributes(name=None)"
        ) from None
    return column
