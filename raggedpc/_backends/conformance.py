"""Has mypy check each back end's modules against their protocols. Nothing imports this."""

from typing import TYPE_CHECKING, NamedTuple

from raggedpc._backends.protocol.boxes import BoxSearch
from raggedpc._backends.protocol.cluster import Cluster
from raggedpc._backends.protocol.farthest_point_sample import FarthestPointSample
from raggedpc._backends.protocol.gather import Gather
from raggedpc._backends.protocol.group_keys import GroupKeys
from raggedpc._backends.protocol.knn import Knn
from raggedpc._backends.protocol.local_geometry import LocalShapes
from raggedpc._backends.protocol.poisson_sample import PoissonSample
from raggedpc._backends.protocol.radius_search import RadiusSearch
from raggedpc._backends.protocol.reduce_rows import ReduceRows
from raggedpc._backends.protocol.sort_rows import SortRows
from raggedpc._backends.protocol.trilinear import Trilinear
from raggedpc._backends.protocol.voxelize import Voxelize


class Backend(NamedTuple):
    boxes: BoxSearch
    cluster: Cluster
    farthest_point_sample: FarthestPointSample
    gather: Gather
    group_keys: GroupKeys
    knn: Knn
    local_geometry: LocalShapes
    poisson_sample: PoissonSample
    radius_search: RadiusSearch
    reduce_rows: ReduceRows
    sort_rows: SortRows
    trilinear: Trilinear
    voxelize: Voxelize


if TYPE_CHECKING:

    def _numpy() -> Backend:
        from raggedpc._backends.numpy import (
            boxes,
            cluster,
            farthest_point_sample,
            gather,
            group_keys,
            knn,
            local_geometry,
            poisson_sample,
            radius_search,
            reduce_rows,
            sort_rows,
            trilinear,
            voxelize,
        )

        return Backend(
            boxes,
            cluster,
            farthest_point_sample,
            gather,
            group_keys,
            knn,
            local_geometry,
            poisson_sample,
            radius_search,
            reduce_rows,
            sort_rows,
            trilinear,
            voxelize,
        )

    def _numba() -> Backend:
        from raggedpc._backends.numba import (
            boxes,
            cluster,
            farthest_point_sample,
            gather,
            group_keys,
            knn,
            local_geometry,
            poisson_sample,
            radius_search,
            reduce_rows,
            sort_rows,
            trilinear,
            voxelize,
        )

        return Backend(
            boxes,
            cluster,
            farthest_point_sample,
            gather,
            group_keys,
            knn,
            local_geometry,
            poisson_sample,
            radius_search,
            reduce_rows,
            sort_rows,
            trilinear,
            voxelize,
        )

    def _cuda() -> Backend:
        from raggedpc._backends.cuda import (
            boxes,
            cluster,
            farthest_point_sample,
            gather,
            group_keys,
            knn,
            local_geometry,
            poisson_sample,
            radius_search,
            reduce_rows,
            sort_rows,
            trilinear,
            voxelize,
        )

        return Backend(
            boxes,
            cluster,
            farthest_point_sample,
            gather,
            group_keys,
            knn,
            local_geometry,
            poisson_sample,
            radius_search,
            reduce_rows,
            sort_rows,
            trilinear,
            voxelize,
        )
