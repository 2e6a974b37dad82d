"""Parquet, the stored format, which holds a whole batch. docs/formats/parquet.md defines it."""

from raggedpc._io.formats.parquet.reading import read, read_batch, summarize
from raggedpc._io.formats.parquet.writing import Writer, write_batch

__all__ = ["Writer", "read", "read_batch", "summarize", "write_batch"]
