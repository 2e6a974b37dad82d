"""The result of `points_in_boxes`."""

from dataclasses import dataclass, replace

from raggedpc._basics.devices import Array
from raggedpc._basics.row_splits import take
from raggedpc._types.display import Description
from raggedpc._types.index_rows import IndexRows
from raggedpc._types.padding import row_heads


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BoxPoints(IndexRows):
    """One row of ascending point indices for each box, from `points_in_boxes`.

    Examples
    --------
    >>> from raggedpc import RaggedPointCloud
    >>> pc = RaggedPointCloud([[0, 0, 0], [1, 0, 0], [5, 0, 0]])
    >>> inside = pc.points_in_boxes([[0, 0, 0, 2, 2, 2, 0], [5, 0, 0, 2, 2, 2, 0]])
    >>> inside.indices, inside.row_splits
    (array([0, 1, 2]), array([0, 2, 3]))
    """

    __module__ = "raggedpc"

    @property
    def box_row_splits(self) -> Array:
        """Which boxes belong to each cloud, shape (B + 1,)."""
        return self._cloud_row_splits

    def head(self, n: int) -> "BoxPoints":
        """The `n` lowest indices of each box."""
        indices, splits = self._arrays()
        positions, row_splits = row_heads(splits, n)
        return replace(self, indices=take(indices, positions), row_splits=row_splits)

    def _describe(self) -> Description:
        return self._describe_rows("box", "boxes", "point")
