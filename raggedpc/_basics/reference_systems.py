"""What a cloud's coordinates and GPS times are measured against, compared by meaning.

`metadata["crs"]` is anything that `pyproj.CRS` takes. What it does not take, such as "site grid",
is a label that equals only itself. pyproj is imported when it is first needed.
"""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from raggedpc._basics.errors import require

_WKT_NAME = re.compile(r'\s*\w+\s*\[\s*"([^"]*)"')
# libLAS put the vertical system inside the horizontal one, where PROJ overlooks it.
_NESTED_VERTICAL = re.compile(r"(PROJCS\[.*),\s*VERTCS(\[.*\])\s*\]\s*", re.DOTALL)
_ADJUSTED_TIME_BIT = 1


def require_one_frame(clouds: Iterable[tuple[object, Mapping[str, Any]]], *, timed: bool) -> None:
    """Raise unless clouds, each a name for messages and its metadata, can become one cloud.

    A cloud that does not state a system agrees with any. `timed` says that they have `gps_time`.
    """
    clouds = list(clouds)
    systems = [(name, entry["crs"]) for name, entry in clouds if entry.get("crs") is not None]
    for name, crs in systems[1:]:
        first_name, first = systems[0]
        if not same(first, crs):
            ours, theirs = describe(first), describe(crs)
            raise ValueError(
                f"one cloud has one CRS, but {first_name} has {ours!r:.200} and {name} has "
                + ("another of that name" if ours == theirs else f"{theirs!r:.200}")
                + "; reproject them first"
            )
    clocks = {_clock(entry["las"]): name for name, entry in clouds if timed and "las" in entry}
    if len(clocks) > 1:
        listed = " and ".join(f"{name} has {clock}" for clock, name in clocks.items())
        raise ValueError(
            f"one cloud has one kind of GPS time, but {listed}; convert the times first, or leave "
            "out the attribute 'gps_time'"
        )


def same(first: Any, second: Any) -> bool:
    """Whether coordinates mean the same in both, whatever their spelling and order of axes."""
    ours, theirs = _text(first), _text(second)
    return ours == theirs or _same_meaning(ours, theirs)


def parse(crs: Any) -> Any:
    """The `pyproj.CRS`, or None for a label."""
    return _parse(_text(crs))


def describe(crs: Any) -> str:
    """The system's name and units, such as "WGS 84 / UTM zone 33N, in metre"."""
    text = _text(crs)
    try:
        system = _parse(text)
    except ImportError:
        system = None
    if system is None:
        return named[1] if (named := _WKT_NAME.match(text)) else text
    units = dict.fromkeys(axis.unit_name for part in _parts(system) for axis in part.axis_info)
    name = text if system.name == "unknown" and text.startswith("+") else system.name
    return f"{name}, in {' with heights in '.join(units)}" if units else str(name)


def distinct(systems: Iterable[Any]) -> list[str]:
    """A spelling of the first system, and one of the first that means something else."""
    found: list[str] = []
    for text in dict.fromkeys(map(_text, systems)):
        if len(found) < 2 and not any(same(text, other) for other in found):
            found.append(text)
    return found


def _clock(las: Mapping[str, Any]) -> str:
    if offset := las.get("gps_time_offset"):
        return f"standard time less {offset} million seconds"
    is_adjusted = las.get("global_encoding", 0) & _ADJUSTED_TIME_BIT
    return "adjusted standard time" if is_adjusted else "seconds of the week"


def _text(crs: Any) -> str:
    """A spelling that pyproj reads as it does `crs`, and that a cache can hold."""
    if hasattr(crs, "to_wkt"):
        return str(crs.to_wkt())
    if isinstance(crs, Mapping):
        return json.dumps(dict(crs), default=str)
    if isinstance(crs, tuple | list):
        return ":".join(map(str, crs))
    return f"EPSG:{crs}" if str(crs).isdecimal() else str(crs)


@functools.lru_cache(maxsize=256)
def _parse(text: str) -> Any:
    pyproj = require("pyproj", "io")
    if nested := _NESTED_VERTICAL.fullmatch(text):
        horizontal, vertical = _parse(f"{nested[1]}]"), _parse(f"VERT_CS{nested[2]}")
        if horizontal is not None and vertical is not None:
            name = f"{horizontal.name} + {vertical.name}"
            return pyproj.CRS(pyproj.crs.CompoundCRS(name, [horizontal, vertical]))
    try:
        system = pyproj.CRS(text)
    except (pyproj.exceptions.CRSError, ValueError, TypeError):
        return None
    # PROJ takes a bare word for any name that contains it: "foo" would be Amersfoort.
    is_name = not re.search(r"[:=\[{]", text)
    return None if is_name and _letters(text) != _letters(system.name) else system


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


@functools.lru_cache(maxsize=256)
def _same_meaning(first: str, second: str) -> bool:
    systems = _parse(first), _parse(second)
    if any(system is None for system in systems):
        return False
    ours, theirs = map(_parts, systems)
    return len(ours) == len(theirs) and all(map(_same_part, ours, theirs))


def _parts(system: Any) -> list[Any]:
    """The horizontal system, and the vertical one if there is one."""
    whole = system.source_crs if system.is_bound else system
    return list(whole.sub_crs_list) or [system]


def _same_part(first: Any, second: Any) -> bool:
    ours, theirs = (part.source_crs if part.is_bound else part for part in (first, second))
    if ours.is_engineering and _letters(ours.name) != _letters(theirs.name):
        return False  # A site's grid has only its name.
    # A shift to WGS 84 is a hint for reprojecting, unless it is all that defines the datum.
    is_shift_defining = first.is_bound and second.is_bound and "id" not in ours.datum.to_json_dict()
    if is_shift_defining and first.coordinate_operation != second.coordinate_operation:
        return False
    return bool(_east_first(ours).equals(_east_first(theirs), ignore_axis_order=True))


def _east_first(system: Any) -> Any:
    """Files hold the easting first, whatever order a system gives its axes."""
    if not system.is_projected:
        return system
    definition = system.to_json_dict()
    axes = definition["coordinate_system"]["axis"]
    if [axis["direction"] for axis in axes[:2]] != ["north", "east"]:
        return system
    axes[:2] = axes[1::-1]
    return require("pyproj", "io").CRS.from_json_dict(definition)
