"""A LAS header as a cloud's metadata, in plain JSON types, and back."""

from __future__ import annotations

import base64
import uuid
from collections.abc import Mapping
from typing import Any

from raggedpc._basics import reference_systems
from raggedpc._io.formats.las import extra_bytes, laz, projection
from raggedpc._io.formats.las.extra_bytes import Extra
from raggedpc._io.formats.las.header import Header, Record, as_ascii, decode
from raggedpc._io.formats.las.library import laspy
from raggedpc._io.formats.las.point_layout import PointLayout
from raggedpc._io.formats.las.standard_fields import FIRST_WIDE_FORMAT

# These describe how one file is laid out, and are wrong for any other.
_LAYOUT_USERS = (laz.RECORD[0], "copc", "LAStools")
_ADJUSTED_TIME_BIT, _WAVEFORM_BITS = 0b1, 0b110
_MOST_RECORD_BYTES = 65535
_VERSION_WITH_WKT = "1.4"


def describe(header: Header, extras: Mapping[str, Extra]) -> dict[str, Any]:
    """What writing the file again needs."""
    fixed = header.fixed
    las = {
        "version": str(fixed.version),
        "point_format": fixed.point_format.id,
        "global_encoding": fixed.global_encoding.value,
        "file_source_id": fixed.file_source_id,
        "project_id": str(fixed.uuid),
        "system_identifier": decode(fixed.system_identifier),
        "extra_bytes": dict(extras),
        "records": [
            {**record._asdict(), "data": base64.b64encode(record.data).decode()}
            for record in header.records
            if record.user_id not in _LAYOUT_USERS and record[:2] != extra_bytes.RECORD
        ],
    }
    if offset := getattr(fixed, "gps_time_offset", 0):
        las["gps_time_offset"] = offset
    crs = projection.crs_of(header.records)
    if crs != projection.plain_crs_of(header.records):
        las["crs_is_whole"] = True
    return {
        **({"crs": crs} if crs else {}),
        "las_scale": fixed.scales.tolist(),
        "las_offset": fixed.offsets.tolist(),
        "las": las,
    }


def new_header(metadata: Mapping[str, Any], layout: PointLayout) -> tuple[Any, Any, list[str]]:
    """laspy's header, its extended records, and the keys of the metadata that found a place."""
    las = metadata.get("las", {})
    # Colours came with 1.2, which is laid out as 1.0 and 1.1 are.
    least = laspy().point.dims.preferred_file_version_for_point_format(layout.point_format)
    version = max(las.get("version", "1.4"), "1.2", least)
    records, is_stated, is_new = _records(metadata, layout.point_format)
    encoding = laspy().header.GlobalEncoding(las.get("global_encoding", 0) & ~_WAVEFORM_BITS)
    if is_new or not las or version < _VERSION_WITH_WKT:
        is_wkt = projection.has_wkt(records) and (is_new or encoding.wkt)
        is_required = layout.point_format >= FIRST_WIDE_FORMAT and not projection.has_keys(records)
        encoding.value &= ~encoding.WKT_MASK
        encoding.value |= encoding.WKT_MASK * (is_wkt or is_required)
    had_time = bool(las) and las.get("point_format") not in (0, 2)
    if layout.is_beyond_week and not had_time:
        encoding.value |= _ADJUSTED_TIME_BIT
    long = [record for record in records if len(record.data) > _MOST_RECORD_BYTES]
    if encoding.wkt or long:
        version = max(version, _VERSION_WITH_WKT)

    header = laspy().LasHeader(version=version, point_format=layout.point_format)
    _add_extra_bytes(header, layout)
    header.generating_software = "raggedpc"
    header.global_encoding = encoding
    header.gps_time_offset = las.get("gps_time_offset", 0)
    header.file_source_id = las.get("file_source_id", 0)
    header.uuid = uuid.UUID(las.get("project_id", str(header.uuid)))
    header.system_identifier = as_ascii(las.get("system_identifier", header.system_identifier))
    header.vlrs.extend(_for_laspy(record) for record in records if record not in long)
    return header, laspy().vlrs.vlrlist.VLRList(map(_for_laspy, long)), ["crs"] * is_stated


def has_waveforms(metadata: Mapping[str, Any]) -> bool:
    return bool(metadata.get("las", {}).get("global_encoding", 0) & _WAVEFORM_BITS)


def _records(metadata: Mapping[str, Any], point_format: int) -> tuple[list[Record], bool, bool]:
    """The records to write, whether they state the `crs`, and whether they state it anew."""
    las, crs = metadata.get("las", {}), metadata.get("crs")
    records = [
        Record(it["user_id"], it["record_id"], it["description"], base64.b64decode(it["data"]))
        for it in las.get("records", ())
    ]
    stated, is_wide = projection.crs_of(records), point_format >= FIRST_WIDE_FORMAT
    others = [record for record in records if not projection.is_projection(record)]
    # A cloud that 0.1 stored has less in its `crs` than in its records.
    is_legacy = "crs_is_whole" not in las and _is(crs, projection.plain_crs_of(records))
    if is_legacy or _is(crs, stated):
        if not is_wide or las.get("point_format", point_format) >= FIRST_WIDE_FORMAT:
            return records, True, False
        record = projection.record_of(stated, allow_keys=False)
        return (records if record is None else [*others, record]), True, True
    allow_keys = not is_wide and las.get("version", "1.4") < _VERSION_WITH_WKT
    record = projection.record_of(crs, allow_keys=allow_keys)
    return (others if record is None else [*others, record]), bool(record) or crs is None, True


def _is(crs: Any, stated: str | None) -> bool:
    if crs is None or stated is None:
        return crs is None and stated is None
    return reference_systems.same(crs, stated)


def _add_extra_bytes(header: Any, layout: PointLayout) -> None:
    header.add_extra_dims(
        [
            extra_bytes.parameters(place.extra_name, place.extra)
            for place in layout.places.values()
            if place.extra_name is not None and place.extra is not None
        ]
    )
    for record in header.vlrs.get("ExtraBytesVlr"):
        for item in record.extra_bytes_structs:
            if item.data_type:
                # laspy would claim a minimum and a maximum that it takes from one point.
                item.options &= ~(item.MIN_BIT_MASK | item.MAX_BIT_MASK)


def _for_laspy(record: Record) -> Any:
    user_id, description = as_ascii(record.user_id), as_ascii(record.description)
    return laspy().VLR(user_id, record.record_id, description, record.data)
