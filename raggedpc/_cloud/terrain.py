"""Ground, and heights above it."""

from raggedpc._basics.devices import Array, ArrayLike
from raggedpc._cloud.selection import Selection
from raggedpc._ops.ground import HEIGHT_REACH, classify_ground, height_above_ground


class TerrainMethods(Selection):
    def classify_ground(
        self,
        *,
        cell: float = 1.0,
        slope: float = 0.15,
        window: float = 18.0,
        threshold: float = 0.5,
        scalar: float = 1.25,
    ) -> Array:
        """Which points lie on the bare earth, by the simple morphological filter (SMRF).

        This is the filter of Pingel, Clarke and McBride (2013), with the parameters of PDAL's
        `filters.smrf`. z is up. All parameters but `slope` are lengths in the points' unit, and
        the defaults suit an aerial survey in metres. Memory follows the area that holds points.

        Parameters
        ----------
        cell : float
            The side of the raster's cells: about the points' spacing.
        slope : float
            The terrain's steepest common slope, as rise over run.
        window : float
            The radius of the largest object, such as half the width of a building. At most 500
            cells.
        threshold : float
            How far above or below level terrain a ground point may lie.
        scalar : float
            Times the terrain's slope, this is added to `threshold`.

        Returns
        -------
        array of bool, shape (N,)

        Examples
        --------
        >>> from raggedpc import RaggedPointCloud
        >>> field = [[x, y, 0] for x in range(5) for y in range(5)]
        >>> RaggedPointCloud([[2, 2, 8], [3, 1, 0.2], *field]).classify_ground()[:3]
        array([False,  True,  True])
        """
        return classify_ground(self._ragged, cell, slope, window, threshold, scalar)

    def height_above_ground(
        self, ground: ArrayLike, *, max_distance: float = HEIGHT_REACH
    ) -> Array:
        """Each point's z, less that of the ground below it.

        The ground there is the mean of the six ground points that are nearest in x and y,
        weighted by the inverse square of that distance.

        Parameters
        ----------
        ground : array of bool, shape (N,)
            As from `classify_ground`, or `pc.attributes["classification"] == 2`.
        max_distance : float
            Ground points farther than this in x and y are not used.

        Returns
        -------
        array, shape (N,)
            In the points' dtype. 0 for ground points, and NaN where no ground is within reach.

        Examples
        --------
        >>> from raggedpc import RaggedPointCloud
        >>> pc = RaggedPointCloud([[0, 0, 10], [2, 0, 12], [1, 0, 15], [900, 0, 15]])
        >>> pc.height_above_ground([True, True, False, False])
        array([ 0.,  0.,  4., nan])
        """
        return height_above_ground(self._ragged, ground, max_distance)
