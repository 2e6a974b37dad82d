"""Wrapping buffers as awkward arrays, and unwrapping them.

Awkward's own CUDA kernels need further packages, so this reads layouts by their buffers alone.
A `Picks` names entries of a layout; it stays a slice, and so a view, for as long as it can.
"""

import sys
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from raggedpc._basics.devices import Array, device_of, is_cuda, namespace, on_device
from raggedpc._basics.masks import any_true
from raggedpc._basics.row_splits import expand_ranges, take
from raggedpc._basics.strings import fixed_width

Picks: TypeAlias = Array | slice
_MISSING = "the awkward array has missing values; remove them with ak.drop_none or ak.fill_none"


class AwkwardArgument:
    """Lets `ak.Array` and awkward's functions take an object as its `to_awkward()`."""

    __slots__ = ()
    to_awkward: Callable[[], Any]

    def __awkward_function__(
        self, function: Callable[..., Any], arrays: Any, args: Any, kwargs: Any
    ) -> Any:
        return function(*_converted(args), **_converted(kwargs))


def _converted(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_converted, value))
    if type(value) is dict:
        return {key: _converted(each) for key, each in value.items()}
    return value.to_awkward() if isinstance(value, AwkwardArgument) else value


def has_lists(value: Any) -> bool:
    """Whether this is an awkward array of lists. Nobody holds one without importing awkward."""
    ak = sys.modules.get("awkward")
    return ak is not None and isinstance(value, ak.Array) and value.ndim > 1


def has_fixed_width(array: Any) -> bool:
    """Whether the type of an array of lists says how long they are."""
    return hasattr(array.type.content, "size")


def wrap(content: Array | dict[str, Array], *row_splits: Array) -> Any:
    """Nested lists, innermost splits first, over the buffers of an array or a record of arrays."""
    import awkward as ak

    with on_device(device_of(row_splits[0])):
        if isinstance(content, dict):
            fields = [_wrap_values(values, repr(name)) for name, values in content.items()]
            layout = ak.contents.RecordArray(fields, list(content))
        else:
            layout = _wrap_values(content, "the array")
        for splits in row_splits:
            layout = ak.contents.ListOffsetArray(ak.index.Index64(splits), layout)
        return ak.Array(layout)


def unwrap(array: Any, name: str = "array") -> tuple[Array | dict[str, Array], Array]:
    """The flat values, or record of them, and the row splits of a `rows * var * ...` array."""
    import awkward as ak

    if not isinstance(array, ak.Array):
        raise TypeError(f"{name} must be an awkward Array, got {type(array).__name__}")
    layout = array.layout
    some_buffer = _first_buffer(layout)
    with on_device(device_of(some_buffer)):
        reader = _Reader(namespace(some_buffer))
        content, picks, row_splits = reader.lists(layout, slice(0, layout.length))
        content, picks = reader.resolve(content, picks)
        if not content.is_record:
            return reader.values(content, picks), row_splits
        fields = zip(content.fields, content.contents, strict=True)
        return {name: reader.values(field, picks) for name, field in fields}, row_splits


def unwrap_clouds(array: Any) -> tuple[Array | dict[str, Array], Array, list[Any] | None]:
    """As `unwrap`, or of a record of lists. Its other fields come last, in a dict for each row."""
    import awkward as ak

    if not isinstance(array, ak.Array) or has_lists(array) or not array.fields:
        return *unwrap(array), None
    lists = {name: unwrap(array[name]) for name in array.fields if has_lists(array[name])}
    if not lists:
        raise TypeError(f"the awkward array must hold lists, but has {array.type.content}")
    first = next((name for name in ("points", "x") if name in lists), next(iter(lists)))
    fields, row_splits = {}, lists[first][1]
    for name, (values, own_splits) in lists.items():
        if isinstance(values, dict):
            raise TypeError(f"array's field {name!r} holds records. Pass array[{name!r}] itself.")
        with on_device(device_of(row_splits)):
            if any_true(own_splits != row_splits):
                raise ValueError(
                    f"array's field {name!r} has lists of other lengths than {first!r}. Pick the "
                    "fields of one kind of point, as with array[['x', 'y', 'z']]."
                )
        fields[name] = values
    others = [name for name in array.fields if name not in lists]
    return fields, row_splits, array[others].tolist() if others else None


def _wrap_values(values: Array, name: str) -> Any:
    import awkward as ak

    if not is_cuda(values) and values.dtype.kind in "STUV":
        return ak.from_numpy(fixed_width(values, name), highlevel=False)
    return ak.contents.NumpyArray(values)


def _first_buffer(layout: Any) -> Array:
    if layout.is_numpy:
        return layout.data
    children = getattr(layout, "contents", None) or [getattr(layout, "content", None)]
    return np.empty(0) if children[0] is None else _first_buffer(children[0])


def _structured(names: list[str], columns: list[Array]) -> Array:
    fields = dict(zip(names, columns, strict=True))
    dtype = [(name, column.dtype, column.shape[1:]) for name, column in fields.items()]
    records = np.empty(len(columns[0]), dtype)
    for name, column in fields.items():
        records[name] = column
    return records


class _Reader:
    def __init__(self, xp: Any) -> None:
        self.xp = xp

    def resolve(self, layout: Any, picks: Picks) -> tuple[Any, Picks]:
        """Follow indexed and optional layers down to the one that holds the entries."""
        while layout.is_option or layout.is_indexed:
            if layout.is_indexed:
                picks = take(layout.index.data, picks).astype(np.int64)
                missing = picks < 0
            else:
                missing = take(self.missing(layout), picks)
            if any_true(missing):
                raise ValueError(_MISSING)
            layout = layout.content
        return layout, picks

    def missing(self, layout: Any) -> Array:
        if not hasattr(type(layout), "lsb_order"):
            return layout.mask_as_bool(valid_when=False)
        # Awkward unpacks bits with a kernel, which on a GPU needs more packages.
        entries = self.xp.arange(layout.length, dtype=np.int64)
        shifts = entries % 8 if layout.lsb_order else 7 - entries % 8
        return (layout.mask.data[entries // 8] >> shifts) & 1 != int(layout.valid_when)

    def lists(self, layout: Any, picks: Picks) -> tuple[Any, Picks, Array]:
        """The content of the picked lists, its picks and its row splits."""
        layout, picks = self.resolve(layout, picks)
        if layout.is_unknown:
            return layout, slice(0, 0), self.xp.zeros(1, np.int64)
        if layout.is_numpy and layout.data.ndim > 1:
            layout = layout.to_RegularArray()
        if not layout.is_list:
            raise TypeError(
                f"the awkward array must hold lists of numbers, but has {layout.form.type} there"
            )
        if layout.is_regular:
            offsets = self.xp.arange(layout.length + 1, dtype=np.int64) * layout.size
        elif hasattr(type(layout), "offsets"):
            offsets = layout.offsets.data.astype(np.int64, copy=False)
        else:
            starts = take(layout.starts.data, picks).astype(np.int64)
            return layout.content, *expand_ranges(starts, take(layout.stops.data, picks) - starts)
        if not isinstance(picks, slice):
            starts = offsets[picks]
            return layout.content, *expand_ranges(starts, offsets[picks + 1] - starts)
        offsets = offsets[picks.start : picks.stop + 1]
        first, last = int(offsets[0]), int(offsets[-1])
        return layout.content, slice(first, last), offsets - first if first else offsets

    def values(self, layout: Any, picks: Picks) -> Array:
        """The picked entries as one rectangular array."""
        import awkward as ak

        layout, picks = self.resolve(layout, picks)
        if layout.is_unknown:
            return self.xp.empty(0)
        if layout.is_numpy:
            return take(layout.data, picks)
        if layout.parameter("__array__") in ("string", "bytestring"):
            return take(ak.to_numpy(layout), picks)
        if layout.is_record and layout.contents and self.xp is np:
            return _structured(
                layout.fields, [self.values(each, picks) for each in layout.contents]
            )
        content, picks, splits = self.lists(layout, picks)
        rows = len(splits) - 1
        width = layout.size if layout.is_regular else int(splits[1]) if rows else 0
        if any_true(splits[1:] - splits[:-1] != width):
            raise ValueError("only the awkward array's outermost lists may differ in length")
        values = self.values(content, picks)
        if rows == 0 and not layout.is_regular:
            return values  # no list tells the width
        return values.reshape(rows, width, *values.shape[1:])
