"""Reading files into batches, whole or in chunks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from raggedpc._basics.validation import as_integer
from raggedpc._cloud.cloud import RaggedPointCloud
from raggedpc._io.formats import format_of, holds_batches, stores_batches
from raggedpc._io.paths import Paths, expand_paths
from raggedpc._io.scan import (
    Array,
    Batch,
    Scan,
    Source,
    Summary,
    batch_of,
    join,
    naming,
    runs,
    warn,
)
from raggedpc._io.storage import Location, PathLike, StorageOptions, as_location
from raggedpc._io.window import Window, as_window

Names = Iterable[str] | None
# A warning about many files lists this many.
_FILES_NAMED = 3
# A window is cut from this many points at a time, so that a file need not fit in memory.
_WINDOW_POINTS = 1 << 20


def read(
    paths: Paths,
    *,
    columns: Names = None,
    attributes: Names = None,
    bounds: ArrayLike | None = None,
    storage_options: StorageOptions = None,
) -> RaggedPointCloud:
    """Read files into one batch: a cloud per file, or all the clouds of a file with several.

    The extension picks the format: .las, .laz, .e57, .ptx, .ply, .pcd, .bin (KITTI, nuScenes),
    .label, .npy, .npz, .h5, .hdf5, .parquet, .feather, .arrow, .csv, .tsv, .txt, .asc, .xyz, .pts,
    and the vertices of .off and .obj. Every per-point field becomes an attribute, with `colors`,
    `normals` and `intensity` named alike in all formats. Rows with a non-finite coordinate are
    dropped, with one warning that counts them.

    Parameters
    ----------
    paths : path, URL, glob, folder, or a list of these
        A glob or a folder gives its files sorted by name.
    columns : list of str, optional
        The names of the columns, for files that have no header. "_" leaves one out.
    attributes : list of str, optional
        The attributes to load. By default all, which must then be the same in every file.
    bounds : (low, high), optional
        Two corners of (x, y) or of (x, y, z). Only the points in that box, faces included, are
        kept, and a cloud with none is empty. LAS and LAZ files whose headers put them outside it
        are not read, and of a COPC file only the nodes that touch it.
    storage_options : dict, optional
        For a URL: the arguments of its fsspec file system, such as `{"anon": True}`.

    Returns
    -------
    RaggedPointCloud
        On the CPU. A cloud's metadata has its `source`, and its `crs` if the file has one.

    Raises
    ------
    FileNotFoundError
        If a path names no file.
    ValueError
        If a file is empty, truncated, damaged or ambiguous. The message names it.

    Examples
    --------
    >>> import pathlib, tempfile, raggedpc
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "a.csv").write_text("X;Y;Z;Intensity\\n1,5;2;3;40")
    ...     pc = raggedpc.read(folder)
    >>> pc.points.tolist(), pc.attributes["intensity"].tolist()
    ([[1.5, 2.0, 3.0]], [40])
    """
    columns, attributes = as_names(columns, "columns"), as_names(attributes, "attributes")
    window, files = as_window(bounds), expand_paths(paths, storage_options)
    return read_sources([(Source(path, columns, attributes, window), None) for path in files])


def read_sources(parts: Sequence[tuple[Source, Sequence[int] | None]]) -> RaggedPointCloud:
    """One batch from files, each with the ascending numbers of its clouds to take, or None."""
    batches, dropped = [], {}
    for source, clouds in parts:
        with naming(source.path):
            batch = _read_batch(source, clouds)
            batches.append(_finite_cloud(batch))
        if count := len(batch.rows) - batches[-1].num_points:
            dropped[source.path] = count
    whole = joined(batches, [source.path for source, _ in parts])
    _warn_of_dropped(dropped)
    return whole


def joined(batches: list[RaggedPointCloud], paths: Sequence[Location]) -> RaggedPointCloud:
    """The batches of these files as one, or an error that names two whose attributes differ."""
    if len(batches) > 1:
        batches = _with_empty_clouds_conformed(batches)
        _check_alike(batches, paths)
    return batches[0] if len(batches) == 1 else RaggedPointCloud.concatenate(batches)


def read_chunks(
    path: PathLike,
    max_points: int,
    *,
    columns: Names = None,
    attributes: Names = None,
    bounds: ArrayLike | Window | None = None,
) -> Iterator[RaggedPointCloud]:
    """The rows of `read(path)` in order, as batches of one cloud with at most `max_points` each.

    Each cloud gives at least one chunk, which may be empty, and every chunk has its cloud's
    metadata. LAS, LAZ, Parquet, .bin, .npy and uncompressed binary PLY and PCD are streamed; the
    other formats are read whole and then cut.
    """
    source = Source(
        as_location(path),
        as_names(columns, "columns"),
        as_names(attributes, "attributes"),
        as_window(bounds),
    )
    return _chunks(source, as_integer(max_points, "max_points", minimum=1))


def summarize(path: PathLike, *, columns: Names = None) -> Summary:
    """A file's point counts, and its bounds if its header has them. Text is read to count it."""
    source = Source(as_location(path), as_names(columns, "columns"), ())
    with naming(source.path):
        module = _format_of(source.path)
        if hasattr(module, "summarize"):
            summary: Summary = module.summarize(source)
            return summary
        return Summary((sum(map(len, module.read(source, None))),))


def as_names(names: Names, argument: str) -> tuple[str, ...] | None:
    if names is None:
        return None
    listed = tuple(names) if isinstance(names, Iterable) and not isinstance(names, str) else None
    if listed is None or not all(isinstance(name, str) for name in listed):
        raise TypeError(f"{argument} must be a list of names, got {names!r}")
    if argument == "columns" and len(listed) < 3:
        raise ValueError(f"columns must name at least x, y and z, got {names!r}")
    return listed


def _format_of(path: Location) -> Any:
    module = format_of(path)
    if path.stat().st_size == 0:
        raise ValueError("the file is empty")
    return module


def _scans(source: Source, max_points: int | None) -> Iterator[Scan]:
    module = _format_of(source.path)
    streams = hasattr(module, "read")
    scans = module.read(source, max_points) if streams else module.read_clouds(source, None)
    return scans if stores_batches(source.path) else _with_source(scans, source)


def _with_source(scans: Iterable[Scan], source: Source) -> Iterator[Scan]:
    for scan in scans:
        yield replace(scan, metadata={"source": str(source.path), **scan.metadata})


def _in_window(scans: Iterable[Scan], source: Source) -> Iterator[Scan]:
    for scan in scans:
        yield scan.take(source.window.rows_inside(scan.points)) if source.window else scan


def _read_batch(source: Source, clouds: Sequence[int] | None) -> Batch:
    if stores_batches(source.path):
        batch: Batch = _format_of(source.path).read_batch(source, clouds)
        return batch.take(source.window.rows_inside(batch.rows.points)) if source.window else batch
    if holds_batches(source.path):
        scans = _format_of(source.path).read_clouds(source, clouds)
        return batch_of(list(_in_window(_with_source(scans, source), source)))
    scans = _scans(source, _WINDOW_POINTS if source.window else None)
    return batch_of([join(list(_in_window(scans, source)))])


def _chunks(source: Source, max_points: int) -> Iterator[RaggedPointCloud]:
    dropped = 0
    with naming(source.path):
        for scan in _in_window(_scans(source, max_points), source):
            for run in runs(len(scan), max_points):
                chunk = _finite_cloud(batch_of([scan[run]]))
                dropped += run.stop - run.start - chunk.num_points
                yield chunk
    _warn_of_dropped({source.path: dropped} if dropped else {})


def _finite_cloud(batch: Batch) -> RaggedPointCloud:
    def build(rows: Scan, splits: Array) -> RaggedPointCloud:
        return RaggedPointCloud(
            rows.points, splits, attributes=rows.attributes, metadata=batch.metadata
        )

    try:
        return build(batch.rows, batch.row_splits)
    except ValueError:
        # The constructor looks for non-finite rows anyway, so clean files are checked only once.
        x, y, z = np.isfinite(batch.rows.points).T
        kept = np.flatnonzero(x & y & z)
    return build(batch.rows.take(kept), np.searchsorted(kept, batch.row_splits))


def _with_empty_clouds_conformed(batches: list[RaggedPointCloud]) -> list[RaggedPointCloud]:
    """A file without points has no say in the attributes or the dtypes."""
    model = next((batch for batch in batches if batch.num_points), batches[0])
    nothing = Scan(model.points, model.attributes)[:0]
    return [
        batch
        if batch.num_points
        else _finite_cloud(Batch(nothing, batch.row_splits, batch.metadata))
        for batch in batches
    ]


def attribute_kinds(attributes: Mapping[str, Array]) -> dict[str, tuple[Any, ...]]:
    """What must agree for two to be joined. Colours of two depths would not share one scale."""
    return {
        name: (values.shape[1:], values.dtype if name == "colors" else values.dtype.kind == "U")
        for name, values in attributes.items()
    }


def _check_alike(batches: Sequence[RaggedPointCloud], paths: Sequence[Location]) -> None:
    """Raise unless the batches of these files have attributes that can be joined."""
    named = zip(paths, batches, strict=True)
    files = [(path, attribute_kinds(batch.attributes)) for path, batch in named if len(batch)]
    for path, own in files[1:]:
        first_path, first = files[0]
        if own != first:
            differing = sorted(name for name in own | first if own.get(name) != first.get(name))
            shared = [name for name in first if all(k.get(name) == first[name] for _, k in files)]
            raise ValueError(
                f"{first_path} and {path} differ in the attributes {differing}: one lacks them, or "
                f"has another shape, kind or colour depth; pass attributes={shared} to load what "
                "all files share"
            )


def _warn_of_dropped(dropped: Mapping[Location, int]) -> None:
    if not dropped:
        return
    files = ", ".join(map(str, list(dropped)[:_FILES_NAMED]))
    if len(dropped) > _FILES_NAMED:
        files += f" and {len(dropped) - _FILES_NAMED} more"
    warn(f"dropped {sum(dropped.values())} rows with NaN or infinite coordinates from {files}")
