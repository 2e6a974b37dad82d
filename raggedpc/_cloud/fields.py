"""Checks of what a batch or a set of boxes carries beside its values."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from raggedpc._basics.devices import Array, ArrayLike, as_array, device_of, on_device
from raggedpc._basics.frozen import FrozenDict
from raggedpc._basics.masks import any_true
from raggedpc._basics.row_splits import counts_from_splits
from raggedpc._basics.validation import require_rows
from raggedpc._types.jagged import entries_of
from raggedpc._types.joining import as_list, join_rows

Metadata: TypeAlias = tuple[FrozenDict, ...]
NO_METADATA = FrozenDict()


def named(attributes: Mapping[str, Any] | None) -> Iterator[tuple[str, str, Any]]:
    """Each attribute's name, its label for messages, and its value."""
    if attributes is None:
        return
    if not isinstance(attributes, Mapping):
        raise TypeError(f"attributes must map names to arrays, got {type(attributes).__name__}")
    for name, value in attributes.items():
        if not isinstance(name, str):
            raise TypeError(f"an attribute's name must be a string, got {name!r}")
        if name == "points":
            raise ValueError('an attribute cannot be named "points", which names the coordinates')
        yield name, f"attributes[{name!r}]", value


def as_attributes(
    attributes: Mapping[str, ArrayLike] | None,
    num_points: int,
    device: str,
    row_splits: Array | None = None,
) -> dict[str, Array]:
    """With `row_splits`, an attribute may also come in the rows of the clouds."""
    arrays = {}
    for name, label, value in named(attributes):
        entries = None if row_splits is None else entries_of(value, label, row_splits, num_points)
        arrays[name] = as_array(value if entries is None else entries, label, device)
        require_rows(arrays[name], label, num_points, "point")
    return arrays


def joined_attributes(
    attributes: Mapping[str, Iterable[ArrayLike]] | None, row_splits: Array, each: str
) -> dict[str, Array]:
    """From one array per cloud, with a row for `each` ("point", "box") of `row_splits`."""
    joined, device = {}, device_of(row_splits)
    for name, label, rows in named(attributes):
        joined[name], own_splits = join_rows(rows, label, device)
        with on_device(device):
            if own_splits.shape != row_splits.shape or any_true(own_splits != row_splits):
                raise ValueError(
                    f"{label} must have one array per cloud and one row per {each}: lengths "
                    f"{counts_from_splits(row_splits)}, got {counts_from_splits(own_splits)}"
                )
    return joined


def changed_attributes(
    attributes: Mapping[str, Array], changes: Mapping[str, ArrayLike | None]
) -> dict[str, ArrayLike]:
    """With these added or replaced, and not yet checked. None removes one."""
    for name, value in changes.items():
        if value is None and name not in attributes:
            raise ValueError(f"there is no attribute {name!r} to remove, only {list(attributes)}")
    return {name: value for name, value in {**attributes, **changes}.items() if value is not None}


def as_metadata(metadata: Iterable[Mapping[str, Any]] | None, num_clouds: int) -> Metadata | None:
    """One frozen mapping per cloud, or None when all are empty."""
    if metadata is None:
        return None
    entries = [metadata] if isinstance(metadata, Mapping) else as_list(metadata, "metadata")
    if len(entries) != num_clouds:
        raise ValueError(
            f"metadata must have one mapping per cloud, {num_clouds}, got {len(entries)}"
        )
    for at, entry in enumerate(entries):
        if not isinstance(entry, Mapping):
            raise TypeError(f"metadata[{at}] must be a mapping, got {type(entry).__name__}")
    return tuple(map(FrozenDict, entries)) if any(entries) else None
