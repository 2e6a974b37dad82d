"""Padding, in array code."""

from raggedpc._backends.padding import fill_rows

__all__ = ["fill_rows"]
