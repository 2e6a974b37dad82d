"""Each cloud's bounding box."""

from raggedpc._basics.devices import Array, namespace, on_own_device
from raggedpc._types.ragged_array import RaggedArray


@on_own_device
def bounds(points: RaggedArray) -> Array:
    return namespace(points.values).stack([points.min(), points.max()], axis=1)
