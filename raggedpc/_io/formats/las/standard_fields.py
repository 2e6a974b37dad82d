"""LAS's own fields: which attribute fills each, and how near it comes to values that do not fit."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from raggedpc._io.formats.las.library import laspy
from raggedpc._io.scan import Array

STAND_IN = "raggedpc_"
"""Opens the name of extra bytes that hold what the standard field of that name cannot."""

FACTOR_NOTE = "exact; the field is x "
"""Opens the description of a stand-in whose standard field holds its values times a factor."""

FIRST_WIDE_FORMAT = 6
DEGREES = "scan_angle_rank"
"""The older formats' scan angle. The wide ones have `scan_angle`, in steps of 0.006 degrees."""

# A code that does not fit has no nearest one.
_CODES = ("classification", "user_data", "point_source_id", "scanner_channel")
_OTHER_SPELLINGS = {"infrared": "nir", "scanchannel": "scanner_channel", "scanangle": DEGREES}


@functools.cache
def of_format(point_format: int) -> Mapping[str, Any]:
    """laspy's description of each field but the coordinates."""
    return {field.name: field for field in laspy().PointFormat(point_format).dimensions[3:]}


@functools.cache
def widest() -> Mapping[str, Any]:
    return {**of_format(5), **of_format(10)}


def wave_packet() -> set[str]:
    return of_format(9).keys() - of_format(6).keys()


def find_fields(names: Iterable[str]) -> dict[str, str]:
    """The field that each name means: its own, or one that it spells as PDAL or CloudCompare do."""
    names = list(names)
    spellings = {_letters(field): field for field in [*of_format(3), *of_format(8)]}
    spellings |= _OTHER_SPELLINGS
    found = {name: name for name in names if name in widest()}
    for name in names:
        field = spellings.get(_letters(name))
        if name not in found and field and field not in found.values():
            found[name] = field
    return found


def dtype_of(field: Any) -> np.dtype[Any]:
    return np.dtype(field.type_str() or "u1")  # Bit fields have none.


def is_float(field: Any) -> bool:
    return dtype_of(field).kind == "f"


def nearest(values: Array, field: Any, factor: float) -> Array:
    """What the field holds for `values` times `factor`."""
    with np.errstate(over="ignore", invalid="ignore"):
        if is_float(field):
            return values.astype(field.dtype)
        steps = np.nan_to_num(np.rint(np.multiply(values, factor, dtype=np.float64)))
        held = np.clip(steps, field.min, field.max)
        if field.name in _CODES:
            held[held != steps] = 0
        return held.astype(dtype_of(field))


def _letters(name: str) -> str:
    return re.sub(r"^scalar_|[\s_]", "", name.lower())
