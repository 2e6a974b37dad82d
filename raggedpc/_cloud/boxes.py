"""Points in boxes, and boxes around points."""

from collections.abc import Iterable

from raggedpc._basics.devices import Array, ArrayLike
from raggedpc._cloud.box_set import Boxes
from raggedpc._cloud.selection import Selection
from raggedpc._ops import boxes as operations
from raggedpc._ops.fit_boxes import fit_boxes
from raggedpc._ops.roi_voxel_pool import roi_voxel_pool
from raggedpc._types.box_points import BoxPoints
from raggedpc._types.box_rows import UNSTATED
from raggedpc._types.ragged_array import RaggedArray
from raggedpc._types.roi_pool import RoiPool


class BoxMethods(Selection):
    def points_in_boxes(
        self,
        boxes: Boxes | RaggedArray | ArrayLike,
        *,
        convention: str = UNSTATED,
        margin: ArrayLike = 0.0,
    ) -> BoxPoints:
        """Find all the points of each oriented box, in ascending order.

        A box is a centre, three half sizes, and the cosine c and sine s of its heading. With
        `(a, b, up)` a point's offset from the centre, the point is inside when `|a*c + b*s|`,
        `|b*c - a*s|` and `|up|` are each at most their half size. Faces are inside, and boxes may
        share points. The test runs in float32 if points and boxes both are, else in float64.

        Parameters
        ----------
        boxes : Boxes, RaggedArray, list of arrays, or array
            An (M_b, 7) table for each cloud, or (B, M, 7), or (M, 7) for a batch of one cloud.
        convention : {"center", "bottom", "kitti_camera"}
            "center" is x, y, z, dx, dy, dz, yaw, with z up and yaw counter-clockwise from +x, as
            in OpenPCDet. "bottom" has z on the bottom face, as in mmdetection3d. "kitti_camera"
            is x, y, z, h, w, l, ry, with y pointing down and on the bottom face, as in KITTI.
            A `Boxes` knows its own, and refuses another.
        margin : float or triple, >= 0
            Moves each face outward. A triple is length, width, height in every convention.

        Returns
        -------
        BoxPoints
            A row for each box, cloud after cloud.

        Raises
        ------
        ValueError
            For a negative size, an entry that is not finite, or a wrong shape.
        MemoryError
            If the result cannot fit.

        Examples
        --------
        >>> from math import pi
        >>> from raggedpc import RaggedPointCloud
        >>> pc = RaggedPointCloud([[1, 1, 0], [1, -1, 0], [0, 0, 0]])
        >>> pc.points_in_boxes([[0, 0, 0, 4, 1, 1, pi / 4]]).indices
        array([0, 2])
        """
        return operations.points_in_boxes(self._ragged, boxes, convention, margin)

    def roi_pool(
        self,
        boxes: Boxes | RaggedArray | ArrayLike,
        num_samples: int,
        *,
        convention: str = UNSTATED,
        margin: ArrayLike = 0.0,
        frame: str = "world",
        attributes: Iterable[str] | None = None,
    ) -> RoiPool:
        """Fill S slots for each box with its first points by index, and their attributes.

        With n < S points, slot k repeats slot k mod n. An empty box gives zeros and index -1.

        Parameters
        ----------
        boxes, convention, margin
            As for `points_in_boxes`, which also gives the inside test.
        num_samples : int
            S, at least 1.
        frame : {"world", "box"}
            "box" gives each point's offset from its box's centre: along the heading, to its left
            and up, in every convention. Attributes are never turned.
        attributes : list of str, optional
            Which to pool. By default all.

        Returns
        -------
        RoiPool

        Raises
        ------
        ValueError
            As `points_in_boxes`, and for an unknown attribute.
        MemoryError
            If the result cannot fit.

        Examples
        --------
        >>> from raggedpc import RaggedPointCloud
        >>> pc = RaggedPointCloud([[9, 0, 0], [4, 0, 0], [5, 1, 0]], attributes={"id": [7, 8, 9]})
        >>> pooled = pc.roi_pool([[5, 0, 0, 2, 2, 2, 0]], 3, frame="box")
        >>> pooled.points[0].tolist()
        [[-1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [-1.0, 0.0, 0.0]]
        >>> pooled.attributes["id"]
        array([[8, 9, 8]])
        """
        picked = operations.pick_attributes(self._checked_attributes(), attributes)
        return operations.roi_pool(
            self._ragged, picked, boxes, num_samples, convention, margin, frame
        )

    def roi_voxel_pool(
        self,
        boxes: Boxes | RaggedArray | ArrayLike,
        shape: tuple[int, int, int],
        values: ArrayLike,
        how: str,
        *,
        convention: str = UNSTATED,
    ) -> Array:
        """Cut each box into a grid, and reduce the values of the points in each cell.

        This is the RoI-aware pooling of Part-A2, with no cap on a cell's points. With `offset` a
        value of the inside test, a point's cell is `floor((offset + size / 2) / size * cells)` in
        float64. The far face belongs to the last cell. `raggedpc.torch` has it with a gradient.

        Parameters
        ----------
        boxes, convention
            As for `points_in_boxes`.
        shape : (X, Y, Z)
            The cells along the heading, to its left and up, in every convention.
        values : array, shape (N, C) or (N, ...)
        how : {"sum", "mean", "min", "max"}

        Returns
        -------
        array, shape (M, X, Y, Z, C)
            Zeros in empty cells.

        Examples
        --------
        >>> from raggedpc import RaggedPointCloud
        >>> pc = RaggedPointCloud([[-1, 0, 0], [1, 0, 0], [2, 0, 0]])
        >>> pooled = pc.roi_voxel_pool([[0, 0, 0, 4, 2, 2, 0]], (2, 1, 1), [[5], [6], [7]], "max")
        >>> pooled.shape, pooled.ravel().tolist()
        ((1, 2, 1, 1, 1), [5, 7])
        """
        return roi_voxel_pool(self._ragged, boxes, shape, values, how, convention)

    def fit_boxes(self) -> Boxes:
        """For each cloud, the upright box of least area that holds all its points.

        Returns
        -------
        Boxes
            One float64 box for each cloud, in the "center" convention, and none for an empty cloud.
            Its length is its longer side, and its yaw is above -pi / 2 and at most pi / 2.

        Examples
        --------
        >>> from raggedpc import RaggedPointCloud
        >>> pc = RaggedPointCloud([[0, 0, 0], [4, 0, 0], [4, 2, 1], [0, 2, 0], [1, 1, 0]])
        >>> pc.fit_boxes().values.tolist()
        [[2.0, 1.0, 0.5, 4.0, 2.0, 1.0, 0.0]]
        """
        fitted = fit_boxes(self._ragged)
        return Boxes._trusted(fitted.values, fitted.row_splits, "center", {})
