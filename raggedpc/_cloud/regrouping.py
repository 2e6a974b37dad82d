"""Cutting clouds into more, and joining them into fewer."""

from itertools import pairwise
from typing import Self

import numpy as np

from raggedpc._backends.protocol.group_keys import Groups
from raggedpc._basics import row_splits as splits
from raggedpc._basics.devices import (
    CPU,
    Array,
    ArrayLike,
    is_array,
    on_own_device,
    to_device,
    to_host,
)
from raggedpc._basics.merged_metadata import merged_metadata
from raggedpc._basics.validation import as_integers, require_flat, require_in_range, require_rows
from raggedpc._cloud.fields import Metadata, as_metadata
from raggedpc._cloud.selection import Selection
from raggedpc._ops.regrouping import as_windows, label_groups, window_groups

# Groups may skip numbers, but beyond this many empty ones they are labels, such as times.
_MAX_EMPTY_GROUPS = 1 << 20


class RegroupingMethods(Selection):
    @on_own_device
    def split_by(self, labels: ArrayLike | str) -> Self:
        """A cloud for each label that occurs in each cloud, in order of cloud and then of label.

        Points keep their order and attributes, and each new cloud has the metadata of the one
        that it comes from.

        Parameters
        ----------
        labels : array of shape (N,), or the name of an attribute
            Numbers, bools, strings or dates. Points with a negative or NaN label, such as the
            noise of `cluster`, are left out.

        Examples
        --------
        >>> from raggedpc import RaggedPointCloud
        >>> pc = RaggedPointCloud([[0, 0, 0], [1, 0, 0], [2, 0, 0], [3, 0, 0]])
        >>> parts = pc.split_by([7, -1, 2, 7])
        >>> parts.counts, parts.source_indices
        (array([1, 2]), array([2, 0, 3]))
        """
        if isinstance(labels, str):
            if labels not in self._attributes:
                raise ValueError(
                    f"labels names {labels!r}, but the attributes are {list(self._attributes)}"
                )
            labels = self._attributes[labels]
        return self._cut(label_groups(self._ragged, labels))

    @on_own_device
    def blocks(
        self, size: ArrayLike, *, stride: ArrayLike | None = None, min_points: int = 1
    ) -> Self:
        """A cloud for each window in x and y, of any height, in order of cloud, x and y.

        Windows start at the multiples of `stride`, and hold the points with
        `start <= p < start + size`. Points keep their order, coordinates and attributes, and each
        block has the metadata of the cloud that it comes from.

        Parameters
        ----------
        size : number, or one for x and one for y
        stride : number or pair, optional
            By default `size`, which puts each point in one block. Less makes blocks overlap.
        min_points : int
            Windows with fewer points are left out. At least 1.

        Examples
        --------
        >>> from raggedpc import RaggedPointCloud
        >>> pc = RaggedPointCloud([[0, 0, 0], [3, 0, 0], [1, 1, 9]])
        >>> pc.blocks(2).counts, pc.blocks(2).source_indices
        (array([2, 1]), array([0, 2, 1]))
        >>> pc.blocks([4, 2], stride=2, min_points=2).counts
        array([2, 3])
        """
        return self._cut(window_groups(self._ragged, as_windows(size, stride), min_points)[0])

    @on_own_device
    def merge(self, groups: ArrayLike | None = None) -> Self:
        """Join all clouds into one, or those of each group, end to end.

        A joined cloud keeps the CRS, the first LAS header with the finest scale of all, and any
        other metadata on which its clouds do not disagree. A cloud without points has no say.

        Parameters
        ----------
        groups : array of int, shape (B,), optional
            For each cloud, the one that it goes into, numbered from 0. A number that is skipped
            gives an empty cloud.

        Raises
        ------
        ValueError
            If clouds of one group differ in their CRS, or in their kind of GPS time.

        Examples
        --------
        >>> from raggedpc import RaggedPointCloud
        >>> pc = RaggedPointCloud([[0, 0, 0], [1, 0, 0], [2, 0, 0]], [0, 1, 2, 3])
        >>> pc.merge().counts, pc.merge([1, 0, 1]).source_indices
        (array([3]), array([1, 0, 2]))
        """
        own = self._ragged._checked_splits()
        if groups is None:
            metadata = self._merged_metadata(np.arange(len(self)), np.array([0, len(self)]))
            row_splits = to_device(np.array([0, self.num_points], np.int64), self.device)
            return self._taken(slice(0, self.num_points), row_splits, metadata)
        numbers = to_host(as_integers(groups, "groups", self.device if is_array(groups) else CPU))
        require_rows(numbers, "groups", len(self), "cloud")
        require_flat(numbers, "groups")
        require_in_range(numbers, "groups", len(self) + _MAX_EMPTY_GROUPS)
        order = np.argsort(numbers, kind="stable")
        ends = splits.splits_from_counts(np.bincount(numbers))
        metadata = self._merged_metadata(order, ends)
        _, positions, row_splits = splits.pick_rows(
            own, self.num_points, to_device(order, self.device)
        )
        return self._taken(positions, row_splits.take(to_device(ends, self.device)), metadata)

    def _cut(self, groups: Groups) -> Self:
        metadata = None
        if self._metadata is not None:
            clouds = splits.row_ids(groups.group_row_splits, len(groups.row_splits) - 1)
            metadata = self._metadata_of(clouds)
        return self._taken(groups.indices, groups.row_splits, metadata)

    def _merged_metadata(self, order: Array, ends: Array) -> Metadata | None:
        """For each group, given the clouds in order of group and where the groups end."""
        if self._metadata is None:
            return None
        counts, entries = to_host(self.counts), []
        for start, stop in pairwise(ends):
            members = order[start:stop].tolist()
            deciding = [cloud for cloud in members if counts[cloud]] or members[:1]
            # The parts of one cloud share one mapping.
            distinct = {id(self._metadata[cloud]): cloud for cloud in deciding}.values()
            named = [(f"cloud {cloud}", self._metadata[cloud]) for cloud in distinct]
            merged, differing = merged_metadata(named, timed="gps_time" in self._attributes)
            entries.append({key: value for key, value in merged.items() if key not in differing})
        return as_metadata(entries, len(entries))
