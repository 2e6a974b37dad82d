"""E57, through pye57's binding of libE57Format."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from raggedpc._basics.errors import require
from raggedpc._io import fields, records
from raggedpc._io.formats.scanners.poses import posed
from raggedpc._io.scan import Array, Scan, Source, Summary, join, warn
from raggedpc._io.storage import local_copy

_COORDINATES = {
    "cartesian": ("cartesianX", "cartesianY", "cartesianZ"),
    "spherical": ("sphericalRange", "sphericalAzimuth", "sphericalElevation"),
}
_NAMES = {"colorRed": "red", "colorGreen": "green", "colorBlue": "blue"}
# The binding takes any other integer for one of another size.
_INTEGER_BUFFERS = "BbHhq"
_BLOCK_POINTS = 1 << 16


def summarize(source: Source) -> Summary:
    with _opened(source) as (_, scans):
        return Summary(tuple(scan["points"].childCount() for scan in scans))


def read(source: Source, max_points: int | None) -> Iterator[Scan]:
    with _opened(source) as (file, scans):
        for scan in scans:
            blocks = _blocks(file, scan, source, min(max_points or _BLOCK_POINTS, _BLOCK_POINTS))
            yield from blocks if max_points else [join(list(blocks))]


def read_clouds(source: Source, clouds: Sequence[int] | None) -> Iterator[Scan]:
    with _opened(source) as (file, scans):
        for cloud in range(len(scans)) if clouds is None else clouds:
            yield join(list(_blocks(file, scans[cloud], source, _BLOCK_POINTS)))


def _library() -> Any:
    return require("pye57", "io").libe57


@contextmanager
def _opened(source: Source) -> Iterator[tuple[Any, list[Any]]]:
    """The file and its scans, whose counts its size bears out."""
    with local_copy(source.path) as path:
        with path.open("rb") as stream:
            if stream.read(8) != b"ASTM-E57":
                raise ValueError("an E57 file starts with 'ASTM-E57'")
        file = None
        try:
            file = _library().ImageFile(os.fsencode(path), "r")
            root = file.root()
            scans = list(root["data3D"]) if root.isDefined("data3D") else []
            for scan in scans:
                bits = max(sum(map(_bits, _fields(scan).values())), 1)
                length = scan["points"].childCount() * bits // 8
                records.check_fits(length, 1, path.stat().st_size, "bytes of points")
            yield file, scans
        # A node of an unexpected kind lacks the method that is called on it.
        except (_library().E57Exception, AttributeError, TypeError) as error:
            reason = str(error).strip().partition("\n")[0]
            raise ValueError(f"the file is truncated, damaged or not E57 ({reason})") from error
        finally:
            if file is not None:
                file.close()


def _fields(scan: Any) -> dict[str, Any]:
    """The node that describes each field of the points, by its path."""

    def leaves(node: Any, prefix: str) -> Iterator[tuple[str, Any]]:
        for child in node:
            if isinstance(child, _library().StructureNode | _library().VectorNode):
                yield from leaves(child, f"{prefix}{child.elementName()}/")
            else:
                yield prefix + child.elementName(), child

    return dict(leaves(_library().StructureNode(scan["points"].prototype()), ""))


def _dtype(node: Any) -> np.dtype[Any] | None:
    """None for text, which the binding cannot read."""
    library = _library()
    if isinstance(node, library.IntegerNode):
        ranges = ((code, np.iinfo(np.dtype(code))) for code in _INTEGER_BUFFERS)
        low, high = node.minimum(), node.maximum()
        return np.dtype(next(code for code, held in ranges if held.min <= low and high <= held.max))
    if isinstance(node, library.FloatNode):
        return np.dtype("f" if node.precision() == library.E57_SINGLE else "d")
    return np.dtype("d") if isinstance(node, library.ScaledIntegerNode) else None


def _bits(node: Any) -> int:
    if isinstance(node, _library().IntegerNode | _library().ScaledIntegerNode):
        return int(node.maximum() - node.minimum()).bit_length()
    dtype = _dtype(node)
    return 8 if dtype is None else 8 * dtype.itemsize


def _blocks(file: Any, scan: Any, source: Source, length: int) -> Iterator[Scan]:
    dtypes = {name: _dtype(node) for name, node in _fields(scan).items()}
    numeric = {name: dtype for name, dtype in dtypes.items() if dtype is not None}
    if source.attributes is None and (texts := sorted(dtypes.keys() - numeric.keys())):
        warn(f"{source.path}: the fields {texts} hold text, and are left out")
    kind = next((kind for kind, axes in _COORDINATES.items() if {*axes} <= {*numeric}), None)
    if kind is None:
        raise ValueError(f"a scan has the fields {list(dtypes)}, but no three coordinates")
    axes, state = _COORDINATES[kind], f"{kind}InvalidState"
    paths = [*axes, *(name for name in numeric if name not in (*axes, state))]
    layout = fields.picked_layout([*"xyz", *map(_attribute_name, paths[3:])], source)
    used = {column: paths[column] for column in fields.used_columns(layout)}
    wanted = {name: dtype for name, dtype in numeric.items() if name in (*used.values(), state)}
    shift, quaternion = _pose(scan)
    metadata, rotation = _metadata(file, scan, [*shift, *quaternion]), _rotation(quaternion)
    for block in _read_fields(file, scan["points"], wanted, length):
        rows = fields.assemble(layout, {at: block[name] for at, name in used.items()}, metadata)
        if kind == "spherical":
            rows = replace(rows, points=_cartesian(rows.points))
        if state in block:
            rows.points[block[state] != 0] = np.nan
        yield posed(rows, rotation, np.array(shift))


def _read_fields(
    file: Any, points: Any, dtypes: Mapping[str, np.dtype[Any]], length: int
) -> Iterator[dict[str, Array]]:
    """At least one block of values, in arrays that the next block overwrites."""
    library, claimed, found = _library(), points.childCount(), 0
    arrays = {name: np.empty(min(length, claimed), dtype) for name, dtype in dtypes.items()}
    if not claimed:
        yield arrays
        return
    buffers = library.VectorSourceDestBuffer()
    for name, array in arrays.items():
        buffers.append(library.SourceDestBuffer(file, name, array, len(array), True, True))
    reader = points.reader(buffers)
    try:
        while found < claimed and (count := reader.read()):
            found += count
            yield {name: array[:count] for name, array in arrays.items()}
    finally:
        reader.close()
    if found != claimed:
        raise ValueError(f"a scan claims {claimed:,} points, but has {found:,}")


def _attribute_name(path: str) -> str:
    """Such as `row_index` for rowIndex, and `normal_x` for nor:normalX."""
    name = _NAMES.get(path, path.removeprefix("nor:"))
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[:/]", "_", name).lower()


def _cartesian(spherical: Array) -> Array:
    distance, azimuth, elevation = spherical.astype(np.float64).T
    with np.errstate(invalid="ignore"):
        level = distance * np.cos(elevation)
        axes = [level * np.cos(azimuth), level * np.sin(azimuth), distance * np.sin(elevation)]
    return np.column_stack(axes)


def _pose(scan: Any) -> tuple[list[float], list[float]]:
    """The translation, and the rotation's w, x, y and z."""

    def numbers(part: str, names: str, absent: list[float]) -> list[float]:
        if not scan.isDefined(f"pose/{part}"):
            return absent
        return [float(scan[f"pose/{part}/{name}"].value()) for name in names]

    quaternion, unturned = numbers("rotation", "wxyz", []), [1.0, 0.0, 0.0, 0.0]
    # Some writers leave the rotation of an unregistered scan at zero.
    return numbers("translation", "xyz", [0.0] * 3), quaternion if any(quaternion) else unturned


def _rotation(quaternion: list[float]) -> Array:
    with np.errstate(invalid="ignore", over="ignore", divide="ignore"):
        w, x, y, z = np.array(quaternion) / np.sqrt(sum(part * part for part in quaternion))
    return np.eye(3) + 2 * np.array(
        [
            [-y * y - z * z, x * y - w * z, x * z + w * y],
            [x * y + w * z, -x * x - z * z, y * z - w * x],
            [x * z - w * y, y * z + w * x, -x * x - y * y],
        ]
    )


def _metadata(file: Any, scan: Any, viewpoint: list[float]) -> dict[str, Any]:
    places = {"name": (scan, "name"), "crs": (file.root(), "coordinateMetadata")}
    texts = {
        key: node[name].value() for key, (node, name) in places.items() if node.isDefined(name)
    }
    stated = {key: text for key, text in texts.items() if text.strip()}
    return {**stated, "viewpoint": viewpoint} if scan.isDefined("pose") else stated
