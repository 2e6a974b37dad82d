"""The result of `local_geometry`."""

from dataclasses import dataclass

from raggedpc._basics.devices import Array, device_of, namespace, on_own_device
from raggedpc._types import summaries
from raggedpc._types.display import Description
from raggedpc._types.moving import Movable


# Pickles store these field names.
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LocalGeometry(Movable):
    """The shape of the neighbourhood of each of N points, from `local_geometry`.

    With the eigenvalues l1 >= l2 >= l3, linearity, planarity and sphericity lie in [0, 1] and add
    up to 1. Where all neighbours coincide, all three are 0. Floats have the points' dtype.

    Examples
    --------
    >>> from raggedpc import RaggedPointCloud
    >>> wall = RaggedPointCloud([[0, 0, 0], [0, 4, 0], [0, 0, 2], [0, 4, 2]])
    >>> shape = wall.local_geometry(k=4)
    >>> shape.eigenvalues[0], shape.normals[0]
    (array([4., 1., 0.]), array([1., 0., 0.]))
    >>> shape.linearity[0].item(), shape.planarity[0].item(), shape.verticality[0].item()
    (0.75, 0.25, 1.0)
    """

    __module__ = "raggedpc"
    eigenvalues: Array
    """Shape (N, 3): the variances along the principal axes, largest first."""
    normals: Array
    """Shape (N, 3): as from `estimate_normals` without a viewpoint. Zero where there is none."""
    counts: Array
    """Shape (N,), int64: the points in each neighbourhood, its own included."""

    @property
    @on_own_device
    def linearity(self) -> Array:
        """Shape (N,): `(l1 - l2) / l1`, near 1 on a wire or an edge."""
        return self._share(self.eigenvalues[:, 0] - self.eigenvalues[:, 1])

    @property
    @on_own_device
    def planarity(self) -> Array:
        """Shape (N,): `(l2 - l3) / l1`, near 1 on the ground or a roof."""
        return self._share(self.eigenvalues[:, 1] - self.eigenvalues[:, 2])

    @property
    @on_own_device
    def sphericity(self) -> Array:
        """Shape (N,): `l3 / l1`, high in foliage."""
        return self._share(self.eigenvalues[:, 2])

    @property
    @on_own_device
    def verticality(self) -> Array:
        """Shape (N,): `1 - |normal's z|`, 1 on a wall. It is 0 where there is no normal."""
        xp, (x, y, z) = namespace(self.normals), self.normals.T
        return xp.maximum(1 - xp.abs(z), 0) * ((x != 0) | (y != 0) | (z != 0))

    @property
    def device(self) -> str:
        """`"cpu"` or `"cuda:N"`."""
        return device_of(self.normals)

    def __len__(self) -> int:
        return len(self.normals)

    def _describe(self) -> Description:
        return Description(
            [summaries.counted(len(self), "point"), str(self.normals.dtype), self.device],
            [
                ("counts", summaries.size_range(self.counts)),
                ("vectors", "eigenvalues, normals"),
                ("features", "linearity, planarity, sphericity, verticality"),
            ],
        )

    def _share(self, variance: Array) -> Array:
        largest = self.eigenvalues[:, 0]
        return variance / (largest + (largest == 0))
