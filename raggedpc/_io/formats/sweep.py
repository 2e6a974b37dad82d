"""KITTI and nuScenes .bin: rows of little-endian float32, with no header."""

from __future__ import annotations

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from raggedpc._io import fields, records
from raggedpc._io.scan import Array, Scan, Source, Summary, warn
from raggedpc._io.storage import Location

_KITTI = ("x", "y", "z", "intensity")
_NUSCENES = (*_KITTI, "ring")
_NUSCENES_SUFFIX = ".pcd.bin"
_FLOAT = np.dtype("<f4")
# Whole rows at either width, and enough that a wrong width cannot pass by chance.
_SAMPLE_VALUES = 20 * 256
_MOST_RINGS = 128
# Fewer rows could alternate by chance.
_LEAST_ROWS = 4


def read(source: Source, max_points: int | None) -> Iterator[Scan]:
    with source.path.open("rb") as stream:
        names, count = _shape(source, stream)
        layout = fields.picked_layout(names, source)
        for rows in records.read_records(stream, np.dtype((_FLOAT, len(names))), count, max_points):
            yield fields.assemble(layout, list(rows.reshape(-1, len(names)).T))


def summarize(source: Source) -> Summary:
    with source.path.open("rb") as stream:
        return Summary((_shape(source, stream)[1],))


def write(stream: BinaryIO, path: Location, scan: Scan) -> None:
    if len(scan) == 0:
        raise ValueError("a .bin file cannot hold an empty cloud; write .parquet or .ply")
    names = _NUSCENES if _named_like_nuscenes(path) or "ring" in scan.attributes else _KITTI
    for name, values in scan.attributes.items():
        if name not in names[3:] or values.ndim != 1:
            raise fields.cannot_hold(name, "it has only intensity and ring, one number each")
    if fields.exactly(scan.points, _FLOAT) is None:
        raise ValueError(
            "a .bin file holds float32, which would round these float64 points; write .parquet "
            "or .ply, or narrow them first with pc.with_points(pc.points.astype('float32'))"
        )
    rows = np.zeros((len(scan), len(names)), _FLOAT)
    rows[:, :3] = scan.points
    for name, values in scan.attributes.items():
        rows[:, names.index(name)] = fields.storable(name, values, ["f4"])
    fields.warn_of_lost_metadata(scan, path)
    if _recognize(path, rows.ravel()[:_SAMPLE_VALUES], rows.size) != names:
        warn(f"{path}: a .bin file does not record its width; read it with columns={list(names)}")
    stream.write(rows.data)


def _shape(source: Source, stream: BinaryIO) -> tuple[tuple[str, ...], int]:
    """The names of the columns, and the number of rows."""
    size = records.bytes_left(stream)
    names = source.columns
    if names is None and size % _FLOAT.itemsize == 0:
        sample = np.frombuffer(stream.read(_SAMPLE_VALUES * _FLOAT.itemsize), _FLOAT)
        stream.seek(0)
        names = _recognize(source.path, sample, size // _FLOAT.itemsize)
    if names is None:
        raise ValueError(
            f"a .bin file does not record its width, and these {size:,} bytes are not clearly "
            f"a KITTI or nuScenes sweep; unless it is truncated, name its float32 columns, such as "
            f"columns={list(_KITTI)}"
        )
    count, rest = divmod(size, len(names) * _FLOAT.itemsize)
    if rest:
        raise ValueError(
            f"{size:,} bytes are not whole rows of the float32 columns {list(names)}; the file is "
            "truncated, or columns= must name others"
        )
    return names, count


def _recognize(path: Location, sample: Array, num_values: int) -> tuple[str, ...] | None:
    """The layout that the name or the first values prove. The size alone proves none."""
    if _named_like_nuscenes(path):
        return _NUSCENES
    with np.errstate(invalid="ignore"):
        if num_values % 4 == 0:
            outside = ((sample < 0) | (sample > 1)).reshape(-1, 4)
            # At any other width, coordinates would turn up in the reflectance column.
            only_width = num_values % 3 != 0 and num_values % 5 != 0
            if not outside[:, 3].any() and (only_width or outside.any()):
                return None if _has_wider_rows(sample, 4, num_values) else _KITTI
        if num_values % 5 == 0:
            whole = (sample == np.floor(sample)) & (sample >= 0) & (sample < _MOST_RINGS)
            if whole[4::5].all() and not whole.all():
                return None if _has_wider_rows(sample, 5, num_values) else _NUSCENES
    return None


def _has_wider_rows(sample: Array, width: int, num_values: int) -> bool:
    """Whether every second, third or fourth "point" is in truth more columns of the one before."""
    for parts in (2, 3, 4):
        count = len(sample) // (parts * width)
        if num_values % (parts * width) == 0 and count >= _LEAST_ROWS:
            rows = sample[: count * parts * width].reshape(count, parts, width)[:, :, :3]
            # Normals, colours and labels are fractions or whole numbers. Coordinates are neither.
            is_field = (np.abs(rows) <= 1).all(axis=0) | (rows == np.floor(rows)).all(axis=0)
            if is_field[0].sum() <= 1 and is_field[1:].all(axis=1).any():
                return True
    return False


def _named_like_nuscenes(path: Location) -> bool:
    return path.name.lower().endswith(_NUSCENES_SUFFIX)
