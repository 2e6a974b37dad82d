"""The records that state a file's reference system, and `metadata["crs"]`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from raggedpc._basics import reference_systems
from raggedpc._basics.errors import require
from raggedpc._io.formats.las import geotiff
from raggedpc._io.formats.las.header import Record, decode

_USER, _LIBLAS = "LASF_Projection", "liblas"
_WKT_RECORD = 2112


def crs_of(records: Sequence[Record]) -> str | None:
    """All that the records say: EPSG codes, WKT, or a label for keys that pyproj cannot take."""
    if wkt := _wkt_record(records, _USER):
        text, codes = decode(wkt.data), wkt.description
        is_coded = geotiff.EPSG_CODES.fullmatch(codes) and reference_systems.same(codes, text)
        return codes if is_coded else text
    keys = _keys(records)
    if not geotiff.horizontal_code(keys) and (wkt := _wkt_record(records, _LIBLAS)):
        return decode(wkt.data)
    return geotiff.to_crs(keys)


def plain_crs_of(records: Sequence[Record]) -> str | None:
    """The WKT or the horizontal code alone, which is the `crs` of clouds that 0.1 stored."""
    wkt = _wkt_record(records, _USER)
    return decode(wkt.data) if wkt else geotiff.horizontal_code(_keys(records))


def has_wkt(records: Sequence[Record]) -> bool:
    return _wkt_record(records, _USER) is not None


def has_keys(records: Sequence[Record]) -> bool:
    return bool(_keys(records))


def is_projection(record: Record) -> bool:
    return record.user_id == _USER or (record.user_id, record.record_id) == (_LIBLAS, _WKT_RECORD)


def record_of(crs: Any, *, allow_keys: bool) -> Record | None:
    """A record that states `crs`, or None if it is only a label. WKT is stored as it is given."""
    if isinstance(crs, str) and crs.rstrip().endswith("]"):
        return Record(_USER, _WKT_RECORD, "OGC WKT", crs.encode() + b"\0")
    system = None if crs is None else reference_systems.parse(crs)
    if system is None:
        return None
    codes = _codes(system)
    if allow_keys and (directory := geotiff.pack(codes)):
        return Record(_USER, geotiff.DIRECTORY_RECORD, "GeoTIFF keys", directory)
    return Record(_USER, _WKT_RECORD, codes or "OGC WKT", _wkt(system).encode() + b"\0")


def _codes(system: Any) -> str:
    """Such as "EPSG:26910+5703", or nothing."""
    for parts in ([system], system.sub_crs_list):
        codes = [part.to_epsg(min_confidence=100) for part in parts]
        if codes and all(codes):
            return "EPSG:" + "+".join(map(str, codes))
    return ""


def _wkt(system: Any) -> str:
    """LAS 1.4 asks for the first version of WKT, which cannot state every system."""
    try:
        first = system.to_wkt("WKT1_GDAL", output_axis_rule=True)
    except require("pyproj", "io").exceptions.CRSError:
        first = None
    return str(first if first and reference_systems.same(first, system) else system.to_wkt())


def _wkt_record(records: Sequence[Record], user: str) -> Record | None:
    named = (r for r in reversed(records) if (r.user_id, r.record_id) == (user, _WKT_RECORD))
    return next((record for record in named if decode(record.data).strip("'\" ")), None)


def _keys(records: Sequence[Record]) -> geotiff.Keys:
    return geotiff.unpack({r.record_id: r.data for r in records if r.user_id == _USER})
