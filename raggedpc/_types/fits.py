"""The results of `fit_plane` and `register`."""

from dataclasses import dataclass

import numpy as np

from raggedpc._basics.devices import Array, device_of, to_host
from raggedpc._basics.masks import count_true
from raggedpc._types import summaries
from raggedpc._types.display import Description
from raggedpc._types.moving import Movable


@dataclass(frozen=True, eq=False, repr=False)
class _Fits(Movable):
    """Every field is an array, and the first has a row for each cloud."""

    @property
    def device(self) -> str:
        """`"cpu"` or `"cuda:N"`."""
        return device_of(next(iter(vars(self).values())))

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))


# Pickles store the field names of both.
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Planes(_Fits):
    """One plane for each of B clouds, from `fit_plane`."""

    __module__ = "raggedpc"
    coefficients: Array
    """Shape (B, 4), float64: `a * x + b * y + c * z + d` is a point's signed distance.

    The unit normal points up, and where it is level, to +y or else to +x. All four are NaN for a
    cloud that has no plane."""
    inliers: Array
    """Shape (N,), bool: the points within the threshold of their cloud's plane."""

    def _describe(self) -> Description:
        planes = to_host(self.coefficients)
        shown = [planes[row] if row is not None else None for row in summaries.edge_rows(len(self))]
        lacking = int(np.isnan(planes[:, 0]).sum())
        return Description(
            [summaries.counted(len(self), "cloud"), self.device],
            [
                ("coefficients", "; ".join(map(_numbers, shown))),
                ("inliers", f"{int(count_true(self.inliers)):,} of {len(self.inliers):,} points"),
                ("no plane", summaries.counted(lacking, "cloud") if lacking else ""),
            ],
        )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Registration(_Fits):
    """The motion of each of B clouds onto its target, from `register`."""

    __module__ = "raggedpc"
    matrices: Array
    """Shape (B, 4, 4), float64: `pc.transform(matrices)` lies on the target."""
    fitness: Array
    """Shape (B,), float64: the share of points that then have a target point in reach."""
    rmse: Array
    """Shape (B,), float64: the root mean square of those points' distances. NaN with none."""
    converged: Array
    """Shape (B,), bool: the motion has settled, and the matched surfaces determine all of it.

    Where it is False, the matrix is only the last estimate."""

    def _describe(self) -> Description:
        return Description(
            [summaries.counted(len(self), "cloud"), self.device],
            [
                ("converged", f"{int(count_true(self.converged)):,} of {len(self):,}"),
                ("fitness", _span(to_host(self.fitness))),
                ("rmse", _span(to_host(self.rmse))),
            ],
        )


def _numbers(row: Array | None) -> str:
    return "..." if row is None else f"[{', '.join(f'{number:.4g}' for number in row)}]"


def _span(values: Array) -> str:
    values = values[~np.isnan(values)]
    ends = (values.min(), values.max()) if len(values) else ()
    return " to ".join(dict.fromkeys(f"{end:.3g}" for end in ends))
