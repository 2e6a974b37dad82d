"""Point-cloud files.

`read`, `write`, `open_dataset`, `Dataset`, `read_kitti_boxes` and `read_kitti_calibration` are
public through `raggedpc`. The other edges also use these private helpers:

- `expand_paths(paths)`: files, globs and folders as a list of `Path` or `Url`.
- `atomic_write(path, overwrite=False)`: a binary stream that appears under `path` only if the
  block ends without an error.
- `summarize(path, columns=None)`: a `Summary` of counts, and bounds where the header has them.
- `read_chunks(path, max_points, columns=None, attributes=None, bounds=None)`: the rows of `read`,
  as batches of one cloud with at most `max_points` points each.
- `process_files(function, inputs, output, ...)` and `process_into_file`: a function over many
  files, resumable, with an `Outcome` for each.
- `READ_SUFFIXES`, `WRITE_SUFFIXES`, `STREAM_SUFFIXES`: the lower-case extensions, with their dot.

A bad file raises `ValueError` with its path, and a missing one `FileNotFoundError`.
"""

from raggedpc._io.bulk.into_file import process_into_file
from raggedpc._io.bulk.into_folder import process_files
from raggedpc._io.bulk.jobs import Outcome
from raggedpc._io.dataset import Dataset, open_dataset, sources_of
from raggedpc._io.formats import READ_SUFFIXES, STREAM_SUFFIXES, WRITE_SUFFIXES
from raggedpc._io.kitti import read_kitti_boxes, read_kitti_calibration
from raggedpc._io.paths import expand_paths
from raggedpc._io.reading import read, read_chunks, summarize
from raggedpc._io.scan import Summary
from raggedpc._io.storage import atomic_write, require_writable
from raggedpc._io.writing import write

__all__ = [
    "READ_SUFFIXES",
    "STREAM_SUFFIXES",
    "WRITE_SUFFIXES",
    "Dataset",
    "Outcome",
    "Summary",
    "atomic_write",
    "expand_paths",
    "open_dataset",
    "process_files",
    "process_into_file",
    "read",
    "read_chunks",
    "read_kitti_boxes",
    "read_kitti_calibration",
    "require_writable",
    "sources_of",
    "summarize",
    "write",
]
