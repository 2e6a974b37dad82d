"""Many files, or one survey that outgrows memory, on a Dask cluster. Needs the `dask` extra."""

from raggedpc.distributed._map_clouds import FailedFilesError, map_clouds
from raggedpc.distributed._map_tiles import map_tiles
from raggedpc.distributed._poisson_sample import poisson_sample

__all__ = ["FailedFilesError", "map_clouds", "map_tiles", "poisson_sample"]
