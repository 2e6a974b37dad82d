"""A scan as LAS point records."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np

from raggedpc._basics.errors import require
from raggedpc._io import fields
from raggedpc._io.formats.las import library, metadata
from raggedpc._io.formats.las.reading import STAND_IN
from raggedpc._io.scan import Array, Scan, runs, warn
from raggedpc._io.storage import Location

_MOST_NAME_BYTES = 32
_MOST_STEPS = 2**31 - 2
_WITH_COLORS = {0: 2, 1: 3, 4: 5, 6: 7, 9: 10}
_FINEST_SCALE_EXPONENT = -9
# For a stream of unknown extent: millimetres, to 2,000 km either side of its first points.
_STREAM_SCALE = 1e-3
# Less than this part of a step is the noise of float64, not rounding.
_NEGLIGIBLE_STEP = 1e-2
_WRITE_POINTS = 1 << 20


def write(stream: BinaryIO, path: Location, scan: Scan) -> None:
    writer = Writer(stream, path, scan, _bounds(scan.points))
    for run in runs(len(scan), _WRITE_POINTS):
        writer.append(scan[run])
    writer.close()


class Writer:
    """One cloud in chunks. The file's fields and header follow `template`, which is not written."""

    def __init__(
        self, stream: BinaryIO, path: Location, template: Scan, bounds: Array | None
    ) -> None:
        laspy = library.laspy()
        self._path = path
        self._rounding_is_known = "las_scale" not in template.metadata and bounds is not None
        self._extras = template.metadata.get("las", {}).get("extra_bytes", {})
        columns = self._columns(template)
        header = _new_header(template, columns)
        header.scales, header.offsets = _choose_grid(template, bounds)
        self._stored_as = _add_fields(header, columns, self._extras)
        self._extended_records, kept = metadata.restore(header, template.metadata)
        fields.warn_of_lost_metadata(template, path, kept)
        if metadata.has_waveforms(template.metadata):
            warn(f"{path}: the source's waveform samples are not written, only its points")
        backend = None
        if path.suffix.lower() == ".laz":
            require("lazrs", "io")
            backends = laspy.LazBackend
            backend = backends.LazrsParallel if library.use_threads() else backends.Lazrs
        self._header = header
        self._writer = laspy.LasWriter(stream, header, laz_backend=backend, closefd=False)

    def append(self, scan: Scan) -> None:
        point_format = self._header.point_format
        record = library.laspy().PackedPointRecord.zeros(len(scan), point_format)
        if len(scan) == 0:
            return
        for name, steps in zip("XYZ", self._steps(scan.points).T, strict=True):
            record[name] = steps
        record["return_number"][:] = record["number_of_returns"][:] = 1
        for name, values in self._columns(scan).items():
            dimension = point_format.dimension_by_name(self._stored_as[name])
            stored = _stored(values, dimension)
            if stored is None:
                raise fields.cannot_hold(name, "it outgrows the field chosen for the first chunk")
            if dimension.is_standard:
                record[dimension.name] = stored
            else:
                record.array[dimension.name] = stored
        self._writer.write_points(record)

    def close(self) -> None:
        if self._extended_records:
            self._writer.write_evlrs(library.laspy().vlrs.vlrlist.VLRList(self._extended_records))
        self._writer.close()

    def abandon(self) -> None:
        """Stop without finishing the file. laspy holds nothing that needs releasing."""

    def _columns(self, scan: Scan) -> dict[str, Array]:
        """The attributes by field. Extra bytes that came as vectors stay so, under their names."""
        attributes = dict(scan.attributes)
        vectors = {
            name: attributes.pop(name)
            for name, extra in self._extras.items()
            if extra["shape"]
            and name in attributes
            and list(attributes[name].shape[1:]) == extra["shape"]
            and attributes[name].dtype == (np.float64 if "scales" in extra else extra["dtype"])
        }
        if "colors" in attributes and attributes["colors"].dtype == np.uint8:
            # LAS colours span 16 bits.
            attributes["colors"] = attributes["colors"].astype(np.uint16) * np.uint16(257)
        spelled = {name.lower(): name for name in self._extras}
        normal_names = next(
            (
                [spelled[n] for n in names]
                for names in fields.NORMAL_NAMES
                if {*names} <= {*spelled}
            ),
            ["NormalX", "NormalY", "NormalZ"],
        )
        flat = fields.flatten(
            replace(scan, attributes=attributes), normal_names=normal_names, spaces=True
        )
        scalars = {
            name: fields.storable(name, values, fields.NUMBER_TYPES)
            for name, values in list(flat.items())[3:]
        }
        columns = scalars | vectors
        order = {name: at for at, name in enumerate(self._extras)}
        return dict(sorted(columns.items(), key=lambda item: order.get(item[0], len(order))))

    def _steps(self, points: Array) -> Array:
        exact = (points - self._header.offsets) / self._header.scales
        steps = np.rint(exact)
        if np.abs(steps).max() > _MOST_STEPS:
            raise ValueError(
                f"the points reach too far for 32-bit steps of {self._header.scales.tolist()}; put "
                "a larger 'las_scale' in the cloud's metadata, or write .parquet"
            )
        if not self._rounding_is_known and np.abs(exact - steps).max() > _NEGLIGIBLE_STEP:
            self._rounding_is_known = True
            warn(
                f"{self._path}: coordinates are rounded to the LAS scale of "
                f"{self._header.scales.tolist()}; .parquet keeps them exactly"
            )
        return steps.astype(np.int32)


def _new_header(template: Scan, columns: Mapping[str, Array]) -> Any:
    las = template.metadata.get("las", {})
    point_format, version = las.get("point_format", 6), las.get("version", "1.4")
    if "red" in columns and _stored(columns["red"], _red_field()) is not None:
        point_format = _WITH_COLORS.get(point_format, point_format)
    if "nir" in columns and point_format == 7 and not las:
        point_format = 8
    # Colours came with 1.2, which is laid out as 1.0 and 1.1 are.
    return library.laspy().LasHeader(version=max(version, "1.2"), point_format=point_format)


def _red_field() -> Any:
    return library.laspy().PointFormat(2).dimension_by_name("red")


def _add_fields(
    header: Any, columns: Mapping[str, Array], extras: Mapping[str, Any]
) -> dict[str, str]:
    """Add extra bytes for what no standard field holds. Returns each column's field."""
    point_format = header.point_format
    standard = {dimension.name: dimension for dimension in point_format.dimensions[3:]}
    taken = {*point_format.dtype().names, *standard}
    stored_as, parameters = {}, []
    for name, values in columns.items():
        stored_as[name] = name
        if name in standard and _stored(values, standard[name]) is not None:
            continue
        if name in taken:
            stored_as[name] = STAND_IN + name
        if name in ("X", "Y", "Z") or len(stored_as[name].encode()) > _MOST_NAME_BYTES:
            raise fields.cannot_hold(name, f"its name is taken, or over {_MOST_NAME_BYTES} bytes")
        parameters.append(_extra_bytes(stored_as[name], values, extras.get(stored_as[name])))
    header.add_extra_dims(parameters)
    for record in header.vlrs.get("ExtraBytesVlr"):
        for item in record.extra_bytes_structs:
            if item.data_type:
                # laspy would claim a minimum and a maximum that it takes from one point.
                item.options &= ~(item.MIN_BIT_MASK | item.MAX_BIT_MASK)
    return stored_as


def _extra_bytes(name: str, values: Array, original: Mapping[str, Any] | None) -> Any:
    """The field that the values came from if they still fit it, else one of their own dtype."""
    laspy = library.laspy()
    if original is not None and list(values.shape[1:]) == original["shape"]:
        options = {key: original.get(key) for key in ("scales", "offsets", "no_data")}
        dtype = np.dtype((original["dtype"], values.shape[1:]))
        parameters = laspy.ExtraBytesParams(name, dtype, original["description"], **options)
        if _stored(values, laspy.DimensionInfo.from_extra_bytes_param(parameters)) is not None:
            return parameters
    return laspy.ExtraBytesParams(name, np.dtype((values.dtype, values.shape[1:])))


def _stored(values: Array, dimension: Any) -> Array | None:
    """The numbers that a field stores for `values`, or None if they would not read back."""
    if dimension.scales is not None:
        with np.errstate(invalid="ignore", over="ignore", divide="ignore"):
            raw = (values - dimension.offsets) / dimension.scales
            dtype = dimension.dtype.base
            raw = (raw if dtype.kind == "f" else np.rint(raw)).astype(dtype)
            return raw if (raw * dimension.scales + dimension.offsets == values).all() else None
    is_bits = dimension.dtype is None
    dtype = np.dtype(np.uint8) if is_bits else dimension.dtype.base
    # By dtype, so that a later chunk of fractions finds a field that holds them.
    if values.dtype.kind == "f" and dtype.kind != "f":
        return None
    stored = fields.exactly(values, dtype)
    return None if stored is None or (is_bits and (stored > dimension.max).any()) else stored


def _bounds(points: Array) -> Array:
    if len(points) == 0:
        return np.zeros((2, 3))
    return np.array([[axis.min(), axis.max()] for axis in points.T], np.float64).T


def _choose_grid(template: Scan, bounds: Array | None) -> tuple[Array, Array]:
    """The scale and offset: the cloud's own, or the finest power of ten that spans it."""
    low, high = _bounds(template.points) if bounds is None else bounds
    centre = np.rint(low / 2 + high / 2)
    reach = np.maximum(high - centre, centre - low)
    if "las_scale" in template.metadata:
        scale = _triple(template.metadata, "las_scale")
    elif bounds is None:
        scale = np.full(3, _STREAM_SCALE)
    else:
        exponents = np.ceil(np.log10(np.maximum(reach / _MOST_STEPS, 10.0**_FINEST_SCALE_EXPONENT)))
        scale = np.array([float(f"1e{exponent:.0f}") for exponent in exponents])
    if "las_offset" not in template.metadata:
        return scale, centre
    offset = _triple(template.metadata, "las_offset")
    fits = np.maximum(abs(low - offset), abs(high - offset)) <= _MOST_STEPS * abs(scale)
    return scale, np.where(fits | (len(template) == 0), offset, centre)


def _triple(entries: Mapping[str, Any], key: str) -> Array:
    values = np.asarray(entries[key])
    is_numbers = values.shape in ((), (3,)) and values.dtype.kind in "iuf"
    if not (is_numbers and np.isfinite(values).all() and (key != "las_scale" or values.all())):
        raise ValueError(
            f"metadata[{key!r}] must be one finite number or three, and a scale not zero, got "
            f"{entries[key]!r}"
        )
    return np.full(3, values, np.float64)
