"""LAS point records as a scan."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

import numpy as np

from raggedpc._io import fields, records
from raggedpc._io.formats.las import copc, extra_bytes, laz, library, metadata, standard_fields
from raggedpc._io.formats.las.extra_bytes import Extra
from raggedpc._io.formats.las.header import Header, read_header
from raggedpc._io.formats.las.standard_fields import FACTOR_NOTE, STAND_IN
from raggedpc._io.scan import Array, Scan, Source, Summary, warn
from raggedpc._io.storage import size_of
from raggedpc._io.window import Window

_OFFSET_BYTES = 8


def read(source: Source, max_points: int | None) -> Iterator[Scan]:
    with source.path.open("rb") as stream, library.library_errors():
        header = read_header(stream)
        extras = extra_bytes.extras_of(header)
        description = metadata.describe(header, extras)
        point = _Point(header.fixed, extras)
        replaced = _replaced_names(point.names)
        layout = fields.picked_layout([_column_name(n, replaced) for n in point.names], source)
        wanted = fields.used_columns(layout)
        for rows in _read_records(stream, header, point.dtype, source.window, max_points):
            yield fields.assemble(layout, point.unpack(rows, wanted), description)
    if point.edited:
        warn(
            f"{source.path}: another program has changed {sorted(point.edited)} but not the exact "
            f"copy in the extra bytes '{STAND_IN}...'; the changed values are read"
        )


def summarize(source: Source) -> Summary:
    with source.path.open("rb") as stream, library.library_errors():
        header = read_header(stream)
        _seek_checked_points(stream, header)
    return Summary((header.fixed.point_count,), _claimed_box(header.fixed))


class _Point:
    """The fields of a file's points: the standard ones, and then the extra bytes."""

    def __init__(self, fixed: Any, extras: Mapping[str, Extra]) -> None:
        laspy, self._fixed, self._extras = library.laspy(), fixed, extras
        bare = laspy.PointFormat(fixed.point_format.id)
        self._standard = standard_fields.of_format(bare.id)
        self._bit_fields = laspy.point.dims.get_sub_fields_dict(bare.id)
        self._first_extra = len(bare.dimensions)
        self.names = [*bare.dimension_names, *extras]
        # By number, as extra bytes may have any name.
        numbered = enumerate(map(extra_bytes.dtype_of, extras.values()), self._first_extra)
        self.dtype = np.dtype([*bare.dtype().descr, *((str(at), kind) for at, kind in numbered)])
        self.edited: set[str] = set()

    def unpack(self, rows: Array, wanted: list[int]) -> dict[int, Array]:
        """The values of these fields, with bit fields taken apart and scales applied."""
        bytes_of_bits: dict[str, Array] = {}

        def standard(name: str) -> Array:
            if name not in self._bit_fields:
                return rows[name]
            byte, field = self._bit_fields[name]
            if byte not in bytes_of_bits:
                bytes_of_bits[byte] = np.ascontiguousarray(rows[byte])
            return _bits(bytes_of_bits[byte], field.mask)

        columns = {}
        for column in wanted:
            name = self.names[column]
            if column < 3:
                scale, offset = self._fixed.scales[column], self._fixed.offsets[column]
                columns[column] = extra_bytes.scaled(rows[name], scale, offset)
            elif column < self._first_extra:
                columns[column] = standard(name)
            else:
                columns[column] = extra_bytes.values_of(rows[str(column)], self._extras[name])
                field, note = name.removeprefix(STAND_IN), self._extras[name]["description"]
                factor = note.removeprefix(FACTOR_NOTE)
                if field in self._standard and factor != note and factor.isdecimal():
                    shown = standard(field)
                    columns[column] = self._with_edits(columns[column], field, shown, int(factor))
        return columns

    def _with_edits(self, exact: Array, field: str, shown: Array, factor: int) -> Array:
        """A stand-in's values, but for those whose standard field has been changed since."""
        written = standard_fields.nearest(exact, self._standard[field], factor)
        is_edited = (written != shown) & ~(np.isnan(written) & np.isnan(shown))
        if not is_edited.any():
            return exact
        self.edited.add(field)
        values = shown if factor == 1 else shown / factor
        if factor != 1:
            values = (values if exact.dtype.kind == "f" else np.rint(values)).astype(exact.dtype)
        held = fields.exactly(values, exact.dtype)
        return np.where(is_edited, values if held is None else held, exact)


def _replaced_names(names: list[str]) -> set[str]:
    """The standard fields that extra bytes stand in for, with another type or with a vector."""
    typed = {name.removeprefix(STAND_IN) for name in names if name.startswith(STAND_IN)}
    return typed | {name.removesuffix("[0]") for name in names if name.endswith("[0]")}


def _column_name(name: str, replaced: set[str]) -> str:
    if name in replaced:
        return fields.SKIPPED
    return name.lower() if name in ("X", "Y", "Z") else name.removeprefix(STAND_IN)


def _bits(packed: Array, mask: int) -> Array:
    values = packed & np.uint8(mask)
    if lowest := (mask & -mask).bit_length() - 1:
        values >>= np.uint8(lowest)
    return values


def _claimed_box(fixed: Any) -> Array | None:
    box = np.array([fixed.mins, fixed.maxs], np.float64)
    is_box = fixed.point_count and np.isfinite(box).all() and (box[0] <= box[1]).all()
    return box if is_box else None


def _read_records(
    stream: BinaryIO,
    header: Header,
    dtype: np.dtype[Any],
    window: Window | None,
    max_points: int | None,
) -> Iterator[Array]:
    """All the records, or at least those that are inside the window."""
    fixed, box = header.fixed, _claimed_box(header.fixed)
    # A writer that cannot seek leaves the box at zero.
    if window and box is not None and box.any() and not window.touches(*box, margin=fixed.scales):
        return iter([np.empty(0, dtype)])
    if window and copc.is_copc(header):
        return copc.read_records(stream, header, dtype, window, max_points)
    _seek_checked_points(stream, header)
    if fixed.are_points_compressed and fixed.point_count:
        return laz.decompress(stream, header, dtype, fixed.point_count, max_points)
    return records.read_records(stream, dtype, fixed.point_count, max_points)


def _seek_checked_points(stream: BinaryIO, header: Header) -> None:
    """Go to the points, and refuse a count that their bytes do not bear out."""
    fixed, size = header.fixed, size_of(stream)
    count, start = fixed.point_count, stream.seek(fixed.offset_to_point_data)
    if not fixed.are_points_compressed:
        end = fixed.start_of_first_evlr if fixed.number_of_evlrs else size
        records.check_fits(count, fixed.point_format.size, end - start)
        waveforms = fixed.start_of_waveform_data_packet_record or end
        records.check_no_more(stream, count, fixed.point_format.size, min(end, waveforms))
    elif count or size > start + _OFFSET_BYTES:
        laz.check_chunks(stream, header, count)
    stream.seek(start)
