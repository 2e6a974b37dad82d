"""A LAS header as a cloud's metadata, in plain JSON types, and back."""

from __future__ import annotations

import base64
import uuid
from collections.abc import Mapping
from typing import Any

from raggedpc._io.formats.las.library import laspy

_PROJECTION = "LASF_Projection"
_WKT_RECORD = 2112
_GEO_KEYS_RECORD = 34735
# GeoTIFF's keys for a projected and a geographic system, and the codes that EPSG assigns.
_SYSTEM_KEYS = (3072, 2048)
_EPSG_CODES = range(1024, 32767)
# These describe how one file is laid out, and are wrong for any other.
_LAYOUT_USERS = ("laszip encoded", "copc", "LAStools")
_LAYOUT_RECORDS = (("LASF_Spec", 4), ("LASF_Spec", 65535))
_WAVEFORM_BITS = 0b110
_MOST_RECORD_BYTES = 65535


def describe(header: Any) -> dict[str, Any]:
    """What writing the file again needs."""
    records = [*header.vlrs, *(header.evlrs or ())]
    las = {
        "version": str(header.version),
        "point_format": header.point_format.id,
        "global_encoding": header.global_encoding.value,
        "file_source_id": header.file_source_id,
        "project_id": str(header.uuid),
        "system_identifier": _ascii(header.system_identifier),
        "extra_bytes": {
            dimension.name: _describe_extra(dimension, header)
            for dimension in header.point_format.extra_dimensions
        },
        "records": [
            {
                "user_id": _ascii(record.user_id),
                "record_id": record.record_id,
                "description": _ascii(record.description),
                "data": base64.b64encode(record.record_data_bytes()).decode(),
            }
            for record in records
            if record.user_id not in _LAYOUT_USERS
            and (record.user_id, record.record_id) not in _LAYOUT_RECORDS
        ],
    }
    crs = _crs(records)
    return {
        **({"crs": crs} if crs else {}),
        "las_scale": header.scales.tolist(),
        "las_offset": header.offsets.tolist(),
        "las": las,
    }


def restore(header: Any, metadata: Mapping[str, Any]) -> tuple[list[Any], list[str]]:
    """Fill in a new header. Returns its extended records, and the keys that found a place."""
    las = metadata.get("las", {})
    header.generating_software = "raggedpc"
    header.global_encoding.value = las.get("global_encoding", 0) & ~_WAVEFORM_BITS
    header.file_source_id = las.get("file_source_id", 0)
    header.uuid = uuid.UUID(las.get("project_id", str(header.uuid)))
    header.system_identifier = las.get("system_identifier", header.system_identifier)
    records = [
        _record(item["user_id"], item["record_id"], item["description"], item["data"])
        for item in las.get("records", ())
    ]
    crs = metadata.get("crs")
    if crs != _crs(records):
        records = [record for record in records if record.record_id != _WKT_RECORD]
        records = [record for record in records if record.user_id != _PROJECTION]
        if isinstance(crs, str) and crs.rstrip().endswith("]"):
            records.append(laspy().vlrs.known.WktCoordinateSystemVlr(crs))
            header.global_encoding.wkt = True
    if header.point_format.id >= 6 and not las:
        header.global_encoding.wkt = True  # These formats require the flag.
    extended = [
        record for record in records if len(record.record_data_bytes()) > _MOST_RECORD_BYTES
    ]
    header.vlrs.extend(record for record in records if all(record is not e for e in extended))
    return extended, ["crs"] if crs == _crs(records) else []


def has_waveforms(metadata: Mapping[str, Any]) -> bool:
    return bool(metadata.get("las", {}).get("global_encoding", 0) & _WAVEFORM_BITS)


def _record(user_id: str, record_id: int, description: str, data: str) -> Any:
    plain = laspy().VLR(user_id, record_id, description, base64.b64decode(data))
    return laspy().vlrs.known.vlr_factory(plain)


def _describe_extra(dimension: Any, header: Any) -> dict[str, Any]:
    structs = [s for vlr in header.vlrs.get("ExtraBytesVlr") for s in vlr.extra_bytes_structs]
    named = [s for s in structs if s.name == dimension.name.encode() and s.data_type]
    arrays = {
        "scales": dimension.scales,
        "offsets": dimension.offsets,
        "no_data": named[0].no_data if named else None,
    }
    return {
        "dtype": dimension.dtype.base.str,
        "shape": list(dimension.dtype.shape),
        "description": _ascii(dimension.description),
        **{key: values.tolist() for key, values in arrays.items() if values is not None},
    }


def _crs(records: list[Any]) -> str | None:
    """The coordinate system as WKT, or failing that as an EPSG code."""
    projection = {record.record_id: record for record in records if record.user_id == _PROJECTION}
    if wkt := getattr(projection.get(_WKT_RECORD), "string", None):
        return str(wkt)
    keys = {key.id: key for key in getattr(projection.get(_GEO_KEYS_RECORD), "geo_keys", ())}
    key = next((keys[number] for number in _SYSTEM_KEYS if number in keys), None)
    return f"EPSG:{key.value_offset}" if key and key.value_offset in _EPSG_CODES else None


def _ascii(label: str | bytes) -> str:
    """LAS allows only ASCII in its labels, and laspy gives any other as bytes."""
    data = label.encode() if isinstance(label, str) else label
    return data.decode("ascii", errors="ignore")
