"""Clouds and comparisons that the tests of files share."""

import importlib.util
from contextlib import contextmanager

import numpy as np
import pytest

import raggedpc
from raggedpc._io import atomic_write
from raggedpc._io.writing import chunks_to

needs_io_extra = pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ("laspy", "lazrs", "lzf", "pyarrow", "webencodings"))),
    reason="the io extra is not installed",
)


def cloud(size=50, *, dtype=np.float64, seed=0, metadata=None, **attributes):
    """One cloud on a grid of 1/8, which every format holds exactly."""
    points = np.random.default_rng(seed).integers(-800, 800, (size, 3)) / 8
    return raggedpc.RaggedPointCloud(
        points.astype(dtype), attributes=attributes, metadata=[metadata or {}]
    )


def rich_cloud(size=50, **options):
    generator = np.random.default_rng(1)
    return cloud(
        size,
        intensity=generator.integers(0, 60000, size, np.uint16),
        colors=generator.integers(0, 256, (size, 3), np.uint8),
        normals=generator.normal(size=(size, 3)).astype(np.float32),
        label=generator.integers(-5, 5, size, np.int32),
        features=generator.normal(size=(size, 5)),
        **options,
    )


def sweep(size=50, seed=0):
    intensity = np.random.default_rng(seed).random(size, np.float32)
    return cloud(size, dtype=np.float32, seed=seed, intensity=intensity)


def assert_same(found, expected, *, dtypes=True):
    np.testing.assert_array_equal(found.row_splits, expected.row_splits)
    np.testing.assert_array_equal(found.points, expected.points, strict=dtypes)
    assert set(found.attributes) == set(expected.attributes)
    for name, values in expected.attributes.items():
        np.testing.assert_array_equal(found.attributes[name], values, name, strict=dtypes)


def round_trip(path, pc, **options):
    raggedpc.write(path, pc, overwrite=True)
    return raggedpc.read(path, **options)


def saved(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def refusal(path, **options):
    """The message with which reading fails. It must name the file."""
    with pytest.raises(ValueError) as raised:
        raggedpc.read(path, **options)
    assert str(path) in str(raised.value)
    return str(raised.value).replace(str(path), "")


def folder_of_sweeps(folder):
    """a.bin, b.bin and c.bin, with 10, 20 and 30 points."""
    folder.mkdir()
    for seed, name in enumerate("abc"):
        raggedpc.write(folder / f"{name}.bin", sweep(10 * (seed + 1), seed))
    return folder


def listing(folder):
    """Every file and empty folder below `folder`, hidden ones too."""
    leaves = [path for path in folder.rglob("*") if path.is_file() or not any(path.iterdir())]
    return sorted(path.relative_to(folder).as_posix() for path in leaves)


@contextmanager
def stream_writer(path, bounds=None):
    """Appends chunks to one cloud, as a survey's output is written."""
    with atomic_write(path) as stream, chunks_to(stream, path, bounds) as append:
        yield append
