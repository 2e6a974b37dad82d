"""Between a file's named columns and a cloud's points and attributes."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from raggedpc._basics.coordinates import real_dtype
from raggedpc._basics.merged_metadata import ENCODING_KEYS
from raggedpc._io.scan import Array, Scan, Source, runs, warn

SKIPPED = "_"
"""The name of a column that is not loaded, in `columns` and in PCD files."""

_AXES = (
    ("x", "easting", "east", "longitude", "lon"),
    ("y", "northing", "north", "latitude", "lat"),
    ("z", "elevation", "height", "altitude", "elev", "alt"),
)
POINTS_NAMES = ("points", "xyz", "point", "pos", "position", "positions", "coord", "coords")
"""What one array or column that holds all three axes is called."""
_INTENSITY = ("intensity", "scalar_intensity")
COLOR_NAMES = (
    ("red", "green", "blue"),
    ("r", "g", "b"),
    ("diffuse_red", "diffuse_green", "diffuse_blue"),
)
NORMAL_NAMES = (
    ("nx", "ny", "nz"),
    ("normal_x", "normal_y", "normal_z"),
    ("normalx", "normaly", "normalz"),
)
NUMBER_TYPES = ("i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8")
_FALLBACKS = {"b": ["u1"], "i": ["i4", "u4", "f8"], "u": ["u4", "f8"], "f": ["f4", "f8"]}
_COMPONENT = re.compile(r"(.+)\[0\]")

# A block of interleaved records stays in the cache while each of its fields is copied out.
_BLOCK_ROWS = 8192

Layout = dict[str, int | list[int]]
"""For "points" and each attribute: the column that holds it, or the columns of its components."""


def has_coordinates(names: Sequence[str]) -> bool:
    """Whether these column names include the three axes."""
    folded = {name.lower() for name in names}
    return all(folded.intersection(axis) for axis in _AXES)


def find_layout(names: Sequence[str]) -> Layout:
    """Group columns into points, `colors`, `normals`, `name[i]` vectors and single attributes."""
    free: dict[str, int] = {}
    for column, name in enumerate(names):
        if name != SKIPPED and free.setdefault(name, column) != column:
            raise ValueError(f"two columns are named {name!r}")
    if not has_coordinates(names):
        raise ValueError(f"the columns are {list(names)}, but x, y and z are needed")

    # A name in lower case wins, so that a file may have both `intensity` and `Intensity`.
    spelled = {name.lower(): name for name in reversed(free)} | {name: name for name in free}

    def find(*spellings: str) -> str | None:
        return next((spelled[name] for name in spellings if name in spelled), None)

    layout: Layout = {"points": [free.pop(find(*axis) or "") for axis in _AXES]}
    if intensity := find(*_INTENSITY):
        layout["intensity"] = free.pop(intensity)
    for target, triples in (("colors", COLOR_NAMES), ("normals", NORMAL_NAMES)):
        for triple in triples:
            found = [spelled[name] for name in triple if name in spelled]
            if len(found) == 3 and target not in free and target not in layout:
                layout[target] = [free.pop(name) for name in found]
    for name in list(free):
        if name not in free:
            continue
        vector = _COMPONENT.fullmatch(name)
        if vector and vector[1] not in free and vector[1] not in layout:
            components: list[int] = []
            while (component := f"{vector[1]}[{len(components)}]") in free:
                components.append(free.pop(component))
            layout[vector[1]] = components
        elif name in layout:
            raise ValueError(f"a column is named {name!r}, which is kept for the coordinates")
        else:
            layout[name] = free.pop(name)
    return layout


def picked_layout(names: Sequence[str], source: Source) -> Layout:
    """The layout of the points and of the attributes that `source` asks for."""
    layout = find_layout(names)
    return {name: layout[name] for name in ["points", *source.pick(list(layout)[1:])]}


def columns_of(entry: int | list[int]) -> list[int]:
    return entry if isinstance(entry, list) else [entry]


def used_columns(layout: Layout) -> list[int]:
    return sorted(column for entry in layout.values() for column in columns_of(entry))


def assemble(
    layout: Layout,
    columns: Sequence[Array] | Mapping[int, Array],
    metadata: Mapping[str, Any] | None = None,
) -> Scan:
    """Copy columns, which may be strided or big-endian, into contiguous native arrays."""
    arrays: dict[str, Array] = {}
    copies: list[tuple[Array, Array]] = []
    for name, entry in layout.items():
        parts = [columns[column] for column in columns_of(entry)]
        if isinstance(entry, list) and any(
            p.ndim != 1 or p.dtype.kind not in "biuf" for p in parts
        ):
            raise ValueError(f"each column of {name} must hold one number per point")
        dtype = np.result_type(*parts).newbyteorder("=")
        if name == "points":
            dtype = real_dtype(dtype)
        if isinstance(entry, int):
            arrays[name] = np.empty(parts[0].shape, dtype)
            copies.append((arrays[name], parts[0]))
        else:
            arrays[name] = np.empty((len(parts[0]), len(parts)), dtype)
            copies.extend(zip(arrays[name].T, parts, strict=True))
    points = arrays.pop("points")
    with np.errstate(invalid="ignore"):  # Widening a signalling NaN is no fault.
        for block in runs(len(points), _BLOCK_ROWS):
            for target, part in copies:
                target[block] = part[block]
    return Scan(points, arrays, metadata or {})


def flatten(
    scan: Scan,
    *,
    normal_names: Sequence[str] = NORMAL_NAMES[0],
    keep_vectors: bool = False,
    spaces: bool = False,
) -> dict[str, Array]:
    """Name the columns of a scan so that `find_layout` groups them again.

    `keep_vectors` and `spaces` say that the format has vector columns, or any text for names.
    """
    columns = list(zip("xyz", scan.points.T, strict=True))
    triples = {"colors": COLOR_NAMES[0], "normals": normal_names}
    for name, values in scan.attributes.items():
        kinds = "biufU" if values.ndim == 1 else "biuf"  # vectors are read back as numbers
        if values.dtype.kind not in kinds or values.ndim > 2 or 0 in values.shape[1:]:
            raise cannot_hold(name, f"{values.dtype} of shape {values.shape}")
        if name in ("", SKIPPED) or (not spaces and re.search(r"[\s,;|\"]", name)):
            raise cannot_hold(name, "its name is not one plain word")
        if name in triples and values.shape[1:] == (3,):
            columns.extend(zip(triples[name], values.T, strict=True))
        elif values.ndim == 1 or (keep_vectors and values.shape[1] > 1):
            columns.append((name, values))
        else:
            columns.extend((f"{name}[{i}]", column) for i, column in enumerate(values.T))
    names = [name for name, _ in columns]
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise cannot_hold(repeated, "another column has that name")
    return dict(columns)


def cannot_hold(name: str, why: str) -> ValueError:
    return ValueError(
        f"this format cannot hold attribute {name!r} ({why}); write .parquet, which holds "
        "everything, or leave it out with pc.with_attributes(name=None) or read(attributes=...)"
    )


def exactly(values: Array, dtype: DTypeLike) -> Array | None:
    """`values` in another dtype, or None if that would change any of them."""
    if values.dtype == dtype:
        return values
    with np.errstate(invalid="ignore", over="ignore"):
        cast = values.astype(dtype)
        same = (cast.astype(values.dtype) == values) & ((cast < 0) == (values < 0))
    if cast.dtype.kind == "f":
        same |= np.isnan(values)
    return cast if same.all() else None


def storable(name: str, values: Array, dtypes: Sequence[str]) -> Array:
    """`values` in their own dtype if it is one of `dtypes`, else in the first that is exact."""
    if values.dtype.str[1:] in dtypes:
        return values
    for dtype in _FALLBACKS.get(values.dtype.kind, ()):
        if dtype in dtypes and (cast := exactly(values, dtype)) is not None:
            return cast
    raise cannot_hold(name, f"no type of the format keeps its {values.dtype} values")


def warn_of_lost_metadata(scan: Scan, path: object, kept: Sequence[str] = ()) -> None:
    """Say what a format has no place for. Keys that only describe a file's encoding don't count."""
    lost = [key for key in scan.metadata if key not in ("source", *ENCODING_KEYS, *kept)]
    if lost:
        warn(f"{path}: this format cannot hold the metadata {lost}; .parquet keeps all of it")


def unnamed_columns(width: int, source: Source) -> tuple[str, ...]:
    """Names for the columns of a file without a header. Only three need none given."""
    names = source.columns or ("x", "y", "z")
    if len(names) == width:
        return names
    if source.columns:
        raise ValueError(f"columns has {len(names)} names, but the file has {width} columns")
    if width < 3:
        raise ValueError(f"the file has {width} columns, but x, y and z are needed")
    raise ValueError(
        f"the file has {width} columns and does not name them; give one name for each, such as "
        f"columns=['x', 'y', 'z', 'intensity', ...], with {SKIPPED!r} for any to leave out"
    )
