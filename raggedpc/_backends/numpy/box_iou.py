"""The IoU of pairs of boxes: the definition that the other back ends repeat."""

import numpy as np

from raggedpc._backends.boxes import turn
from raggedpc._backends.protocol.box_overlap import ALIGNED, TOUCHING
from raggedpc._basics.devices import Array


@np.errstate(all="ignore")  # lanes that divide by zero are not used
def paired_ious(one: Array, other: Array) -> Array:
    """Of two (P, 8) tables of frames, row by row."""
    rows, column = np.arange(len(one)), (one != other).argmax(axis=1)
    swapped = (other[rows, column] < one[rows, column])[:, None]
    a, b, up, length, width, height, cos, sin = np.transpose(np.where(swapped, other, one))
    a2, b2, up2, length2, width2, height2, cos2, sin2 = np.transpose(np.where(swapped, one, other))

    # The second box on the first one's axes. Sizes are halves.
    (x, y), z = turn(a2 - a, b2 - b, cos, sin), up2 - up
    c, s = turn(cos2, sin2, cos, sin)
    is_parallel, is_across = abs(s) <= ALIGNED, abs(c) <= ALIGNED
    c = np.select([is_parallel, is_across], [1.0, 0.0], c)
    s = np.select([is_parallel, is_across], [0.0, 1.0], s)
    lx, ly, wx, wy = length2 * c, length2 * s, -width2 * s, width2 * c
    along, left = turn(x, y, c, s)
    meet = (
        (abs(x) < (length + (abs(lx) + abs(wx))) * TOUCHING)
        & (abs(y) < (width + (abs(ly) + abs(wy))) * TOUCHING)
        & (abs(along) < (length2 + (length * abs(c) + width * abs(s))) * TOUCHING)
        & (abs(left) < (width2 + (length * abs(s) + width * abs(c))) * TOUCHING)
        & (abs(z) < (height + height2) * TOUCHING)
    )

    xs = [x + lx + wx, x - lx + wx, x - lx - wx, x + lx - wx]
    ys = [y + ly + wy, y - ly + wy, y - ly - wy, y + ly - wy]
    under = [_area_under(xs[k], ys[k], xs[k - 3], ys[k - 3], length, width) for k in range(4)]
    area = (under[0] + under[2]) + (under[1] + under[3])
    volume, volume2 = 4 * length * width * (2 * height), 4 * length2 * width2 * (2 * height2)
    shared = area * (np.minimum(height, z + height2) - np.maximum(-height, z - height2))
    shared = np.minimum(shared, np.minimum(volume, volume2))
    return np.where(meet & (shared > 0), shared / (volume + volume2 - shared), 0.0)


def _area_under(x0: Array, y0: Array, x1: Array, y1: Array, length: Array, width: Array) -> Array:
    """The integral of y from x1 to x0 along an edge, with both clamped to the first box."""
    start, stop = np.clip(x0, -length, length), np.clip(x1, -length, length)
    first, last = (y0 + (at - x0) / (x1 - x0) * (y1 - y0) for at in (start, stop))
    low, high = np.minimum(first, last), np.maximum(first, last)
    floor, ceiling = np.clip(low, -width, width), np.clip(high, -width, width)
    within = (ceiling - floor) * ((floor + ceiling) * 0.5)
    mean = ((floor - low) * floor + (high - ceiling) * ceiling + within) / (high - low)
    return np.where(start != stop, (start - stop) * np.where(ceiling > floor, mean, floor), 0.0)
