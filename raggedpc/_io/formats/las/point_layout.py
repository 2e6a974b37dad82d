"""Choosing the point format and the extra bytes that hold a cloud's attributes.

Other programs see the standard fields, so each is filled as well as it can be. Where that is not
exact, extra bytes stand in for it.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from raggedpc._io import fields
from raggedpc._io.formats.las import extra_bytes, standard_fields
from raggedpc._io.formats.las.extra_bytes import MOST_NAME_BYTES, Extra
from raggedpc._io.formats.las.library import laspy
from raggedpc._io.formats.las.standard_fields import DEGREES, FIRST_WIDE_FORMAT, STAND_IN
from raggedpc._io.scan import Array, Scan

Columns = Mapping[str, Array]

_COLORS = fields.COLOR_NAMES[0]
_FULL_SCALE, _BYTE_TO_FULL_SCALE = 65535, 257
_STEPS_PER_DEGREE = 1 / 0.006
_SECONDS_PER_WEEK = 604800


class Span(NamedTuple):
    """What the layout needs to know of a column."""

    low: Any = np.inf
    high: Any = -np.inf
    is_exact: bool = True  # in its field's kind of number, or in the extra bytes that it came from

    def join(self, other: Span) -> Span:
        low, high = min(self.low, other.low), max(self.high, other.high)
        return Span(low, high, self.is_exact and other.is_exact)

    def is_within(self, low: float, high: float) -> bool:
        return bool(low <= self.low and self.high <= high)


class Place(NamedTuple):
    """Where a column goes: to a standard field, to extra bytes, or to both."""

    field: str | None
    factor: float
    extra_name: str | None
    extra: Extra | None


@dataclass(frozen=True)
class PointLayout:
    point_format: int
    places: Mapping[str, Place]
    is_beyond_week: bool


class Planner:
    """Gives the layout that holds all the chunks that it has seen."""

    def __init__(self, las: Mapping[str, Any]) -> None:
        self._own_format: int = las.get("point_format", FIRST_WIDE_FORMAT)
        self._originals: Mapping[str, Extra] = las.get("extra_bytes", {})
        self._fields: dict[str, str] = {}
        self._spans: dict[str, Span] = {}

    def columns(self, scan: Scan) -> dict[str, Array]:
        """The attributes by field. Extra bytes that came as vectors stay so, under their names."""
        attributes = dict(scan.attributes)
        vectors = {
            name: attributes.pop(name)
            for name, extra in self._originals.items()
            if extra["shape"]
            and name in attributes
            and list(attributes[name].shape[1:]) == extra["shape"]
            and attributes[name].dtype == (np.float64 if "scales" in extra else extra["dtype"])
        }
        if "colors" in attributes and attributes["colors"].dtype == np.uint8:
            attributes["colors"] = attributes["colors"] * np.uint16(_BYTE_TO_FULL_SCALE)
        spelled = {name.lower(): name for name in self._originals}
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
        order = {name: at for at, name in enumerate(self._originals)}
        return dict(sorted(columns.items(), key=lambda item: order.get(item[0], len(order))))

    def see(self, columns: Columns) -> PointLayout:
        self._fields = standard_fields.find_fields(
            name
            for name, values in columns.items()
            if name not in self._originals and values.ndim == 1
        )
        for name, values in columns.items():
            self._spans[name] = self._span(name, values).join(self._spans.get(name, Span()))
        point_format = self._point_format()
        places = {name: self._place(name, values, point_format) for name, values in columns.items()}
        is_beyond_week = not self.span_of("gps_time").is_within(0, _SECONDS_PER_WEEK)
        return PointLayout(point_format, places, is_beyond_week)

    def span_of(self, field: str) -> Span:
        return next((self._spans[n] for n, own in self._fields.items() if own == field), Span())

    def _span(self, name: str, values: Array) -> Span:
        if name in self._originals:
            return Span(is_exact=extra_bytes.stored(values, self._originals[name]) is not None)
        if name not in self._fields or not len(values):
            return Span()
        field = standard_fields.widest()[self._fields[name]]
        if standard_fields.is_float(field):
            is_exact = fields.exactly(values, field.dtype) is not None
        else:
            is_exact = values.dtype.kind != "f" or bool((np.rint(values) == values).all())
        low, high = np.fmin.reduce(values).item(), np.fmax.reduce(values).item()
        return Span(is_exact=is_exact) if np.isnan(low) else Span(low, high, is_exact)

    def _point_format(self) -> int:
        """The cloud's own, or else the first that adds the fields and the bits that it lacks."""
        of_format = standard_fields.of_format
        own, wanted = of_format(self._own_format), set(self._fields.values())
        if "wavepacket_index" not in wanted:
            wanted -= standard_fields.wave_packet()
        wanted = (wanted | own.keys()) - {DEGREES, "scan_angle"}
        is_wide = self._own_format >= FIRST_WIDE_FORMAT or any(
            self.span_of(name).high > field.max
            for name, field in own.items()
            if field.num_bits < standard_fields.widest()[name].num_bits
        )
        choices = range(FIRST_WIDE_FORMAT if is_wide else 0, 11)
        return next(choice for choice in choices if wanted <= of_format(choice).keys())

    def _place(self, name: str, values: Array, point_format: int) -> Place:
        standard = standard_fields.of_format(point_format)
        field, factor = self._field(name, values, standard)
        span = self._spans[name]
        if field == name and factor == 1 and _fits(values, span, standard[field]):
            return Place(field, factor, None, None)
        # PDAL would take extra bytes with one of its own names for the standard field.
        is_taken = name in {*standard, *laspy().PointFormat(point_format).dtype().names} or (
            field is not None and name != DEGREES
        )
        extra_name = STAND_IN + name if is_taken else name
        if name in ("X", "Y", "Z") or len(extra_name.encode()) > MOST_NAME_BYTES:
            raise fields.cannot_hold(name, f"its name is taken, or over {MOST_NAME_BYTES} bytes")
        if name in self._originals and span.is_exact:
            return Place(field, factor, extra_name, self._originals[name])
        note = f"{standard_fields.FACTOR_NOTE}{factor}" if field == name else ""
        return Place(field, factor, extra_name, extra_bytes.describe(values, note))

    def _field(
        self, name: str, values: Array, standard: Mapping[str, Any]
    ) -> tuple[str | None, float]:
        """The standard field that a column fills, and the factor that brings it to its scale."""
        field = self._fields.get(name)
        if field == DEGREES and field not in standard and "scan_angle" not in self._fields:
            return "scan_angle", _STEPS_PER_DEGREE
        if field not in standard:
            return None, 1
        is_float = values.dtype.kind == "f"
        if field in _COLORS and values.dtype != np.uint16:
            brightest = max(self.span_of(color).high for color in _COLORS)
            # Sums of fractions overshoot 1 a little, and no picture of bytes is that dark.
            if is_float and brightest < 2:
                return field, _FULL_SCALE
            return field, _BYTE_TO_FULL_SCALE if brightest < 256 else 1
        span = self._spans[name]
        is_fractions = field in ("intensity", "nir") and not span.is_exact and span.is_within(0, 1)
        return field, _FULL_SCALE if is_fractions else 1

    def altered(self, layout: PointLayout) -> list[str]:
        """The columns of which a standard field shows less than a change of scale explains."""
        standard, names = standard_fields.of_format(layout.point_format), []
        for name, (field, factor, _, _) in layout.places.items():
            if field is not None:
                span, limits = self._spans[name], standard[field]
                is_held = standard_fields.is_float(limits) or span.is_within(
                    limits.min / factor, limits.max / factor
                )
                if not (is_held and (span.is_exact or factor != 1)):
                    names.append(name)
        return names


def _fits(values: Array, span: Span, field: Any) -> bool:
    if standard_fields.is_float(field):
        return span.is_exact
    # Floats read back as floats, even whole ones.
    return values.dtype.kind != "f" and span.is_within(field.min, field.max)


def pack(columns: Columns, layout: PointLayout, record: Any) -> None:
    """Fill all but the coordinates of laspy's zeroed `record`."""
    standard = standard_fields.of_format(layout.point_format)
    record["return_number"][:] = record["number_of_returns"][:] = 1
    for name, (field, factor, extra_name, extra) in layout.places.items():
        values = columns[name]
        if extra is not None:
            record.array[extra_name] = extra_bytes.stored(values, extra)
        if field is not None and extra is not None:
            record[field] = standard_fields.nearest(values, standard[field], factor)
        elif field is not None:
            record[field] = values.astype(standard_fields.dtype_of(standard[field]), copy=False)


def unpack(record: Any, layout: PointLayout, like: Columns) -> dict[str, Array]:
    """The columns that `pack` was given, which have the dtypes of `like`."""
    return {
        name: np.asarray(
            record[field] if extra is None else extra_bytes.values_of(record.array[at], extra),
            like[name].dtype,
        )
        for name, (field, _, at, extra) in layout.places.items()
    }
