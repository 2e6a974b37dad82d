"""Rows of different lengths over one flat array."""

import itertools
import numbers
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

from raggedpc._basics import row_splits as splits
from raggedpc._basics.devices import (
    Array,
    ArrayLike,
    as_array,
    device_of,
    namespace,
    on_own_device,
    to_host,
)
from raggedpc._basics.errors import OutOfRangeError
from raggedpc._basics.validation import as_flag, as_integer, require_rows
from raggedpc._types import awkward_layouts, summaries
from raggedpc._types.arithmetic import Arithmetic
from raggedpc._types.concatenation import append_rows, join_matching_rows
from raggedpc._types.display import Description
from raggedpc._types.jagged import flattened_mask, is_jagged
from raggedpc._types.joining import as_list, join_rows
from raggedpc._types.moving import Movable
from raggedpc._types.padding import pad_rows, row_heads
from raggedpc._types.reduce_rows import reduce_editable_rows


class RaggedArray(Arithmetic, awkward_layouts.AwkwardArgument, Movable):
    """Rows of different lengths, stored end to end.

    Row i is `values[row_splits[i]:row_splits[i + 1]]`. Contiguous arrays are shared, not copied.

    Operators, comparisons and NumPy's ufuncs act on the values by NumPy's rules. The other operand
    is a number, an array that broadcasts against `values`, or a `RaggedArray` or awkward array with
    equal rows. Integer `//` and `%` by zero raise, and a failed in-place operator changes nothing.
    `a == b` is a mask, but its truth value says whether both are one object, and arrays hash by
    identity.

    Parameters
    ----------
    values : array, shape (N, ...)
    row_splits : array of int, shape (rows + 1,)
        Starts at 0, never decreases and ends at N.

    Examples
    --------
    >>> from raggedpc import RaggedArray
    >>> a = RaggedArray([1, 2, 3], [0, 2, 2, 3])
    >>> [row.tolist() for row in a]
    [[1, 2], [], [3]]
    >>> [row.tolist() for row in a[a > 1]]
    [[2], [], [3]]
    """

    __module__ = "raggedpc"  # pickles name the public path, which never moves
    __slots__ = ()

    def __init__(self, values: ArrayLike, row_splits: ArrayLike) -> None:
        self._values = _as_values(values)
        self._row_splits = splits.as_row_splits(row_splits, len(self._values), self.device)
        self._is_sound = False

    @classmethod
    def from_row_splits(
        cls, values: ArrayLike, row_splits: ArrayLike, validate: bool = True
    ) -> Self:
        """As the constructor. With `validate=False` you vouch for the splits' values.

        That spares a wait for the GPU. Wrong splits then give an error later, or on a GPU perhaps
        a wrong answer.
        """
        values = _as_values(values)
        checked = splits.as_row_splits(
            row_splits, len(values), device_of(values), validate=as_flag(validate, "validate")
        )
        return cls._trusted(values, checked)

    @classmethod
    def from_list(cls, rows: Iterable[ArrayLike]) -> Self:
        """Copy one array of shape (n_i, ...) per row."""
        return cls._trusted(*join_rows(rows, "rows"))

    @classmethod
    def from_counts(cls, values: ArrayLike, counts: ArrayLike) -> Self:
        """Cut `values`, shape (N, ...), into rows of these lengths, which add up to N."""
        values = _as_values(values)
        row_splits = splits.splits_from_counts(
            splits.as_counts(counts, device_of(values), most=len(values))
        )
        total = int(to_host(row_splits[-1]))
        if total != len(values):
            raise ValueError(f"counts must add up to the {len(values)} values, got {total}")
        return cls._trusted(values, row_splits)

    @classmethod
    def from_awkward(cls, array: Any) -> Self:
        """Unwrap an awkward array of type `rows * var * ...`, without a copy if it is packed."""
        values, row_splits = awkward_layouts.unwrap(array)
        if isinstance(values, dict):
            raise TypeError(
                f"array holds records with the fields {list(values)}. Pick one, or use "
                "RaggedPointCloud.from_awkward."
            )
        return cls(values, row_splits)

    @classmethod
    def concatenate(cls, arrays: Iterable["RaggedArray"], axis: int = 0) -> Self:
        """Copy ragged arrays into one.

        Parameters
        ----------
        arrays : list of RaggedArray
            At least one, on one device, with entries of one shape.
        axis : {0, 1}
            0 appends rows. 1 joins matching rows, so the arrays need equally many.

        Examples
        --------
        >>> from raggedpc import RaggedArray
        >>> a, b = RaggedArray.from_list([[1], [2, 3]]), RaggedArray.from_list([[4], []])
        >>> [row.tolist() for row in RaggedArray.concatenate([a, b], axis=1)]
        [[1, 4], [2, 3]]
        """
        axis = as_integer(axis, "axis", minimum=None)
        if axis not in (0, 1):
            raise ValueError(f"axis must be 0 (append rows) or 1 (join matching rows), got {axis}")
        arrays = as_list(arrays, "arrays")
        for at, array in enumerate(arrays):
            if not isinstance(array, RaggedArray):
                raise TypeError(f"arrays[{at}] must be a RaggedArray, got {type(array).__name__}")
        if not arrays:
            raise ValueError("arrays must hold at least one RaggedArray, got none")
        counts = [splits.counts_from_splits(array._checked_splits()) for array in arrays]
        values, _ = join_rows([array.values for array in arrays], "arrays")
        arrange = join_matching_rows if axis else append_rows
        return cls._trusted(*arrange(values, counts))

    @property
    def values(self) -> Array:
        """All rows end to end, shape (N, ...)."""
        return self._values

    @property
    def row_splits(self) -> Array:
        """Where each row starts, then N: int64, shape (rows + 1,)."""
        return self._row_splits

    @property
    def counts(self) -> Array:
        """The length of each row: int64, shape (rows,)."""
        return splits.counts_from_splits(self._row_splits)

    @property
    def row_ids(self) -> Array:
        """The row of each value: int64, shape (N,)."""
        return splits.row_ids(self._row_splits, len(self._values))

    @property
    def device(self) -> str:
        """`"cpu"` or `"cuda:N"`."""
        return device_of(self._values)

    def __len__(self) -> int:
        return len(self._row_splits) - 1

    def __iter__(self) -> Iterator[Array]:
        return iter(self.to_list())

    @on_own_device
    def __getitem__(self, key: Any) -> Any:
        """For an integer, a view of that row. For a slice, mask or indices, a `RaggedArray`.

        A flat mask picks rows. A ragged one picks entries, and keeps all the rows.
        """
        if is_jagged(key):
            picks = splits.as_picks(
                flattened_mask(key, "the index", self),
                "the index",
                len(self._values),
                self.device,
                negative=False,
            )
            row_splits = namespace(picks).searchsorted(picks, self._checked_splits())
            return self._trusted(splits.take(self._values, picks), row_splits)
        row = as_single_row(key, len(self))
        _, positions, row_splits = splits.pick_rows(self._row_splits, len(self._values), row or key)
        values = splits.take(self._values, positions)
        return values if row else self._trusted(values, row_splits)

    def head(self, n: int) -> Self:
        """The first `n` entries of each row, or all of a shorter one.

        Examples
        --------
        >>> from raggedpc import RaggedArray
        >>> [row.tolist() for row in RaggedArray.from_list([[1, 2, 3], [4]]).head(2)]
        [[1, 2], [4]]
        """
        positions, row_splits = row_heads(splits.Splits(self._row_splits, len(self._values)), n)
        return self._trusted(splits.take(self._values, positions), row_splits)

    def broadcast(self, per_row: ArrayLike) -> Self:
        """Spread `per_row`, shape (rows, ...), over these rows: one copy for each value.

        Examples
        --------
        >>> from raggedpc import RaggedArray
        >>> a = RaggedArray.from_list([[1, 3], [10]])
        >>> (a - a.broadcast(a.mean())).values
        array([-1.,  1.,  0.])
        """
        per_row = as_array(per_row, "per_row", self.device)
        require_rows(per_row, "per_row", len(self), "row of the array")
        values = splits.spread(per_row, self._row_splits, len(self._values))
        return self._trusted(values, self._row_splits)

    def sum(self, *, fill: float = 0) -> Array:
        """The sum of each row, shape (rows, ...). An empty row gives `fill`.

        Floats are added in float64, in one order on every back end, and rounded once to their own
        dtype. Bools and integers give int64, or uint64 if unsigned, and wrap as in NumPy.

        Examples
        --------
        >>> from raggedpc import RaggedArray
        >>> RaggedArray([1, 2, 3], [0, 2, 2, 3]).sum()
        array([3, 0, 3])
        """
        return reduce_editable_rows(self._values, self._row_splits, "sum", fill=fill)

    def mean(self, *, fill: float = 0) -> Array:
        """The mean of each row, shape (rows, ...). An empty row gives `fill`.

        It is the float64 sum over the count. Floats keep their dtype; the rest give float64.
        """
        return reduce_editable_rows(self._values, self._row_splits, "mean", fill=fill)

    def min(self, *, fill: float = 0) -> Array:
        """The minimum of each row, shape (rows, ...), or NaN if it holds one.

        An empty row gives `fill`, which plays no part in the other rows.
        """
        return reduce_editable_rows(self._values, self._row_splits, "min", fill=fill)

    def max(self, *, fill: float = 0) -> Array:
        """The maximum of each row, shape (rows, ...), or NaN if it holds one.

        An empty row gives `fill`, which plays no part in the other rows.
        """
        return reduce_editable_rows(self._values, self._row_splits, "max", fill=fill)

    @on_own_device
    def copy(self) -> Self:
        """A copy that shares no memory."""
        return self._trusted(self._values.copy(), self._row_splits.copy())

    def _with_arrays(self, change: Callable[[Array], Array]) -> Self:
        return self._trusted(change(self._values), change(self._row_splits))

    def to_list(self) -> list[Array]:
        """A view of each row."""
        bounds = splits.checked_on_host(to_host(self._row_splits), len(self._values)).tolist()
        return [self._values[start:stop] for start, stop in itertools.pairwise(bounds)]

    def to_padded(
        self, fill: float | str, width: int | None = None, *, empty: float | None = None
    ) -> Array:
        """A rectangular array of shape (rows, width, ...).

        Parameters
        ----------
        fill : number, "first" or "repeat"
            What follows a short row: that number, the row's first entry, or the row over and over.
        width : int, optional
            By default the longest row's length. A smaller one raises `ValueError`: see `head`.
        empty : number, optional
            What fills a row without entries. By default a number `fill` does, "first" gives
            zeros, and "repeat" raises `ValueError`.
        """
        return pad_rows(self._values, self._row_splits, fill, width, empty)

    def to_awkward(self) -> Any:
        """An awkward array of type `rows * var * ...` over the same buffers."""
        return awkward_layouts.wrap(self._values, self._checked_splits())

    def _checked_splits(self) -> Array:
        return splits.checked_on_host(self._row_splits, len(self._values))

    def _describe(self) -> Description:
        table = summaries.row_table(self._values, self._row_splits, ["row", "size", "values"])
        totals = [
            summaries.counted(len(self), "row"),
            summaries.counted(len(self._values), "value"),
        ]
        return Description(
            [*totals, summaries.kind(self._values), self.device],
            [("sizes", summaries.sizes(self._row_splits))],
            table,
            ("rows", summaries.row_preview(table)),
        )

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError("a RaggedArray is not rectangular: use .values or .to_padded(fill)")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._values, self._row_splits)


def as_single_row(key: Any, size: int) -> slice | None:
    """The slice that an integer `key` stands for, or None for any other kind of key."""
    if not (isinstance(key, numbers.Number) or getattr(key, "shape", None) == ()):
        return None
    row = as_integer(key, "the index", minimum=None)
    if not -size <= row < size:
        raise OutOfRangeError(f"index {row} is out of range for a length of {size}")
    return slice(row % size, row % size + 1)


def _as_values(values: ArrayLike) -> Array:
    array = as_array(values, "values", if_ragged=" For rows of different lengths, use from_list.")
    if array.ndim == 0:
        raise ValueError(f"values must have shape (N, ...), got the single value {values!r}")
    return array
