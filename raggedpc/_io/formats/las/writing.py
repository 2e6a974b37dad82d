"""A scan as LAS point records."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np

from raggedpc._basics.errors import require
from raggedpc._io import fields
from raggedpc._io.formats.las import laz, library, metadata, point_layout, standard_fields
from raggedpc._io.formats.las.point_layout import Columns, Planner, PointLayout
from raggedpc._io.scan import Array, Scan, runs, warn
from raggedpc._io.storage import Location

_MOST_STEPS = 2**31 - 2
_FINEST_SCALE_EXPONENT = -9
# For a stream of unknown extent: millimetres, to 2,000 km either side of its first points.
_STREAM_SCALE = 1e-3
# Less than this part of a step is the noise of float64, not rounding.
_NEGLIGIBLE_STEP = 1e-2
_WRITE_POINTS = 1 << 20
_WIDE_WAVE_FORMATS = (9, 10)


def write(stream: BinaryIO, path: Location, scan: Scan) -> None:
    writer = Writer(stream, path, scan, _bounds(scan.points))
    for run in runs(len(scan), _WRITE_POINTS):
        writer.append(scan[run], is_seen=True)
    writer.close()


class Writer:
    """One cloud in chunks. The header follows `template`, which is not written.

    A chunk whose values outgrow the fields makes it write the earlier ones again.
    """

    def __init__(
        self, stream: BinaryIO, path: Location, template: Scan, bounds: Array | None
    ) -> None:
        if path.name.lower().endswith(".copc.laz"):
            raise ValueError(
                "COPC is read but not written, and other programs expect it under this name; "
                "leave out '.copc' to write plain LAZ"
            )
        self._stream, self._path, self._metadata = stream, path, template.metadata
        self._is_compressed = path.suffix.lower() == ".laz"
        self._rounding_is_known = "las_scale" not in template.metadata and bounds is not None
        self._scales, self._offsets = _choose_grid(template, bounds)
        self._planner = Planner(template.metadata.get("las", {}))
        kept = self._start(self._plan(self._planner.columns(template)))
        fields.warn_of_lost_metadata(template, path, kept)
        if metadata.has_waveforms(template.metadata):
            warn(f"{path}: the source's waveform samples are not written, only its points")

    def append(self, scan: Scan, *, is_seen: bool = False) -> None:
        """`is_seen` says that these are rows of the template."""
        if len(scan) == 0:
            return
        columns = self._planner.columns(scan)
        if not is_seen and (layout := self._plan(columns)) != self._layout:
            self._start_again(layout, columns)
        self._write(self._steps(scan.points).T, columns)

    def close(self) -> None:
        self._finish()
        if altered := self._planner.altered(self._layout):
            warn(
                f"{self._path}: LAS's standard fields cannot hold every value of {altered}, so "
                "other programs see some rounded, clipped or 0; raggedpc reads them back exactly"
            )

    def abandon(self) -> None:
        """Stop without finishing the file. laspy holds nothing that needs releasing."""

    def _plan(self, columns: Columns) -> PointLayout:
        layout, channels = self._planner.see(columns), self._planner.span_of("scanner_channel")
        has_waves = layout.point_format in _WIDE_WAVE_FORMATS and not all(
            self._planner.span_of(name).is_within(0, 0) for name in standard_fields.wave_packet()
        )
        if self._is_compressed and has_waves and channels.low < channels.high:
            raise ValueError(
                "lazrs would change the wave packets of a cloud with several scanner channels; "
                "write .las or .parquet, or each channel to a file of its own"
            )
        return layout

    def _start(self, layout: PointLayout) -> list[str]:
        """Write the header. Returns the keys of the metadata that it holds."""
        laspy = library.laspy()
        header, self._extended_records, kept = metadata.new_header(self._metadata, layout)
        header.scales, header.offsets = self._scales, self._offsets
        backend = self._backend() if self._is_compressed else None
        self._writer = laspy.LasWriter(self._stream, header, laz_backend=backend, closefd=False)
        self._layout = layout
        return kept

    def _backend(self) -> Any:
        require("lazrs", "io")
        backends = library.laspy().LazBackend
        return backends.LazrsParallel if library.use_threads() else backends.Lazrs

    def _write(self, steps: Any, columns: Columns) -> None:
        point_format = self._writer.header.point_format
        record = library.laspy().PackedPointRecord.zeros(len(steps[0]), point_format)
        for name, axis in zip("XYZ", steps, strict=True):
            record[name] = axis
        point_layout.pack(columns, self._layout, record)
        self._writer.write_points(record)

    def _finish(self) -> None:
        if self._extended_records:
            self._writer.write_evlrs(self._extended_records)
        self._writer.close()
        if self._is_compressed:
            laz.mend_wave_packet_version(self._stream, self._writer.header)

    def _start_again(self, layout: PointLayout, like: Columns) -> None:
        self._finish()
        outgrown, backend = self._layout, self._backend() if self._is_compressed else None
        with tempfile.TemporaryFile() as earlier:
            self._stream.seek(0)
            shutil.copyfileobj(self._stream, earlier)
            earlier.seek(0)
            self._stream.seek(0)
            self._stream.truncate()
            self._start(layout)
            reader = library.laspy().LasReader(earlier, closefd=False, laz_backend=backend)
            for record in reader.chunk_iterator(_WRITE_POINTS):
                steps = [record.array[name] for name in "XYZ"]
                self._write(steps, point_layout.unpack(record, outgrown, like))

    def _steps(self, points: Array) -> Array:
        exact = (points - self._offsets) / self._scales
        steps = np.rint(exact)
        if np.abs(steps).max() > _MOST_STEPS:
            raise ValueError(
                f"the points reach too far for 32-bit steps of {self._scales.tolist()}; put "
                "a larger 'las_scale' in the cloud's metadata, or write .parquet"
            )
        if not self._rounding_is_known and np.abs(exact - steps).max() > _NEGLIGIBLE_STEP:
            self._rounding_is_known = True
            warn(
                f"{self._path}: coordinates are rounded to the LAS scale of "
                f"{self._scales.tolist()}; .parquet keeps them exactly"
            )
        return steps.astype(np.int32)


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
