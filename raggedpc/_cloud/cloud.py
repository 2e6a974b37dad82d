"""The central type, joined from its themes."""

from raggedpc._cloud.boxes import BoxMethods
from raggedpc._cloud.fitting import FittingMethods
from raggedpc._cloud.geometry import GeometryMethods
from raggedpc._cloud.knn import KnnMethods
from raggedpc._cloud.poisson_sample import PoissonSampleMethods
from raggedpc._cloud.radius_search import RadiusSearchMethods
from raggedpc._cloud.regrouping import RegroupingMethods
from raggedpc._cloud.sampling import SamplingMethods
from raggedpc._cloud.spatial import SpatialMethods
from raggedpc._cloud.tables import TableMethods
from raggedpc._cloud.terrain import TerrainMethods
from raggedpc._cloud.trilinear import TrilinearMethods
from raggedpc._cloud.viewing import ViewingMethods
from raggedpc._cloud.voxels import VoxelMethods


class RaggedPointCloud(
    RadiusSearchMethods,
    KnnMethods,
    PoissonSampleMethods,
    SamplingMethods,
    BoxMethods,
    VoxelMethods,
    TrilinearMethods,
    SpatialMethods,
    RegroupingMethods,
    GeometryMethods,
    TerrainMethods,
    FittingMethods,
    TableMethods,
    ViewingMethods,
):
    """A batch of point clouds of any sizes, stored end to end.

    Every operation treats each cloud as if it were alone, and changes nothing in place. Three
    clouds of 2, 0 and 3 points are laid out like this:

        points       a0 a1 c0 c1 c2      (N, 3)
        row_splits   0 2 2 5             (B + 1,)

    Parameters
    ----------
    points : array, shape (N, 3)
        Finite coordinates, from NumPy, CuPy, PyTorch or any DLPack producer. Contiguous float32
        and float64 are shared, not copied. Integers and lists become float64, and half precision
        float32. Where they live decides the device.
    row_splits : array of int, shape (B + 1,), optional
        Cloud b is `points[row_splits[b]:row_splits[b + 1]]`. By default there is one cloud.
    attributes : mapping, optional
        From a name to an (N, ...) array. Attributes keep their dtype and follow every selection.
    metadata : list of mappings, optional
        One per cloud. It stays on the host and follows its cloud.

    Examples
    --------
    >>> from raggedpc import RaggedPointCloud
    >>> pc = RaggedPointCloud.from_list([[[0, 0, 0], [1, 0, 0]], [], [[0, 0, 0]]])
    >>> len(pc), pc.num_points, pc.counts
    (3, 3, array([2, 0, 1]))
    """

    __module__ = "raggedpc"  # pickles name the public path, which never moves
