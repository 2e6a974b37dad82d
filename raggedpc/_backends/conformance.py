"""Has mypy check each back end's modules against their protocols. None of it runs."""

from typing import TYPE_CHECKING, NamedTuple

from raggedpc._backends.protocol.box_overlap import BoxOverlap
from raggedpc._backends.protocol.boxes import BoxSearch, FusedBoxSearch
from raggedpc._backends.protocol.cluster import Cluster
from raggedpc._backends.protocol.farthest_point_sample import (
    FarthestPointSample,
    FusedFarthestPointSample,
)
from raggedpc._backends.protocol.gather import Gather
from raggedpc._backends.protocol.group_keys import GroupKeys
from raggedpc._backends.protocol.knn import Knn
from raggedpc._backends.protocol.local_geometry import LocalShapes
from raggedpc._backends.protocol.padding import Padding
from raggedpc._backends.protocol.plane_votes import PlaneVotes
from raggedpc._backends.protocol.poisson_sample import PoissonSample
from raggedpc._backends.protocol.radius_search import FirstWithin, RadiusSearch
from raggedpc._backends.protocol.raster import Raster
from raggedpc._backends.protocol.reduce_rows import ReduceRows
from raggedpc._backends.protocol.softmax_rows import SoftmaxRows
from raggedpc._backends.protocol.sort_rows import SortRows
from raggedpc._backends.protocol.trilinear import Trilinear
from raggedpc._backends.protocol.voxelize import FusedVoxelize, Voxelize
from raggedpc._backends.protocol.wide_search import FusedWideSearch, WideSearch


class Everywhere(NamedTuple):
    box_overlap: BoxOverlap
    cluster: Cluster
    gather: Gather
    group_keys: GroupKeys
    knn: Knn
    local_geometry: LocalShapes
    padding: Padding
    plane_votes: PlaneVotes
    radius_search: RadiusSearch
    raster: Raster
    reduce_rows: ReduceRows
    softmax_rows: SoftmaxRows
    sort_rows: SortRows
    trilinear: Trilinear


class OnCpu(NamedTuple):
    boxes: BoxSearch
    farthest_point_sample: FarthestPointSample
    poisson_sample: PoissonSample
    voxelize: Voxelize
    first_within: FirstWithin
    wide_search: WideSearch


class OnGpu(NamedTuple):
    boxes: FusedBoxSearch
    farthest_point_sample: FusedFarthestPointSample
    poisson_sample: PoissonSample
    voxelize: FusedVoxelize
    wide_search: FusedWideSearch


if TYPE_CHECKING:

    def _numpy() -> None:
        from raggedpc._backends.numpy import (
            box_overlap,
            boxes,
            cluster,
            farthest_point_sample,
            gather,
            group_keys,
            knn,
            local_geometry,
            padding,
            plane_votes,
            poisson_sample,
            radius_search,
            raster,
            reduce_rows,
            softmax_rows,
            sort_rows,
            trilinear,
            voxelize,
            wide_search,
        )

        Everywhere(
            box_overlap,
            cluster,
            gather,
            group_keys,
            knn,
            local_geometry,
            padding,
            plane_votes,
            radius_search,
            raster,
            reduce_rows,
            softmax_rows,
            sort_rows,
            trilinear,
        )
        OnCpu(boxes, farthest_point_sample, poisson_sample, voxelize, radius_search, wide_search)

    def _numba() -> None:
        from raggedpc._backends.numba import (
            box_overlap,
            boxes,
            cluster,
            farthest_point_sample,
            gather,
            group_keys,
            knn,
            local_geometry,
            padding,
            plane_votes,
            poisson_sample,
            radius_search,
            raster,
            reduce_rows,
            softmax_rows,
            sort_rows,
            trilinear,
            voxelize,
            wide_search,
        )

        Everywhere(
            box_overlap,
            cluster,
            gather,
            group_keys,
            knn,
            local_geometry,
            padding,
            plane_votes,
            radius_search,
            raster,
            reduce_rows,
            softmax_rows,
            sort_rows,
            trilinear,
        )
        OnCpu(boxes, farthest_point_sample, poisson_sample, voxelize, radius_search, wide_search)

    def _cuda() -> None:
        from raggedpc._backends.cuda import (
            box_overlap,
            boxes,
            cluster,
            farthest_point_sample,
            gather,
            group_keys,
            knn,
            local_geometry,
            padding,
            plane_votes,
            poisson_sample,
            radius_search,
            raster,
            reduce_rows,
            softmax_rows,
            sort_rows,
            trilinear,
            voxelize,
            wide_search,
        )

        Everywhere(
            box_overlap,
            cluster,
            gather,
            group_keys,
            knn,
            local_geometry,
            padding,
            plane_votes,
            radius_search,
            raster,
            reduce_rows,
            softmax_rows,
            sort_rows,
            trilinear,
        )
        OnGpu(boxes, farthest_point_sample, poisson_sample, voxelize, wide_search)
