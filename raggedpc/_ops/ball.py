"""Checking the one radius of an operation that visits every point's neighbours."""

from typing import Any

import numpy as np

from raggedpc._backends.protocol.ball import Ball
from raggedpc._basics.validation import as_number, require_searchable
from raggedpc._ops.queries import score_limits
from raggedpc._types.ragged_array import RaggedArray


def as_ball(radius: Any, points: RaggedArray) -> Ball:
    radius = as_number(radius, "radius", sign="non-negative")
    require_searchable(len(points.values))
    return Ball(radius, score_limits(np.array([radius]), points.values.dtype)[0])
