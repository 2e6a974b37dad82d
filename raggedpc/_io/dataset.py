"""Many files as one lazy sequence of clouds."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from raggedpc._basics.errors import OutOfRangeError
from raggedpc._basics.validation import as_flag, as_integer
from raggedpc._cloud.cloud import RaggedPointCloud
from raggedpc._io.formats import holds_batches
from raggedpc._io.paths import Paths, expand_paths
from raggedpc._io.reading import Names, as_names, read_sources, summarize
from raggedpc._io.scan import Array, Source
from raggedpc._io.storage import Location, StorageOptions
from raggedpc._io.window import Window, as_window
from raggedpc._types.summaries import counted


def open_dataset(
    paths: Paths,
    *,
    columns: Names = None,
    attributes: Names = None,
    bounds: ArrayLike | None = None,
    storage_options: StorageOptions = None,
) -> Dataset:
    """List files as a dataset of clouds, and read none of them yet.

    Parameters
    ----------
    paths : path, URL, glob, folder, or a list of these
    columns, attributes : list of str, optional
        As for `read`, and used for every file.
    bounds : (low, high), optional
        As for `read`. `batches` still fills its budget by the counts of whole clouds.
    storage_options : dict, optional
        For a URL: the arguments of its fsspec file system, such as `{"anon": True}`.

    Raises
    ------
    FileNotFoundError
        If a path names no file. A damaged file raises only when it is used.

    Examples
    --------
    >>> import pathlib, tempfile, numpy as np, raggedpc
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     for size in (2, 3, 4):
    ...         np.save(pathlib.Path(folder, f"{size}.npy"), np.zeros((size, 3)))
    ...     dataset = raggedpc.open_dataset(folder)
    ...     [batch.counts.tolist() for batch in dataset.batches(max_points=5)]
    [[2, 3], [4]]
    """
    return Dataset(
        paths,
        columns=columns,
        attributes=attributes,
        bounds=bounds,
        storage_options=storage_options,
    )


class Dataset:
    """The clouds of `read(paths)`, read when they are asked for. See `open_dataset`.

    `len(dataset)` counts clouds: one per file, and all those of a file with several. `dataset[i]`
    is a batch of one cloud, and a slice is a batch of several. It holds no open file, so it
    pickles, and `torch.utils.data.DataLoader` takes it with `collate_fn=raggedpc.torch.collate`.
    """

    _window: Window | None = None  # for the pickles of 0.1

    def __init__(
        self,
        paths: Paths,
        *,
        columns: Names = None,
        attributes: Names = None,
        bounds: ArrayLike | None = None,
        storage_options: StorageOptions = None,
    ) -> None:
        # Absolute, as a worker may start in another folder.
        self._paths = tuple(path.absolute() for path in expand_paths(paths, storage_options))
        self._columns = as_names(columns, "columns")
        self._attributes = as_names(attributes, "attributes")
        self._window = as_window(bounds)
        self._file_counts: dict[Location, tuple[int, ...]] = {}

    @property
    def paths(self) -> tuple[Location, ...]:
        """The files, in order."""
        return self._paths

    def __len__(self) -> int:
        return int(self._first_clouds[-1])

    def __getitem__(self, index: int | slice) -> RaggedPointCloud:
        if isinstance(index, slice):
            return self._read(range(len(self))[index])
        position = as_integer(index, "index", minimum=None)
        if not -len(self) <= position < len(self):
            raise OutOfRangeError(f"index {position} is outside a dataset of {len(self)} clouds")
        return self._read([position % len(self)])

    def __iter__(self) -> Iterator[RaggedPointCloud]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return f"<Dataset of {counted(len(self._paths), 'file')}, from {self._paths[0]}>"

    def batches(
        self, max_points: int, *, shuffle: bool = False, seed: int = 0
    ) -> Iterator[RaggedPointCloud]:
        """Yield every cloud once, in batches filled up to a budget of points.

        Parameters
        ----------
        max_points : int
            A batch takes the next cloud while it stays within this. A larger cloud is never cut
            or skipped: it is a batch of its own.
        shuffle : bool
            Whether to take the clouds in a random order.
        seed : int
            The same seed gives the same order. Pass the epoch's number for a new one each time.
        """
        max_points = as_integer(max_points, "max_points", minimum=1)
        generator = np.random.default_rng(as_integer(seed, "seed"))
        order = (
            generator.permutation(len(self)) if as_flag(shuffle, "shuffle") else range(len(self))
        )
        return map(self._read, self._groups([int(cloud) for cloud in order], max_points))

    def _source(self, path: Location) -> Source:
        return Source(path, self._columns, self._attributes, self._window)

    def _counts_in(self, path: Location) -> tuple[int, ...]:
        if path not in self._file_counts:
            self._file_counts[path] = summarize(path, columns=self._columns).counts
        return self._file_counts[path]

    @cached_property
    def _first_clouds(self) -> Array:
        """The number of each file's first cloud, then the number of clouds."""
        return np.cumsum([0, *map(self._clouds_in, self._paths)])

    def _clouds_in(self, path: Location) -> int:
        try:
            return len(self._counts_in(path)) if holds_batches(path) else 1
        except (ValueError, FileNotFoundError):
            if path.suffix.lower() != ".npy":
                raise
            return 1  # Nearly all hold one cloud, and a bad one raises when that is asked for.

    def _locate(self, clouds: Sequence[int]) -> list[tuple[int, int]]:
        """Each cloud's file, and its number within that file."""
        files = np.searchsorted(self._first_clouds, clouds, side="right") - 1
        within = np.asarray(clouds, np.int64) - self._first_clouds[files]
        return list(zip(files.tolist(), within.tolist(), strict=True))

    def _groups(self, order: Sequence[int], max_points: int) -> Iterator[list[int]]:
        group: list[int] = []
        total = 0
        for cloud, (file, within) in zip(order, self._locate(order), strict=True):
            count = self._counts_in(self._paths[file])[within]
            if group and total + count > max_points:
                yield group
                group, total = [], 0
            group.append(cloud)
            total += count
        if group:
            yield group

    def _read(self, clouds: Sequence[int]) -> RaggedPointCloud:
        """Read in file order, so that each file is opened once, then restore the order asked."""
        ascending = sorted(clouds)
        parts = [
            (self._source(self._paths[file]), [at for _, at in places])
            for file, places in itertools.groupby(self._locate(ascending), lambda place: place[0])
        ]
        batch = read_sources(parts)
        return batch if ascending == list(clouds) else batch[np.searchsorted(ascending, clouds)]


def as_dataset(inputs: Dataset | Paths, storage_options: StorageOptions = None) -> Dataset:
    """A dataset keeps its own options."""
    if isinstance(inputs, Dataset):
        return inputs
    return Dataset(inputs, storage_options=storage_options)


def sources_of(inputs: Dataset | Paths) -> list[Source]:
    """A dataset's files, each with the dataset's choice of columns, attributes and bounds."""
    dataset = as_dataset(inputs)
    return [dataset._source(path) for path in dataset.paths]
