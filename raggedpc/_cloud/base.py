"""A batch's data, its constructors and its conversions."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, Self

import numpy as np

from raggedpc._backends.array_calls import take_rows
from raggedpc._basics import row_splits as splits
from raggedpc._basics.coordinates import as_points, require_finite
from raggedpc._basics.devices import (
    Array,
    ArrayLike,
    as_array,
    device_of,
    namespace,
    on_device,
)
from raggedpc._basics.frozen import FrozenDict
from raggedpc._basics.memory import require_memory
from raggedpc._basics.validation import (
    as_integer,
    as_integers,
    require_flat,
    require_in_range,
    require_rows,
)
from raggedpc._cloud.fields import (
    NO_METADATA,
    Metadata,
    as_attributes,
    as_metadata,
    changed_attributes,
    joined_attributes,
    named,
)
from raggedpc._types import awkward_layouts
from raggedpc._types.jagged import flattened
from raggedpc._types.joining import as_list, join, join_rows
from raggedpc._types.moving import Movable
from raggedpc._types.ragged_array import RaggedArray

# Ids may skip numbers, but beyond this many empty clouds they are labels, such as times.
_MAX_EMPTY_CLOUDS = 1 << 24


class CloudBase(awkward_layouts.AwkwardArgument, Movable):
    _ragged: RaggedArray  # the points, as operations take them
    _attributes: FrozenDict
    _metadata: Metadata | None
    _source_indices: Array | None

    def __init__(
        self,
        points: ArrayLike,
        row_splits: ArrayLike | None = None,
        *,
        attributes: Mapping[str, ArrayLike] | None = None,
        metadata: Iterable[Mapping[str, Any]] | None = None,
    ) -> None:
        points = as_points(points, "points", new_batch=True)
        total, device = len(points), device_of(points)
        if row_splits is None:
            row_splits = splits.as_row_splits([0, total], total, device, validate=False)
        else:
            row_splits = splits.as_row_splits(row_splits, total, device)
        require_finite(points, row_splits, "points")
        self._ragged = RaggedArray._trusted(points, row_splits)
        self._attributes = FrozenDict(as_attributes(attributes, total, device, row_splits))
        self._metadata = as_metadata(metadata, len(self))
        self._source_indices = None

    @classmethod
    def _trusted(
        cls,
        points: Array,
        row_splits: Array,
        attributes: Mapping[str, Array],
        metadata: Metadata | None,
        source_indices: Array | None = None,
    ) -> Self:
        batch = cls.__new__(cls)
        batch._ragged = RaggedArray._trusted(points, row_splits)
        batch._attributes = FrozenDict(attributes)
        batch._metadata = metadata
        batch._source_indices = source_indices
        return batch

    def _taken(self, positions: Array, row_splits: Array, metadata: Metadata | None) -> Self:
        """The selection of the points at `positions`, cut into clouds by `row_splits`."""
        attributes = {name: take_rows(data, positions) for name, data in self._attributes.items()}
        points = take_rows(self.points, positions)
        if isinstance(positions, slice):
            with on_device(self.device):
                positions = namespace(points).arange(positions.start, positions.stop, dtype="int64")
        return self._trusted(points, row_splits, attributes, metadata, positions)

    @classmethod
    def from_list(
        cls,
        clouds: Iterable[ArrayLike],
        *,
        attributes: Mapping[str, Iterable[ArrayLike]] | None = None,
        metadata: Iterable[Mapping[str, Any]] | None = None,
    ) -> Self:
        """Copy one (n_i, 3) array per cloud into a batch.

        Parameters
        ----------
        clouds : list of arrays
            If their precisions differ, the batch is float64.
        attributes : mapping, optional
            From a name to one (n_i, ...) array per cloud.
        metadata : list of mappings, optional
            One per cloud.
        """
        points, row_splits = join_rows(clouds, "clouds", convert=partial(as_points, new_batch=True))
        joined = joined_attributes(attributes, row_splits, "point")
        return cls(points, row_splits, attributes=joined, metadata=metadata)

    @classmethod
    def from_batch_ids(
        cls,
        points: ArrayLike,
        batch_ids: ArrayLike,
        *,
        num_clouds: int | None = None,
        attributes: Mapping[str, ArrayLike] | None = None,
    ) -> Self:
        """Group flat points by cloud. `source_indices` tells which input row each point was.

        Parameters
        ----------
        points : array, shape (N, 3)
        batch_ids : array of int, shape (N,)
            Each point's cloud, in any order. Points keep their order within a cloud.
        num_clouds : int, optional
            By default one more than the largest id. Give it if the last clouds may be empty, or
            if more than 2**24 are.
        attributes : mapping, optional
            From a name to an (N, ...) array.
        """
        points = as_points(points, "points", new_batch=True)
        device, xp = device_of(points), namespace(points)
        ids = as_integers(batch_ids, "batch_ids", device)
        require_flat(ids, "batch_ids")
        require_rows(ids, "batch_ids", len(points), "point")
        attributes = as_attributes(attributes, len(points), device)
        with on_device(device):
            if num_clouds is None:
                num_clouds = max(int(ids.max()), 0) + 1 if len(ids) else 0
                _require_cloud_numbers(num_clouds, len(ids))
            num_clouds = as_integer(num_clouds, "num_clouds")
            what = f"num_clouds={num_clouds:,}"
            require_memory(ids, 2 * ids.itemsize * num_clouds, what, "Number the clouds from 0.")
            require_in_range(ids, "batch_ids", num_clouds)
            order = xp.argsort(ids, kind="stable")
            row_splits = xp.searchsorted(ids[order], xp.arange(num_clouds + 1, dtype=np.int64))
        batch = cls._trusted(points, row_splits, attributes, None)._taken(order, row_splits, None)
        require_finite(batch.points, row_splits, "points", order)
        return batch

    @classmethod
    def from_padded(
        cls,
        points: ArrayLike,
        counts: ArrayLike,
        *,
        attributes: Mapping[str, ArrayLike] | None = None,
    ) -> Self:
        """Take the first `counts[b]` points of each padded cloud. The padding may be NaN.

        Parameters
        ----------
        points : array, shape (B, width, 3)
        counts : array of int, shape (B,)
        attributes : mapping, optional
            From a name to a (B, width, ...) array.
        """
        points = as_array(points, "points")
        if points.ndim != 3:
            raise ValueError(f"points must have shape (B, width, 3), got {points.shape}")
        device, (clouds, width) = device_of(points), points.shape[:2]
        counts = splits.as_counts(counts, device, most=width)
        require_rows(counts, "counts", clouds, "cloud")
        with on_device(device):
            starts = namespace(points).arange(clouds, dtype=np.int64) * width
        positions, row_splits = splits.expand_ranges(starts, counts)

        def unpad(value: ArrayLike, label: str) -> Array:
            array = as_array(value, label, device)
            if array.shape[:2] != (clouds, width):
                raise ValueError(
                    f"{label} must have shape ({clouds}, {width}, ...), got {array.shape}"
                )
            return splits.take(array.reshape(clouds * width, *array.shape[2:]), positions)

        flat = {name: unpad(value, label) for name, label, value in named(attributes)}
        return cls(unpad(points, "points"), row_splits, attributes=flat)

    @classmethod
    def from_awkward(cls, array: Any) -> Self:
        """Unwrap an awkward array, without a copy if it is packed.

        Parameters
        ----------
        array : awkward.Array
            Of type `clouds * var * 3 * float`, or the same as `var * var` lists, or of records
            with a field `points` or fields `x`, `y` and `z`. Other fields become attributes.
            Or a record for each cloud, as uproot gives, with those fields as lists; its fields
            that are no lists become metadata. Missing values raise `ValueError`.
        """
        fields, row_splits, metadata = awkward_layouts.unwrap_clouds(array)
        if not isinstance(fields, dict):
            return cls(fields, row_splits)
        if "points" in fields:
            points = fields.pop("points")
        elif fields.keys() >= {"x", "y", "z"}:
            with on_device(device_of(row_splits)):
                points = namespace(row_splits).stack([fields.pop(axis) for axis in "xyz"], axis=1)
        else:
            raise ValueError(
                f"array's records need a field points, or fields x, y and z, got {list(fields)}"
            )
        return cls(points, row_splits, attributes=fields, metadata=metadata)

    @classmethod
    def concatenate(cls, batches: Iterable[Self]) -> Self:
        """One batch with the clouds of all. They must have the same device and attribute names."""
        batches = as_list(batches, "batches")
        for at, batch in enumerate(batches):
            if not isinstance(batch, CloudBase):
                raise TypeError(
                    f"batches[{at}] must be a RaggedPointCloud, got {type(batch).__name__}. "
                    "Arrays go to from_list."
                )
        # A batch of no clouds has no say in the attributes or the dtype.
        batches = [batch for batch in batches if len(batch)] or batches[:1]
        if not batches:
            return cls.from_list([])
        first = batches[0]
        for batch in batches:
            if batch._attributes.keys() != first._attributes.keys():
                raise ValueError(
                    f"batches must have the same attributes, got {sorted(first._attributes)} and "
                    f"{sorted(batch._attributes)}"
                )

        def joined(arrays: list[Array], label: str) -> Array:
            return join_rows(arrays, label, first.device)[0]

        points = joined([batch.points for batch in batches], "batches")
        each = [splits.counts_from_splits(batch._ragged._checked_splits()) for batch in batches]
        counts = join(each, "counts")
        attributes = {
            name: joined([batch._attributes[name] for batch in batches], f"attributes[{name!r}]")
            for name in first._attributes
        }
        metadata = None
        if any(batch._metadata for batch in batches):
            metadata = tuple(entry for batch in batches for entry in batch.metadata)
        return cls._trusted(points, splits.splits_from_counts(counts), attributes, metadata)

    @property
    def points(self) -> Array:
        """All clouds end to end: float32 or float64, shape (N, 3)."""
        return self._ragged.values

    @property
    def row_splits(self) -> Array:
        """Where each cloud starts, then N: int64, shape (B + 1,)."""
        return self._ragged.row_splits

    @property
    def attributes(self) -> Mapping[str, Array]:
        """A read-only mapping from names to arrays of shape (N, ...)."""
        return self._attributes

    @property
    def metadata(self) -> tuple[Mapping[str, Any], ...]:
        """One read-only mapping per cloud, such as its source file and CRS."""
        return self._metadata or (NO_METADATA,) * len(self)

    @property
    def counts(self) -> Array:
        """The size of each cloud: int64, shape (B,)."""
        return self._ragged.counts

    @property
    def cloud_ids(self) -> Array:
        """The cloud of each point: int64, shape (N,)."""
        return self._ragged.row_ids

    @property
    def num_points(self) -> int:
        """N, the number of points in all clouds."""
        return len(self.points)

    @property
    def device(self) -> str:
        """`"cpu"` or `"cuda:N"`."""
        return self._ragged.device

    @property
    def source_indices(self) -> Array | None:
        """After a selection, each point's row in the batch that it was taken from. Else None."""
        return self._source_indices

    def __len__(self) -> int:
        return len(self._ragged)

    def with_points(self, points: ArrayLike) -> Self:
        """The same clouds, attributes and metadata, with new coordinates of shape (N, 3)."""
        points = as_points(flattened(points, "points", self._ragged), "points", self.device)
        require_rows(points, "points", self.num_points, "point of the batch")
        require_finite(points, self.row_splits, "points")
        return self._trusted(points, self.row_splits, self._attributes, self._metadata)

    def with_attributes(self, /, **arrays: ArrayLike | None) -> Self:
        """The same batch with these (N, ...) attributes added or replaced. None removes one."""
        kept = changed_attributes(self._attributes, arrays)
        attributes = as_attributes(kept, self.num_points, self.device, self.row_splits)
        return self._trusted(self.points, self.row_splits, attributes, self._metadata)

    def to_list(self) -> list[Array]:
        """A view of each cloud's points."""
        return self._ragged.to_list()

    def to_padded(
        self, fill: float | str, width: int | None = None, *, empty: float | None = None
    ) -> Array:
        """The points as shape (B, width, 3). See `RaggedArray.to_padded`."""
        return self._ragged.to_padded(fill, width, empty=empty)

    def to_awkward(self) -> Any:
        """`clouds * var * {points: 3 * float, <attributes>}`, over the same buffers."""
        fields = {"points": self.points, **self._checked_attributes()}
        return awkward_layouts.wrap(fields, self._ragged._checked_splits())

    def _checked_attributes(self) -> dict[str, Array]:
        """With a row for each point, whatever shapes or dtypes users have set since."""
        return as_attributes(self._attributes, self.num_points, self.device)

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError("a RaggedPointCloud is not rectangular: use .points or .to_padded(fill)")

    def __getstate__(self) -> dict[str, Any]:
        return {
            "points": self.points,
            "row_splits": self.row_splits,
            "attributes": self._attributes,
            "metadata": self._metadata,
            "source_indices": self._source_indices,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._ragged = RaggedArray._trusted(state["points"], state["row_splits"])
        self._attributes = FrozenDict(state["attributes"])
        self._metadata = as_metadata(state["metadata"], len(self))
        self._source_indices = state["source_indices"]


def _require_cloud_numbers(num_clouds: int, num_points: int) -> None:
    if num_clouds - num_points > _MAX_EMPTY_CLOUDS:
        raise ValueError(
            f"batch_ids must number the clouds from 0, but holds {num_clouds - 1:,} for "
            f"{num_points:,} points. For a cloud per label or time, use "
            "RaggedPointCloud(points).split_by(batch_ids). For empty clouds, give num_clouds."
        )
