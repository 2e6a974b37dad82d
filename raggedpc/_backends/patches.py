"""Reading across the edges of a raster's patches, on any device. See `protocol.raster`."""

from raggedpc._backends.protocol.raster import SIDE
from raggedpc._basics.devices import Array, namespace

# Along one axis, for the patch before, the patch itself and the one after: from where, to where.
_PARTS = (
    (slice(-1, None), slice(0, 1)),
    (slice(None), slice(1, -1)),
    (slice(0, 1), slice(-1, None)),
)


def framed(raster: Array, links: Array) -> Array:
    """(P, SIDE + 2, SIDE + 2): each patch amid the cells that touch it."""
    frames = namespace(raster).empty((len(raster), SIDE + 2, SIDE + 2), raster.dtype)
    for link in range(9):
        (from_y, to_y), (from_x, to_x) = _PARTS[link // 3], _PARTS[link % 3]
        frames[:, to_y, to_x] = raster[:, from_y, from_x][links[:, link]]
    return frames


def shifted(frames: Array, dy: int, dx: int) -> Array:
    """A view with each cell's neighbour at this offset."""
    return frames[:, 1 + dy : 1 + dy + SIDE, 1 + dx : 1 + dx + SIDE]
