"""A cloud's metadata as JSON. What JSON lacks is an object with one key that starts with `$`."""

from __future__ import annotations

import base64
import json
import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np


def to_json(metadata: Mapping[str, Any]) -> str | None:
    return json.dumps(_encode(metadata), allow_nan=False) if metadata else None


def from_json(text: str | None) -> Mapping[str, Any]:
    try:
        metadata = {} if text is None else json.loads(text, object_hook=_decode)
    except (LookupError, TypeError, SyntaxError, RecursionError, json.JSONDecodeError):
        metadata = None
    if not isinstance(metadata, dict):
        raise ValueError("a cloud's metadata is damaged")
    return metadata


def _encode(value: Any) -> Any:
    match value:
        case np.ndarray() | np.generic() if value.dtype.kind in "biufcmMSU" and (
            isinstance(value, np.ndarray) or value.dtype.kind in "cmM"
        ):
            return {"$array": [value.dtype.str, value.shape, _base64(value.tobytes())]}
        case np.generic() if not isinstance(value.item(), np.generic):
            return _encode(value.item())
        case float() if not math.isfinite(value):
            return {"$float": repr(value)}
        case None | bool() | int() | float() | str():
            return value
        case os.PathLike():
            return _encode(os.fspath(value))
        case _ if hasattr(value, "to_wkt"):  # a reference system, as of pyproj
            return str(value.to_wkt())
        case bytes():
            return {"$bytes": _base64(value)}
        case list():
            return [_encode(item) for item in value]
        case tuple():
            return {"$tuple": [_encode(item) for item in value]}
        case Mapping() if all(isinstance(key, str) and key[:1] != "$" for key in value):
            return {key: _encode(item) for key, item in value.items()}
        case Mapping():
            return {"$dict": [[_encode(key), _encode(item)] for key, item in value.items()]}
    raise ValueError(
        f"the metadata holds a {type(value).__name__}, which cannot be stored; use numbers, "
        "strings, bytes, NumPy arrays, and lists, tuples or dicts of those"
    )


def _decode(entries: dict[str, Any]) -> Any:
    match entries:
        case {"$array": [dtype, shape, data]}:
            # frombuffer refuses a dtype with Python objects.
            return np.frombuffer(base64.b64decode(data), dtype).reshape(shape).copy()
        case {"$float": text}:
            return float(text)
        case {"$bytes": data}:
            return base64.b64decode(data)
        case {"$tuple": items}:
            return tuple(items)
        case {"$dict": pairs}:
            return dict(pairs)
    return entries


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
