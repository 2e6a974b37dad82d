"""What `Neighbors`, `BoxPoints` and `Voxels` share: rows of indices into a batch."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from raggedpc._basics.devices import Array, ArrayLike, as_array, device_of, on_own_device
from raggedpc._basics.row_splits import (
    Splits,
    changed_in_place,
    checked_on_host,
    counts_from_splits,
    spread,
    take,
)
from raggedpc._basics.validation import as_integers, require_rows
from raggedpc._types import awkward_layouts, summaries
from raggedpc._types.display import Description
from raggedpc._types.jagged import entries_of
from raggedpc._types.moving import Movable
from raggedpc._types.padding import pad_rows
from raggedpc._types.ragged_array import RaggedArray
from raggedpc._types.reduce_rows import reduce_editable_rows, stray_index


# Pickles store these field names.
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class IndexRows(awkward_layouts.AwkwardArgument, Movable):
    indices: Array
    """Every row's points end to end, as rows of the whole batch: `pc.points[indices]` works."""
    row_splits: Array
    """Row i is `indices[row_splits[i]:row_splits[i + 1]]`."""
    _cloud_row_splits: Array  # (B + 1,): which rows belong to each cloud
    _point_row_splits: Array  # (B + 1,): the indexed batch's own splits
    _num_points: int

    @property
    def counts(self) -> Array:
        """The length of each row, as int64."""
        return counts_from_splits(self.row_splits)

    @property
    def device(self) -> str:
        """`"cpu"` or `"cuda:N"`."""
        return device_of(self.indices)

    def __len__(self) -> int:
        return len(self.row_splits) - 1

    def gather(self, values: ArrayLike) -> RaggedArray:
        """Each row's entries of `values`, which has shape (N, ...): one entry per point."""
        values, (indices, splits) = self._per_point(values), self._arrays()
        try:
            entries = take(values, indices)
        except IndexError:
            raise stray_index(indices, len(values)) from None
        return RaggedArray._trusted(entries, splits.array)

    def reduce(self, values: ArrayLike, how: str, *, fill: float = 0) -> Array:
        """Reduce each row's entries of `values`, without gathering them first.

        Parameters
        ----------
        values : array, shape (N, ...)
            One entry per point.
        how : {"sum", "mean", "min", "max"}
        fill : number
            What an empty row gives.

        Returns
        -------
        array, shape (rows, ...)
            Bit for bit what the method of that name gives on `gather(values)`.
        """
        values, (indices, splits) = self._per_point(values), self._arrays()
        return reduce_editable_rows(values, splits.array, how, indices=indices, fill=fill)

    def to_padded(
        self, fill: int | str, width: int | None = None, *, empty: int | None = None
    ) -> Array:
        """The indices as shape (rows, width). See `RaggedArray.to_padded`."""
        return pad_rows(self.indices, self.row_splits, fill, width, empty)

    @on_own_device
    def to_awkward(self) -> Any:
        """An awkward array of type `clouds * var * var * int`, with indices within each cloud."""
        cloud_starts = self._point_row_splits[:-1].astype(self.indices.dtype)
        row_splits = checked_on_host(self._arrays()[1].array, len(self.indices))
        cloud_pairs = row_splits[checked_on_host(self._cloud_row_splits, len(self))]
        local = self.indices - spread(cloud_starts, cloud_pairs, len(self.indices))
        return awkward_layouts.wrap(local, row_splits, self._cloud_row_splits)

    def _describe_rows(
        self, row: str, rows: str, entry: str, *more: tuple[str, str]
    ) -> Description:
        """`row`, its plural `rows`, and `entry` are the subclass's words for what it holds."""
        headline = [
            summaries.counted(len(self._cloud_row_splits) - 1, "cloud"),
            summaries.counted(len(self), row, rows),
            summaries.counted(len(self.indices), entry),
            str(self.indices.dtype),
            self.device,
        ]
        table = summaries.row_table(self.indices, self.row_splits, [row, "size", "indices"])
        facts = [("sizes", summaries.sizes(self.row_splits)), *more]
        return Description(headline, facts, table, ("indices", summaries.row_preview(table)))

    def _arrays(self) -> tuple[Array, Splits]:
        """The indices and splits in the types that kernels take. Their numbers are not checked."""
        indices = as_array(self.indices, "indices")
        if indices.ndim != 1 or indices.dtype.kind not in "iu":
            found = f"{indices.dtype} of shape {indices.shape}"
            raise changed_in_place("a result", f"indices must be flat integers, got {found}")
        if indices.dtype not in (np.int32, np.int64):
            indices = as_integers(indices, "indices")
        row_splits = as_integers(self.row_splits, "row_splits", device_of(indices))
        return indices, Splits(row_splits, len(indices), "a result")

    def _per_point(self, values: ArrayLike) -> Array:
        entries = entries_of(values, "values", self._point_row_splits, self._num_points)
        values = as_array(values if entries is None else entries, "values", self.device)
        require_rows(values, "values", self._num_points, "point")
        return values
