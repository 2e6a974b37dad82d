"""The result of `roi_pool`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from raggedpc._basics.devices import Array, device_of, on_own_device
from raggedpc._basics.frozen import FrozenDict
from raggedpc._types import summaries
from raggedpc._types.display import Description
from raggedpc._types.moving import Movable


# Pickles store these field names.
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RoiPool(Movable):
    """S slots for each of the M boxes of a batch, from `roi_pool`.

    Examples
    --------
    >>> from raggedpc import RaggedPointCloud
    >>> pc = RaggedPointCloud([[0, 0, 0], [1, 0, 0], [5, 0, 0]])
    >>> pooled = pc.roi_pool([[0, 0, 0, 2, 2, 2, 0], [9, 0, 0, 2, 2, 2, 0]], 3)
    >>> pooled.indices.tolist(), pooled.counts.tolist(), pooled.empty.tolist()
    ([[0, 1, 0], [-1, -1, -1]], [2, 0], [False, True])
    """

    __module__ = "raggedpc"
    points: Array
    """Shape (M, S, 3), in the batch's dtype. Zeros for an empty box."""
    attributes: Mapping[str, Array]
    """From a name to an (M, S, ...) array. Zeros for an empty box."""
    indices: Array
    """Shape (M, S), int64: each slot's row in the whole batch, or -1 in an empty box."""
    counts: Array
    """Shape (M,), int64: how many points each box holds, even above S."""
    box_row_splits: Array
    """Which boxes belong to each cloud, shape (B + 1,)."""

    @property
    @on_own_device
    def empty(self) -> Array:
        """Shape (M,), bool: the boxes that hold no point."""
        return self.counts == 0

    @property
    def device(self) -> str:
        """`"cpu"` or `"cuda:N"`."""
        return device_of(self.indices)

    def __len__(self) -> int:
        return len(self.counts)

    def _describe(self) -> Description:
        clouds = summaries.counted(len(self.box_row_splits) - 1, "cloud")
        boxes = summaries.counted(len(self), "box", "boxes")
        slots = summaries.counted(self.indices.shape[1], "slot")
        return Description(
            [clouds, f"{boxes} of {slots}", str(self.points.dtype), self.device],
            [
                ("counts", summaries.size_range(self.counts)),
                ("attributes", summaries.fields(self.attributes, leading=2)),
            ],
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, attributes=FrozenDict(state["attributes"]))
