"""Picking clouds and points."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from raggedpc._backends.sound_splits import sound_splits
from raggedpc._basics import row_splits as splits
from raggedpc._basics.devices import Array, ArrayLike, as_array, namespace, on_own_device, to_host
from raggedpc._basics.masks import count_true
from raggedpc._basics.validation import as_integers, require_flat, require_in_range
from raggedpc._basics.waits import read_sizes
from raggedpc._cloud.base import CloudBase
from raggedpc._cloud.fields import NO_METADATA, Metadata
from raggedpc._types import summaries
from raggedpc._types.index_rows import IndexRows
from raggedpc._types.jagged import flattened_mask
from raggedpc._types.ragged_array import RaggedArray, as_single_row


class Selection(CloudBase):
    @on_own_device
    def __getitem__(self, key: Any) -> Self:
        """The clouds picked by an integer, a slice, a mask or indices. Always a batch."""
        clouds, positions, row_splits = splits.pick_rows(
            self.row_splits, self.num_points, as_single_row(key, len(self)) or key
        )
        metadata = self._metadata
        if metadata is not None:
            metadata = metadata[clouds] if isinstance(clouds, slice) else self._metadata_of(clouds)
        return self._taken(positions, row_splits, metadata)

    def __iter__(self) -> Iterator[Self]:
        return (self[cloud] for cloud in range(len(self)))

    @on_own_device
    def select(self, mask_or_indices: ArrayLike) -> Self:
        """Keep some points, and all the clouds.

        Parameters
        ----------
        mask_or_indices : array of bool, shape (N,), or of int
            Indices are rows of the whole batch. They may repeat and come in any order: each
            point goes to its own cloud, in the order given. A mask may also be ragged, with a row
            for each cloud.

        Examples
        --------
        >>> from raggedpc import RaggedPointCloud
        >>> pc = RaggedPointCloud([[0, 0, 0], [1, 0, 0], [2, 0, 0]], [0, 2, 3])
        >>> picked = pc.select([2, 1, 0, 1])
        >>> picked.source_indices, picked.counts
        (array([1, 0, 1, 2]), array([3, 1]))
        """
        key = flattened_mask(mask_or_indices, "mask_or_indices", self._ragged)
        key = as_array(key, "mask_or_indices", self.device)
        picks = splits.as_picks(
            key, "mask_or_indices", self.num_points, self.device, negative=False
        )
        xp = namespace(picks)
        self._ragged._checked_splits()
        if key.dtype == np.bool_:
            return self._taken(picks, xp.searchsorted(picks, self.row_splits), self._metadata)
        return self._taken(*splits.grouped_by_row(self.row_splits, picks), self._metadata)

    @on_own_device
    def group(self, rows: Any) -> Self:
        """A new batch with one cloud for each row of indices.

        Each new cloud takes the metadata of the cloud that its points come from.

        Parameters
        ----------
        rows : Neighbors, BoxPoints, Voxels or RaggedArray of int
            Or anything else with `indices` and `row_splits`. A result must come from this batch,
            or from one with clouds of the same sizes.

        Examples
        --------
        >>> from raggedpc import RaggedPointCloud
        >>> pc = RaggedPointCloud([[0, 0, 0], [1, 0, 0], [5, 0, 0]])
        >>> pc.group(pc.radius_search(1.0)).counts
        array([2, 2, 1])
        """
        indices = rows.values if isinstance(rows, RaggedArray) else getattr(rows, "indices", None)
        if indices is None or not hasattr(rows, "row_splits"):
            raise TypeError(
                "rows must have indices and row_splits, as Neighbors does, or be a RaggedArray "
                f"of indices, got {type(rows).__name__}"
            )
        indices = as_integers(indices, "rows", self.device)
        require_flat(indices, "rows")
        if isinstance(rows, IndexRows):
            row_splits = self._splits_of_own_result(rows)
        else:
            row_splits = splits.as_row_splits(rows.row_splits, len(indices), self.device)
        require_in_range(indices, "rows", self.num_points)
        if self._metadata is None:
            return self._taken(indices, row_splits, None)
        if isinstance(rows, IndexRows) and len(rows._cloud_row_splits) == len(self) + 1:
            clouds = splits.row_ids(rows._cloud_row_splits, len(rows))
        else:
            clouds = _only_cloud(to_host(splits.rows_of(self.row_splits, indices)), row_splits)
        return self._taken(indices, row_splits, self._metadata_of(clouds))

    def _splits_of_own_result(self, rows: IndexRows) -> Array:
        """The same points in another number of clouds, as when merged, count as the same batch."""
        own, theirs = self._ragged._checked_splits(), rows._point_row_splits
        (row_splits,) = sound_splits(rows._arrays()[1])
        # On a GPU, this one wait also tells whether the splits were sound.
        (differences,) = read_sizes(count_true(own != (theirs if len(theirs) == len(own) else own)))
        if differences or rows._num_points != self.num_points:
            raise ValueError(
                f"rows must come from this batch, whose clouds have {summaries.sizes(own)} points, "
                f"but it is a result for clouds of {summaries.sizes(theirs)}. Call group on the "
                "batch that was searched, not on the queries or a selection."
            )
        return row_splits

    def _metadata_of(self, clouds: Array) -> Metadata:
        """The metadata of these clouds, where -1 stands for none."""
        entries = (*(self._metadata or ()), NO_METADATA)
        return tuple(entries[cloud] for cloud in to_host(clouds).tolist())


def _only_cloud(clouds: Array, row_splits: Array) -> Array:
    """For each row of cloud ids, the one id that it holds, or -1."""
    row_splits = to_host(row_splits)
    filled = np.flatnonzero(splits.counts_from_splits(row_splits))
    lowest = np.minimum.reduceat(clouds, row_splits[filled])
    only = np.full(len(row_splits) - 1, -1)
    only[filled] = np.where(lowest == np.maximum.reduceat(clouds, row_splits[filled]), lowest, -1)
    return only
