"""Extra bytes: the fields that a file adds to the standard ones.

Each is described in plain JSON types, as in `metadata["las"]["extra_bytes"]`: `dtype`, `shape`,
`description`, and where they apply `scales`, `offsets`, `no_data` and `no_data_is_nan`.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from raggedpc._io import fields
from raggedpc._io.formats.las.header import Header, as_ascii, decode
from raggedpc._io.formats.las.library import laspy
from raggedpc._io.scan import Array, warn

Extra = Mapping[str, Any]

RECORD = ("LASF_Spec", 4)
MOST_NAME_BYTES = 32

_UNDESCRIBED = "ExtraBytes"


def extras_of(header: Header) -> dict[str, Extra]:
    """What all of a file's Extra Bytes records describe, and any bytes that remain."""
    room = header.fixed.point_format.num_extra_bytes
    kind = laspy().vlrs.known.ExtraBytesStruct
    # Some writers repeat a record, and some leave one behind when they drop the bytes.
    items = {
        data[start : start + kind.size()]: number
        for number, data in reversed(list(enumerate(header.data_of(*RECORD) if room else ())))
        for start in range(0, len(data) - kind.size() + 1, kind.size())
    }
    extras: dict[str, Extra] = {}
    for data in sorted(items, key=items.__getitem__):
        item = kind.from_buffer_copy(data)
        name, size = decode(item.name), item.dtype().itemsize
        if items[data] and name in extras:
            continue
        if items[data] and size > room:
            warn(f"the points have no room for the extra bytes {name!r}, which a record describes")
            break
        if name in extras or size > room:
            raise ValueError(f"the extra bytes {name!r} are described twice, or do not fit a point")
        extras[name], room = _described(item), room - size
    if room:
        rest = describe(np.empty((0, room) if room > 1 else 0, "u1"), "Un-registered ExtraBytes")
        extras[_UNDESCRIBED + "_" * (_UNDESCRIBED in extras)] = rest
    return extras


def describe(values: Array, description: str = "") -> Extra:
    """A field that holds these values as they are."""
    return {"dtype": values.dtype.str, "shape": list(values.shape[1:]), "description": description}


def dtype_of(extra: Extra) -> np.dtype[Any]:
    return np.dtype((extra["dtype"], tuple(extra["shape"])))


def parameters(name: str, extra: Extra) -> Any:
    options = {key: extra.get(key) for key in ("scales", "offsets", "no_data")}
    description = as_ascii(extra["description"])[:MOST_NAME_BYTES]
    return laspy().ExtraBytesParams(name, dtype_of(extra), description, **options)


def scaled(raw: Array, scale: Any, offset: Any) -> Array:
    with np.errstate(invalid="ignore", over="ignore"):
        values: Array = np.multiply(raw, scale, dtype=np.float64)
        values += offset
    return values


def values_of(raw: Array, extra: Extra) -> Array:
    """What the stored numbers stand for."""
    values = scaled(raw, extra["scales"], extra["offsets"]) if "scales" in extra else raw
    if extra.get("no_data_is_nan"):
        return np.where(raw == np.array(extra["no_data"], raw.dtype), np.nan, values)
    return values


def stored(values: Array, extra: Extra) -> Array | None:
    """The numbers that the field stores for `values`, or None if they would not read back."""
    dtype = np.dtype(extra["dtype"])
    if list(values.shape[1:]) != extra["shape"]:
        return None
    if "scales" in extra:
        with np.errstate(invalid="ignore", over="ignore", divide="ignore"):
            steps = (values - np.array(extra["offsets"])) / extra["scales"]
            raw = (steps if dtype.kind == "f" else np.rint(steps)).astype(dtype)
    else:
        cast = fields.exactly(values, dtype)
        if cast is None or (values.dtype.kind == "f" and dtype.kind != "f"):
            return None
        raw = cast
    if extra.get("no_data_is_nan"):
        raw = np.where(np.isnan(values), np.array(extra["no_data"], dtype), raw)
    is_exact = raw is values or np.array_equal(values_of(raw, extra), values, equal_nan=True)
    return raw if is_exact else None


def _described(item: Any) -> Extra:
    dtype = item.dtype()
    extra = dict(describe(np.empty(0, dtype), decode(item.description)))
    if not item.data_type:  # Plain bytes, whose options are their number.
        return extra
    if item.scale is not None or item.offset is not None:
        extra["scales"] = list(item.scale or [1.0] * item.num_elements())
        extra["offsets"] = list(item.offset or [0.0] * item.num_elements())
    with np.errstate(over="ignore", invalid="ignore"):
        no_data = item.no_data
    if no_data is not None:
        extra["no_data"] = no_data.tolist()
        # Whole numbers, such as ids, stay whole.
        if "scales" in extra or dtype.base.kind == "f":
            extra["no_data_is_nan"] = True
    return extra
