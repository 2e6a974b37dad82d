"""One cloud in chunks, in and out."""

import itertools
import tracemalloc

import numpy as np
import pytest

import raggedpc
from raggedpc import _io
from tests.io.support import (
    assert_same,
    cloud,
    needs_io_extra,
    rich_cloud,
    round_trip,
    stream_writer,
    sweep,
)

pytestmark = [needs_io_extra, pytest.mark.filterwarnings("error")]
EIGHTHS = {"las_scale": 0.125, "las_offset": 0}


def as_one_cloud(chunks):
    batch = raggedpc.RaggedPointCloud.concatenate(chunks)
    return raggedpc.RaggedPointCloud(batch.points, attributes=batch.attributes)


@pytest.mark.parametrize("suffix", _io.WRITE_SUFFIXES)
def test_chunks_are_the_rows_of_read(suffix, tmp_path):
    path = tmp_path / f"a{suffix}"
    whole = round_trip(path, sweep() if suffix in (".bin", ".pts") else rich_cloud())
    chunks = list(_io.read_chunks(path, 16))
    assert [chunk.num_points for chunk in chunks] == [16, 16, 16, 2]
    assert all(chunk.metadata == whole.metadata for chunk in chunks)
    assert_same(as_one_cloud(chunks), whole)
    assert _io.summarize(path).counts == (50,)


@pytest.mark.parametrize("suffix", [".las", ".laz", ".bin", ".npy", ".ply", ".pcd", ".parquet"])
def test_chunks_do_not_load_the_file(suffix, tmp_path):
    size = 1_200_000 if suffix == ".parquet" else 300_000
    pc = cloud(size, dtype=np.float32, metadata=EIGHTHS)
    raggedpc.write(tmp_path / f"a{suffix}", pc)
    tracemalloc.start()
    try:
        total = sum(chunk.num_points for chunk in _io.read_chunks(tmp_path / f"a{suffix}", 5000))
        assert tracemalloc.get_traced_memory()[1] < pc.points.nbytes / 2
    finally:
        tracemalloc.stop()
    assert total == size


def test_dropped_rows_are_counted_once_over_all_chunks(tmp_path):
    np.save(tmp_path / "a.npy", [[np.nan, 0, 0], [1, 2, 3]] * 3)
    with pytest.warns(UserWarning, match="dropped 3 rows") as caught:
        chunks = list(_io.read_chunks(tmp_path / "a.npy", 2))
    assert (len(caught), [chunk.num_points for chunk in chunks]) == (1, [1, 1, 1])


@pytest.mark.parametrize("suffix", _io.STREAM_SUFFIXES)
@pytest.mark.parametrize("cuts", [[0, 0, 20, 20, 50], [0, 0]])
def test_a_stream_writes_what_write_does(suffix, cuts, tmp_path):
    pc = rich_cloud(cuts[-1], metadata=EIGHTHS)
    with stream_writer(tmp_path / f"a{suffix}") as append:
        for start, stop in itertools.pairwise(cuts):
            append(pc.select(np.arange(start, stop)))
        assert not (tmp_path / f"a{suffix}").exists()
    found, expected = (
        raggedpc.read(tmp_path / f"a{suffix}"),
        round_trip(tmp_path / f"b{suffix}", pc),
    )
    assert_same(found, expected)
    assert found.metadata[0]["las_scale"] == expected.metadata[0]["las_scale"]


@pytest.mark.parametrize("suffix", _io.STREAM_SUFFIXES)
def test_no_chunks_are_an_empty_cloud_and_a_failed_stream_is_no_file(suffix, tmp_path):
    with stream_writer(tmp_path / f"a{suffix}"):
        pass
    assert raggedpc.read(tmp_path / f"a{suffix}").counts.tolist() == [0]
    with (
        pytest.raises(ValueError, match="must be like the first"),
        stream_writer(tmp_path / f"b{suffix}") as append,
    ):
        append(cloud())
        append(sweep())
    assert [path.name for path in tmp_path.iterdir()] == [f"a{suffix}"]


def test_a_las_stream_takes_its_scale_from_bounds(tmp_path):
    with stream_writer(tmp_path / "a.las", bounds=[[-1e5] * 3, [1e5] * 3]) as append:
        append(cloud())
    assert raggedpc.read(tmp_path / "a.las").metadata[0]["las_scale"] == [1e-4] * 3
