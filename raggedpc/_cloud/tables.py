"""A batch from and as a table with a row per point."""

import importlib
from typing import Any, Self

from raggedpc._cloud.base import CloudBase

_EDGE = "raggedpc._io.tables.frames"


class TableMethods(CloudBase):
    @classmethod
    def from_table(cls, table: Any, *, cloud_id: str | None = None) -> Self:
        """Copy a table with a row per point into a batch.

        Parameters
        ----------
        table : pandas or Polars DataFrame, Arrow table, or dict of columns
            With x, y and z, under any of the names that `read` knows. The other columns become
            attributes, as they do from a file.
        cloud_id : str, optional
            The column that tells the clouds apart. There is a cloud for each of its values, in
            ascending order, with that value in its metadata. `source_indices` then tells which
            row each point was. By default the table is one cloud.

        Examples
        --------
        >>> from raggedpc import RaggedPointCloud
        >>> table = {"x": [0, 1, 2], "y": [0, 0, 0], "z": [5, 6, 7], "scan": ["b", "a", "b"]}
        >>> pc = RaggedPointCloud.from_table(table, cloud_id="scan")
        >>> pc.counts.tolist(), [entry["scan"] for entry in pc.metadata]
        ([1, 2], ['a', 'b'])
        """
        batch: Self = importlib.import_module(_EDGE).from_table(cls, table, cloud_id)
        return batch

    def to_table(self) -> Any:
        """An Arrow table with a row per point: `cloud_id`, `x`, `y`, `z` and each attribute.

        An attribute with one of those four names gains an underscore. A table has no place for
        metadata or for empty clouds. `.to_pandas()` and `polars.from_arrow` take it further.

        Examples
        --------
        >>> from raggedpc import RaggedPointCloud
        >>> RaggedPointCloud.from_list([[], [[1, 2, 3]]]).to_table().to_pylist()
        [{'cloud_id': 1, 'x': 1.0, 'y': 2.0, 'z': 3.0}]
        """
        return importlib.import_module(_EDGE).to_table(self)
