"""Compiling, threads and allocation: nothing here knows of points."""
