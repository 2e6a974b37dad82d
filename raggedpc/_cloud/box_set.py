"""`Boxes`: the upright boxes of each cloud of a batch."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np

from raggedpc._backends.protocol.boxes import CONVENTIONS
from raggedpc._basics import row_splits as splits
from raggedpc._basics.coordinates import real_dtype
from raggedpc._basics.devices import (
    Array,
    ArrayLike,
    as_array,
    device_of,
    namespace,
    on_device,
    on_own_device,
)
from raggedpc._basics.frozen import FrozenDict
from raggedpc._basics.validation import as_choice, require_rows
from raggedpc._cloud.fields import changed_attributes, joined_attributes, named
from raggedpc._ops import box_geometry, box_overlap
from raggedpc._ops.box_frames import as_box_table, as_rows, require_sound_boxes
from raggedpc._types import awkward_layouts, summaries
from raggedpc._types.box_rows import BoxRows
from raggedpc._types.display import Description
from raggedpc._types.jagged import flattened, flattened_mask
from raggedpc._types.joining import as_list, join_rows
from raggedpc._types.neighbors import Neighbors
from raggedpc._types.ragged_array import RaggedArray, as_single_row

_FIELD = "boxes"  # of an awkward record


class Boxes(awkward_layouts.AwkwardArgument, BoxRows):
    """Upright, turned boxes, with a row for each cloud of a batch.

    `len` is the number of clouds, and indexing picks clouds, as for a batch. Nothing changes in
    place. Every method that takes boxes takes these, and reads them by their own convention.

    Parameters
    ----------
    values : array, shape (M, 7)
        A position, three sizes of at least 0 and an angle. Contiguous float32 and float64 are
        shared, not copied. Without `row_splits`, it may be anything that `points_in_boxes` takes,
        such as a `RaggedArray` or a (B, M, 7) array.
    row_splits : array of int, shape (B + 1,), optional
        Cloud b has `values[row_splits[b]:row_splits[b + 1]]`. By default there is one cloud.
    convention : {"center", "bottom", "kitti_camera"}
        As for `RaggedPointCloud.points_in_boxes`.
    attributes : mapping, optional
        From a name to an (M, ...) array, such as a class or a score. They follow every selection.

    Examples
    --------
    >>> from raggedpc import Boxes
    >>> car, bike = [9, 0, 0, 4, 2, 1.5, 0], [3, 1, 0, 2, 1, 2, 0.5]
    >>> boxes = Boxes([car, bike, car], [0, 2, 3], attributes={"label": [0, 1, 0]})
    >>> len(boxes), boxes.select(boxes.attributes["label"] == 0).counts
    (2, array([1, 1]))
    """

    __module__ = "raggedpc"  # pickles name the public path, which never moves
    _attributes: FrozenDict
    _source_indices: Array | None

    def __init__(
        self,
        values: ArrayLike,
        row_splits: ArrayLike | None = None,
        *,
        convention: str = "center",
        attributes: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        self._convention = str(as_choice(convention, "convention", CONVENTIONS))
        if isinstance(values, BoxRows):
            raise TypeError("values is already a Boxes. Use its methods, or pass its .values.")
        if row_splits is None:
            values, row_splits = as_rows(values, "values", 1, None)
        values = as_box_table(values, "values", None)
        with on_device(device_of(values)):
            values = values.astype(real_dtype(values.dtype), copy=False)
        self._ragged = RaggedArray(values, row_splits)
        require_sound_boxes(self._ragged)
        self._attributes = FrozenDict(self._as_attributes(attributes))
        self._source_indices = None

    @classmethod
    def _trusted(
        cls,
        values: Array,
        row_splits: Array,
        convention: str,
        attributes: Mapping[str, Array],
        source_indices: Array | None = None,
    ) -> Self:
        boxes = cls.__new__(cls)
        boxes._ragged, boxes._convention = RaggedArray._trusted(values, row_splits), convention
        boxes._attributes, boxes._source_indices = FrozenDict(attributes), source_indices
        return boxes

    @classmethod
    def from_list(
        cls,
        rows: Iterable[ArrayLike],
        *,
        convention: str = "center",
        attributes: Mapping[str, Iterable[ArrayLike]] | None = None,
    ) -> Self:
        """Copy one (m_i, 7) array per cloud. Each attribute is one (m_i, ...) array per cloud."""
        values, row_splits = join_rows(rows, "rows", convert=as_box_table)
        joined = joined_attributes(attributes, row_splits, "box")
        return cls(values, row_splits, convention=convention, attributes=joined)

    @classmethod
    def from_awkward(cls, array: Any, *, convention: str | None = None) -> Self:
        """Unwrap `clouds * var * 7 * float`, or records with such a field `boxes` and attributes.

        By default the convention is the one that `to_awkward` noted, or else "center".
        """
        content, row_splits = awkward_layouts.unwrap(array)
        fields = content if isinstance(content, dict) else {_FIELD: content}
        if _FIELD not in fields:
            raise ValueError(f"array's records need a field {_FIELD}, got {list(fields)}")
        noted = array.layout.purelist_parameter("convention")
        if noted and convention not in (None, noted):
            raise ValueError(
                f"convention is {convention!r}, but the array's boxes are in {noted!r}"
            )
        convention = noted or ("center" if convention is None else convention)
        return cls(fields.pop(_FIELD), row_splits, convention=convention, attributes=fields)

    @classmethod
    def concatenate(cls, sets: Iterable[Self], axis: int = 0) -> Self:
        """Copy boxes of one convention and device, with the same attribute names, into one.

        `axis=0` appends clouds. `axis=1` joins the boxes of matching clouds.
        """
        sets = as_list(sets, "sets")
        if not sets:
            raise ValueError("sets must hold at least one Boxes, got none")
        for at, each in enumerate(sets):
            _require_alike(sets[0], each, f"sets[{at}]")
        # Sets without a box have no say in the attributes.
        filled = [each for each in sets if len(each.values)] or sets[:1]
        for each in filled:
            if each._attributes.keys() != filled[0]._attributes.keys():
                raise ValueError(
                    f"sets must have the same attributes, got {sorted(filled[0]._attributes)} and "
                    f"{sorted(each._attributes)}"
                )
        first = sets[0]
        values, starts = join_rows([each.values for each in sets], "sets", first.device)
        with on_device(first.device):
            numbers = RaggedArray._trusted(namespace(values).arange(len(values)), starts)
        pieces = zip(numbers, sets, strict=True)
        order = RaggedArray.concatenate([RaggedArray(n, s.row_splits) for n, s in pieces], axis)
        tables = [each._checked_attributes() for each in filled]
        attributes = {
            name: join_rows([table[name] for table in tables], label, first.device)[0]
            for name, label, _ in named(tables[0])
        }
        joined = cls._trusted(values, starts, first._convention, attributes)
        joined = joined._taken(order.values, order.row_splits)
        joined._source_indices = None
        return joined

    @property
    def values(self) -> Array:
        """All clouds' boxes end to end: float32 or float64, shape (M, 7)."""
        return self._ragged.values

    @property
    def row_splits(self) -> Array:
        """Where each cloud's boxes start, then M: int64, shape (B + 1,)."""
        return self._ragged.row_splits

    @property
    def convention(self) -> str:
        """How to read `values`: "center", "bottom" or "kitti_camera"."""
        return self._convention

    @property
    def attributes(self) -> Mapping[str, Array]:
        """A read-only mapping from names to arrays of shape (M, ...)."""
        return self._attributes

    @property
    def source_indices(self) -> Array | None:
        """After a selection or `nms`, each box's row in the boxes it was taken from. Else None."""
        return self._source_indices

    @property
    def counts(self) -> Array:
        """The number of boxes of each cloud: int64, shape (B,)."""
        return self._ragged.counts

    @property
    def cloud_ids(self) -> Array:
        """The cloud of each box: int64, shape (M,)."""
        return self._ragged.row_ids

    @property
    def device(self) -> str:
        """`"cpu"` or `"cuda:N"`."""
        return self._ragged.device

    def __len__(self) -> int:
        return len(self._ragged)

    @on_own_device
    def __getitem__(self, key: Any) -> Self:
        """The boxes of the clouds picked by an integer, a slice, a mask or indices."""
        key = as_single_row(key, len(self)) or key
        _, picks, row_splits = splits.pick_rows(self.row_splits, len(self.values), key)
        if isinstance(picks, slice):
            picks = namespace(row_splits).arange(picks.start, picks.stop, dtype=np.int64)
        return self._taken(picks, row_splits)

    def __iter__(self) -> Iterator[Self]:
        return (self[cloud] for cloud in range(len(self)))

    @on_own_device
    def select(self, mask_or_indices: ArrayLike) -> Self:
        """Keep some boxes, and all the clouds.

        It takes an (M,) mask, or rows of `values`. Those may repeat and come in any order: each
        box goes to its own cloud, in the order given.
        """
        total, row_splits = len(self.values), self._ragged._checked_splits()
        key = flattened_mask(mask_or_indices, "mask_or_indices", self._ragged)
        picks = splits.as_picks(key, "mask_or_indices", total, self.device, negative=False)
        return self._taken(*splits.grouped_by_row(row_splits, picks))

    def with_attributes(self, /, **arrays: ArrayLike | None) -> Self:
        """The same boxes with these (M, ...) attributes added or replaced. None removes one."""
        attributes = self._as_attributes(changed_attributes(self._attributes, arrays))
        return self._trusted(self.values, self.row_splits, self._convention, attributes)

    def to_awkward(self) -> Any:
        """`clouds * var * {boxes: 7 * float, <attributes>}`, with the parameter `convention`."""
        import awkward as ak

        fields = {_FIELD: self.values, **self._checked_attributes()}
        lists = awkward_layouts.wrap(fields, self._ragged._checked_splits()).layout
        records = lists.content.with_parameter("convention", self._convention)
        return ak.Array(lists.copy(content=records))

    def corners(self) -> Array:
        """Shape (M, 8, 3), in the points' frame.

        The bottom face comes first, then the top, each as front left, front right, back right and
        back left. That is OpenPCDet's order.

        Examples
        --------
        >>> from raggedpc import Boxes
        >>> Boxes([[0, 0, 1, 4, 2, 2, 0]]).corners()[0, :2].tolist()
        [[2.0, 1.0, 0.0], [2.0, -1.0, 0.0]]
        """
        return box_geometry.corners(self._ragged, self._convention)

    def to_convention(self, name: str) -> Self:
        """The same boxes around the same points, as "center" or as "bottom".

        "kitti_camera" has another vertical axis, so the points must move too: use `transform`.
        """
        values = box_geometry.to_convention(self._ragged, self._convention, name)
        return self._trusted(values, self.row_splits, name, self._attributes)

    def transform(self, matrix: ArrayLike, *, convention: str | None = None) -> Self:
        """Move the boxes as `pc.transform(matrix)` moves their points.

        Angles come back within -pi to pi. An attribute `velocity` is turned and scaled too: (M, 3),
        or (M, 2) for the two horizontal axes.

        Parameters
        ----------
        matrix : array, shape (4, 4) or (B, 4, 4)
            Any product of turns about the vertical, flips, uniform scales and shifts.
        convention : str, optional
            The result's, if it differs. Into or out of "kitti_camera", the matrix is a calibration
            and may tilt the vertical by up to 2 degrees. Each centre then moves exactly, and its
            box stays upright.

        Raises
        ------
        ValueError
            For a shear, unequal scales or any other tilt.

        Examples
        --------
        >>> import numpy as np
        >>> from raggedpc import Boxes
        >>> Boxes([[9, 2, 0, 4, 2, 1, 0.5]]).transform(np.diag([1, -1, 1, 1])).values.tolist()
        [[9.0, -2.0, 0.0, 4.0, 2.0, 1.0, -0.5]]
        """
        target = self._convention if convention is None else convention
        attributes = self._checked_attributes()
        values, velocity = box_geometry.transform(
            self._ragged, attributes.get("velocity"), matrix, self._convention, target
        )
        if velocity is not None:
            attributes["velocity"] = velocity
        return self._trusted(values, self.row_splits, target, attributes)

    def iou(self, other: Self | None = None, *, mode: str = "3d") -> RaggedArray:
        """Each box's intersection over union with every box of its cloud.

        It is float64, symmetric and identical on all back ends. Equal boxes give 1. Boxes that only
        touch give 0, and so does a box without volume, or in "bev" without area.

        Parameters
        ----------
        other : Boxes, optional
            With as many clouds, in the same convention. By default these boxes.
        mode : {"3d", "bev"}
            Of volumes, or of areas seen from above.

        Returns
        -------
        RaggedArray
            A row for each box. `.to_padded(0)` makes it a matrix.

        Examples
        --------
        >>> from raggedpc import Boxes
        >>> Boxes([[0, 0, 0, 4, 2, 2, 0], [1, 0, 0, 4, 2, 2, 0]]).iou().to_padded(0).tolist()
        [[1.0, 0.6], [0.6, 1.0]]
        """
        return box_overlap.iou(self._ragged, self._rows_of(other), self._convention, mode)

    def overlaps(
        self, other: Self | None = None, *, mode: str = "3d", min_iou: float = 0.0
    ) -> Neighbors:
        """Only the pairs whose `iou` is above `min_iou`, without testing all pairs.

        Returns
        -------
        Neighbors
            For each box, ascending rows of `other.values`. Its `distances` hold their IoU. Without
            `other`, a box also finds itself.

        Examples
        --------
        >>> from raggedpc import Boxes
        >>> cars = Boxes([[0, 0, 0, 4, 2, 2, 0], [9, 0, 0, 4, 2, 2, 0]])
        >>> found = cars.overlaps(Boxes([[1, 0, 0, 4, 2, 2, 0]]))
        >>> found.counts, found.distances
        (array([1, 0]), array([0.6]))
        """
        others = self._rows_of(other)
        return box_overlap.overlaps(self._ragged, others, self._convention, mode, min_iou)

    def nms(
        self,
        scores: ArrayLike | str,
        threshold: float,
        *,
        mode: str = "bev",
        labels: ArrayLike | str | None = None,
        max_keep: int | None = None,
    ) -> Self:
        """Non-maximum suppression in each cloud.

        From the highest score down, a box is kept unless its `iou` with a kept box of its cloud and
        label is above `threshold`. Of equal scores, the lower index comes first.

        Parameters
        ----------
        scores : array of shape (M,), or an attribute's name
            They are compared as float64. NaN raises `ValueError`.
        threshold : float, from 0 to 1
        mode : {"bev", "3d"}
        labels : array of shape (M,), or an attribute's name, optional
            Integers or text. Boxes of different labels never suppress each other.
        max_keep : int, optional
            The most boxes to keep in each cloud, of all labels together.

        Returns
        -------
        Boxes
            Each cloud's kept boxes, best first. `source_indices` tells which they were.

        Examples
        --------
        >>> from raggedpc import Boxes
        >>> boxes = Boxes([[x, 0, 0, 4, 2, 2, 0] for x in (0, 1, 9)])
        >>> boxes.nms([0.5, 0.7, 0.9], 0.5).source_indices
        array([2, 1])
        """
        scores, labels = self._look_up(scores, "scores"), self._look_up(labels, "labels")
        kept = box_overlap.nms(
            self._ragged, self._convention, scores, threshold, mode, labels, max_keep
        )
        return self._taken(*kept)

    def _rows_of(self, other: Self | None) -> RaggedArray:
        if other is None:
            return self._ragged
        _require_alike(self, other, "other")
        return other._ragged

    def _look_up(self, value: Any, name: str) -> Any:
        if isinstance(value, str) and value not in self._attributes:
            raise ValueError(
                f"{name} must be an array, or an attribute's name among {list(self._attributes)}, "
                f"got {value!r}"
            )
        return self._attributes[value] if isinstance(value, str) else value

    def _taken(self, positions: Array, row_splits: Array) -> Self:
        tables = self._checked_attributes()
        attributes = {name: splits.take(table, positions) for name, table in tables.items()}
        values = splits.take(self.values, positions)
        return self._trusted(values, row_splits, self._convention, attributes, positions)

    def _as_attributes(self, attributes: Mapping[str, ArrayLike] | None) -> dict[str, Array]:
        arrays = {}
        for name, label, value in named(attributes):
            if name == _FIELD:
                raise ValueError(f'an attribute cannot be named "{_FIELD}", which names the values')
            arrays[name] = as_array(flattened(value, label, self._ragged), label, self.device)
            require_rows(arrays[name], label, len(self.values), "box")
        return arrays

    def _checked_attributes(self) -> dict[str, Array]:
        """With a row for each box, whatever shapes users have set since."""
        return self._as_attributes(self._attributes)

    def _describe(self) -> Description:
        table = summaries.row_table(self.values, self.row_splits, ["cloud", "boxes", "values"])
        totals = [
            summaries.counted(len(self), "cloud"),
            summaries.counted(len(self.values), "box", "boxes"),
        ]
        facts = [
            ("sizes", summaries.sizes(self.row_splits)),
            ("attributes", summaries.fields(self._attributes)),
        ]
        headline = [*totals, self._convention, str(self.values.dtype), self.device]
        return Description(headline, facts, table, ("values", summaries.row_preview(table)))

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError("a Boxes is not rectangular: use .values, or Boxes.concatenate for a list")

    def __getstate__(self) -> dict[str, Any]:
        names = ("values", "row_splits", "convention", "attributes", "source_indices")
        return {name: getattr(self, name) for name in names}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(self._trusted(**state)))


def _require_alike(boxes: Boxes, other: Any, name: str) -> None:
    if not isinstance(other, Boxes):
        raise TypeError(f"{name} must be a Boxes, got {type(other).__name__}")
    if other.convention != boxes.convention:
        raise ValueError(
            f"{name} is in the convention {other.convention!r}, but the boxes it goes with are in "
            f"{boxes.convention!r}. Bring them into one, with to_convention or transform."
        )
