"""GeoTIFF keys, in which LAS before 1.4 states its reference system."""

from __future__ import annotations

import functools
import re
import struct
from collections.abc import Mapping
from typing import Any

from raggedpc._basics import reference_systems
from raggedpc._basics.errors import require

Keys = Mapping[int, Any]

DIRECTORY_RECORD, DOUBLES_RECORD, TEXT_RECORD = 34735, 34736, 34737
EPSG_CODES = re.compile(r"EPSG:(\d+)(?:\+(\d+))?")

_ENTRY = struct.Struct("<4H")
_CODES = range(1024, 32767)
_MODEL, _RASTER, _CITATION = 1024, 1025, 1026
_GEOGRAPHIC, _GEOGRAPHIC_CITATION, _DATUM, _MERIDIAN, _ANGLE_UNIT = 2048, 2049, 2050, 2051, 2054
_ELLIPSOID, _MAJOR_AXIS, _MINOR_AXIS, _FLATTENING, _MERIDIAN_ANGLE = 2056, 2057, 2058, 2059, 2061
_PROJECTED, _PROJECTED_CITATION, _PROJECTION, _METHOD = 3072, 3073, 3074, 3075
_UNIT, _UNIT_SIZE = 3076, 3077
_VERTICAL, _VERTICAL_CITATION, _VERTICAL_DATUM, _VERTICAL_UNIT = 4096, 4097, 4098, 4099
_LABELS = (_RASTER, _CITATION, _GEOGRAPHIC_CITATION, _PROJECTED_CITATION, _VERTICAL_CITATION)
_METRE, _DEGREES = 9001, (9102, 9122)
# GeoTIFF 1.0 listed these vertical datums as if they were systems.
_DATUMS_AS_SYSTEMS = range(5101, 5200)

_METHODS = {
    1: "tmerc",
    3: "omerc +no_uoff",
    7: "merc",
    8: "lcc",
    9: "lcc",
    10: "laea",
    11: "aea",
    12: "aeqd",
    13: "eqdc",
    14: "stere",
    16: "sterea",
    18: "cass",
    22: "poly",
    26: "nzmg",
    9815: "omerc",
}
_ONE_PARALLEL_CONIC = 9
# Each of PROJ's parameters has a key for a natural origin, a false origin and a centre.
_PARAMETERS = {
    "lat_0": (3081, 3085, 3089),
    "lon_0": (3080, 3084, 3088),
    "x_0": (3082, 3086, 3090),
    "y_0": (3083, 3087, 3091),
    "k_0": (3092, 3093),
    "lat_1": (3078,),
    "lat_2": (3079,),
    "alpha": (3094,),
    "gamma": (3096,),
}


def unpack(records: Mapping[int, bytes]) -> Keys:
    """The value of each key that has one, from the data of the three records."""
    directory, doubles = records.get(DIRECTORY_RECORD, b""), records.get(DOUBLES_RECORD, b"")
    keys: dict[int, Any] = {}
    for start in range(_ENTRY.size, len(directory) - _ENTRY.size + 1, _ENTRY.size):
        key, record, count, value = _ENTRY.unpack_from(directory, start)
        if record == DOUBLES_RECORD and 8 * value + 8 <= len(doubles):
            (keys[key],) = struct.unpack_from("<d", doubles, 8 * value)
        elif record == TEXT_RECORD:
            text = records.get(TEXT_RECORD, b"")[value : value + count].decode("latin-1")
            keys[key] = re.split(r"[|\0]", text)[0]
        elif record == 0 and key and value:
            keys[key] = value
    return keys


def pack(crs: str) -> bytes | None:
    """The directory for a system such as "EPSG:26910+5703", or None if codes cannot state it."""
    codes = [int(code) for code in re.findall(r"\d+", crs)] if EPSG_CODES.fullmatch(crs) else []
    if not codes or any(code not in _CODES for code in codes):
        return None
    horizontal = reference_systems.parse(codes[0])
    if len(horizontal.axis_info) != 2:
        return None
    model, key = (1, _PROJECTED) if horizontal.is_projected else (2, _GEOGRAPHIC)
    entries = [(_MODEL, model), *zip((key, _VERTICAL), codes, strict=False)]
    return _ENTRY.pack(1, 1, 0, len(entries)) + b"".join(
        _ENTRY.pack(key, 0, 1, value) for key, value in entries
    )


def horizontal_code(keys: Keys) -> str | None:
    code = keys.get(_PROJECTED, keys.get(_GEOGRAPHIC))
    return f"EPSG:{code}" if code in _CODES else None


def to_crs(keys: Keys) -> str | None:
    """EPSG codes where they say it all, else WKT, else a label that spells out the keys."""
    return _to_crs(tuple(keys.items()))


@functools.lru_cache(maxsize=64)  # The tiles of a survey all have the same.
def _to_crs(items: tuple[tuple[int, Any], ...]) -> str | None:
    keys = dict(items)
    telling = {key: value for key, value in sorted(keys.items()) if key not in _LABELS}
    if not telling.keys() - {_MODEL}:
        return None
    if telling.keys() <= {_MODEL, _PROJECTED, _GEOGRAPHIC} and horizontal_code(keys):
        return horizontal_code(keys)  # Without the wait for pyproj.
    pyproj = require("pyproj", "io")
    try:
        horizontal = _horizontal(keys, pyproj.crs)
        parts = [horizontal, *_vertical(keys, horizontal, pyproj.crs)]
        if all(EPSG_CODES.fullmatch(part.srs) for part in parts):
            return "EPSG:" + "+".join(part.srs.removeprefix("EPSG:") for part in parts)
        name = " + ".join(part.name for part in parts)
        return str((pyproj.crs.CompoundCRS(name, parts) if parts[1:] else horizontal).to_wkt())
    except (pyproj.exceptions.CRSError, LookupError, TypeError, ValueError):
        return f"GeoTIFF keys {telling}"


def _horizontal(keys: Keys, crs: Any) -> Any:
    if keys.get(_PROJECTED) in _CODES:
        return _in_unit(crs.CRS.from_epsg(keys[_PROJECTED]), _unit(keys, _UNIT))
    name = keys.get(_PROJECTED_CITATION) or keys.get(_CITATION) or "user-defined"
    unit = _unit(keys, _UNIT) or _unit({_UNIT: _METRE}, _UNIT)
    if keys.get(_PROJECTION) in _CODES:
        conversion = crs.CoordinateOperation.from_epsg(keys[_PROJECTION])
    elif _METHOD in keys:
        conversion = crs.CRS(_proj_string(keys, unit["conversion_factor"])).coordinate_operation
    elif _PROJECTED not in keys and keys.keys() & {_GEOGRAPHIC, _DATUM, _ELLIPSOID, _MAJOR_AXIS}:
        return _geographic(keys, crs)
    else:
        quoted = str(name).replace('"', "")
        return _in_unit(crs.CRS(f'LOCAL_CS["{quoted}",UNIT["metre",1]]'), unit)
    projected = crs.ProjectedCRS(conversion, name, geodetic_crs=_geographic(keys, crs))
    return _in_unit(crs.CRS(projected), unit)


def _proj_string(keys: Keys, metres_per_unit: float) -> str:
    if keys.get(_ANGLE_UNIT, _DEGREES[0]) not in _DEGREES:
        raise ValueError("the angles are not in degrees")
    values = {
        name: float(keys[key]) * (metres_per_unit if name in ("x_0", "y_0") else 1)
        for name, choices in _PARAMETERS.items()
        # Some writers fill the keys that their method does not use with zeros.
        for key in sorted(keys.keys() & choices, key=lambda key: keys[key] != 0)
    }
    method = _METHODS[keys[_METHOD]]
    if keys[_METHOD] == _ONE_PARALLEL_CONIC:
        values["lat_1"] = values["lat_0"]
    elif method == "merc" and "lat_1" in values:
        values["lat_ts"] = values.pop("lat_1")
    elif method.startswith("omerc"):
        values["lonc"] = values.pop("lon_0")
    return f"+proj={method} " + " ".join(f"+{name}={value!r}" for name, value in values.items())


def _geographic(keys: Keys, crs: Any) -> Any:
    if keys.get(_GEOGRAPHIC) in _CODES:
        return crs.CRS.from_epsg(keys[_GEOGRAPHIC])
    name = str(keys.get(_GEOGRAPHIC_CITATION, "unknown")).removeprefix("GCS Name = ")
    if keys.get(_DATUM) in _CODES:
        return crs.GeographicCRS(name, crs.Datum.from_epsg(keys[_DATUM]))
    if keys.get(_MERIDIAN_ANGLE):
        raise ValueError("the prime meridian has no code")
    if keys.get(_ELLIPSOID) in _CODES:
        ellipsoid = crs.Ellipsoid.from_epsg(keys[_ELLIPSOID])
    else:
        ellipsoid = crs.datum.CustomEllipsoid(
            semi_major_axis=keys[_MAJOR_AXIS],
            inverse_flattening=keys.get(_FLATTENING),
            semi_minor_axis=None if _FLATTENING in keys else keys[_MINOR_AXIS],
        )
    meridian = keys[_MERIDIAN] if keys.get(_MERIDIAN) in _CODES else "Greenwich"
    return crs.GeographicCRS(name, crs.datum.CustomDatum(name, ellipsoid, meridian))


def _vertical(keys: Keys, horizontal: Any, crs: Any) -> list[Any]:
    """The vertical system, if the keys say more of heights than the horizontal one implies."""
    code, datum, unit = keys.get(_VERTICAL), keys.get(_VERTICAL_DATUM), _unit(keys, _VERTICAL_UNIT)
    if len(horizontal.axis_info) > 2:
        return []
    if code in _DATUMS_AS_SYSTEMS:
        datum = code
    elif code in _CODES and (system := reference_systems.parse(code)) and system.is_vertical:
        return [_in_unit(crs.CRS.from_epsg(code), unit)]
    if datum in _CODES:
        found = crs.Datum.from_epsg(datum)
        return [_in_unit(crs.CRS(crs.VerticalCRS(found.name, found)), unit)]
    implied = 1 if horizontal.is_geographic else horizontal.axis_info[0].unit_conversion_factor
    if code not in _CODES and (unit is None or _is_size(unit, implied)):
        return []
    name = f"GeoTIFF heights {code}" if code in _CODES else "unknown"
    return [_in_unit(crs.CRS(f'VERT_CS["{name}",VERT_DATUM["{name}",2005],UNIT["metre",1]]'), unit)]


def _unit(keys: Keys, key: int) -> Any:
    """A unit of length as PROJJSON, or None if the keys give none."""
    sizes = _units()
    if keys.get(key) in sizes:
        name, size = sizes[keys[key]]
    elif key == _UNIT and _UNIT_SIZE in keys:
        name, size = f"{keys[_UNIT_SIZE]} metre", keys[_UNIT_SIZE]
    else:
        return None
    return {"type": "LinearUnit", "name": name, "conversion_factor": size}


@functools.cache
def _units() -> dict[int, tuple[str, float]]:
    units = require("pyproj", "io").get_units_map("EPSG", "linear").values()
    return {int(unit.code): (unit.name, unit.conv_factor) for unit in units}


def _is_size(unit: Any, metres: float) -> bool:
    return bool(abs(unit["conversion_factor"] - metres) < 1e-10)


def _in_unit(system: Any, unit: Any) -> Any:
    """A key for the unit overrules the code's own: files in feet often have a metric code."""
    is_lengths = not (system.is_geographic or system.is_compound)
    if unit is None or not is_lengths or _is_size(unit, system.axis_info[0].unit_conversion_factor):
        return system
    definition = system.to_json_dict()
    for part in (definition, definition["coordinate_system"]):
        part.pop("id", None)
    for axis in definition["coordinate_system"]["axis"]:
        axis["unit"] = unit
    return type(system).from_json_dict(definition)
