"""LAS and LAZ, through laspy and lazrs."""

from raggedpc._io.formats.las.reading import read, summarize
from raggedpc._io.formats.las.writing import Writer, write

__all__ = ["Writer", "read", "summarize", "write"]
