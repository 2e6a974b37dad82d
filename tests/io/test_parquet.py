import json
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("cachetools")

import raggedpc
from raggedpc import _io
from raggedpc._io.formats.parquet import writing
from tests.io.support import assert_same, cloud, needs_io_extra, refusal, round_trip

pytestmark = [needs_io_extra, pytest.mark.filterwarnings("error")]
VERSION_1 = Path(__file__).parent / "data" / "version_1.parquet"


def stored_batch():
    """What data/version_1.parquet holds, with its last cloud in two rows. Neither may change."""
    return raggedpc.RaggedPointCloud(
        np.arange(21).reshape(7, 3) / 4 + np.array([500000, 4320978, 0]),
        [0, 2, 2, 7],
        attributes={
            "intensity": np.arange(7, dtype=np.float32) / 8,
            "colors": np.arange(21, dtype=np.uint8).reshape(7, 3),
            "tensor": np.arange(28, dtype=np.int16).reshape(7, 2, 2),
            "cloud_id": np.arange(7) % 2 == 0,
            "kind": np.array(["wall", "tree", "", "car", "é", "wall", "roof"]),
            "wave": np.arange(7) * (1 + 2j),
        },
        metadata=[{"crs": "EPSG:32617", "size": (2, 1)}, {}, {"raw": b"\0", "far": float("inf")}],
    )


def test_a_file_of_version_1_reads_for_ever():
    pc = raggedpc.read(VERSION_1)
    assert_same(pc, stored_batch())
    assert pc.metadata == stored_batch().metadata


def test_awkward_and_pyarrow_open_it(tmp_path):
    import awkward as ak
    import pyarrow.parquet as pq

    pc = stored_batch()
    raggedpc.write(tmp_path / "a.parquet", pc)
    clouds = ak.from_parquet(tmp_path / "a.parquet")
    assert clouds.points.tolist() == [points.tolist() for points in pc.to_list()]
    assert str(clouds.colors.type) == "3 * var * 3 * uint8"
    assert_same(
        raggedpc.RaggedPointCloud.from_awkward(clouds.points),
        raggedpc.RaggedPointCloud(pc.points, pc.row_splits),
    )
    table = pq.read_table(tmp_path / "a.parquet")
    assert table["cloud_id"].to_pylist() == [0, 1, 2]
    assert table["kind"][0].as_py() == ["wall", "tree"]
    assert table.schema.equals(pq.read_schema(VERSION_1), check_metadata=True)


@pytest.mark.parametrize("counts", [[], [0], [0, 0], [3, 0, 25, 0, 1, 4, 4, 8, 9, 0]])
def test_any_batch_dtype_and_shape(counts, tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "_GROUP_POINTS", 8)
    size = sum(counts)
    dtypes = [*"?bBhHiIqQefdgFD", "U3", "S2", "M8[ns]", "m8[s]", [("a", "i1"), ("b", "f4", (2,))]]
    attributes = {f"as.{at}": np.arange(size).astype(dtype) for at, dtype in enumerate(dtypes)}
    for shape in [(1,), (2, 3), (0,), (2, 0)]:
        attributes[str(shape)] = np.random.default_rng(0).random((size, *shape)) > 0.5
    attributes |= {name: np.arange(size) for name in ("metadata", "metadata_", "num_points", "")}
    pc = raggedpc.RaggedPointCloud(
        cloud(size).points,
        np.cumsum([0, *counts]),
        attributes=attributes,
        metadata=[{"number": number} for number in range(len(counts))],
    )
    found = round_trip(tmp_path / "a.parquet", pc)
    assert_same(found, pc)
    assert found.metadata == pc.metadata
    assert _io.summarize(tmp_path / "a.parquet").counts == tuple(counts)
    chunks = list(_io.read_chunks(tmp_path / "a.parquet", 5, attributes=[]))
    numbers = [chunk.metadata[0]["number"] for chunk in chunks]
    assert (
        np.bincount(numbers, [chunk.num_points for chunk in chunks]).tolist() == counts
        if counts
        else not chunks
    )
    dataset = raggedpc.open_dataset(tmp_path / "a.parquet", attributes=["as.1"])
    for number in range(len(counts)):
        assert dataset[number].points.tolist() == pc[number].points.tolist()


def test_a_large_cloud_spans_rows_and_row_groups(tmp_path):
    import pyarrow.parquet as pq

    pc = cloud(300_000, dtype=np.float32)
    assert_same(round_trip(tmp_path / "a.parquet", pc), pc)
    file = pq.ParquetFile(tmp_path / "a.parquet")
    assert file.num_row_groups == 3
    assert file.metadata.row_group(0).column(2).compression == "ZSTD"
    assert file.read(["cloud_id"])["cloud_id"].to_pylist() == [0, 0, 0]


def test_metadata_keeps_its_types(tmp_path):
    entry = {"a": [1, (2.5, None)], "$b": {3: "x", "$tuple": [True]}, "big": 2**70, "n": np.int8(3)}
    pc = cloud(metadata={**entry, "pose": np.eye(4, dtype=np.float32), "path": Path("a")})
    found = dict(round_trip(tmp_path / "a.parquet", pc).metadata[0])
    np.testing.assert_array_equal(found.pop("pose"), np.eye(4, dtype=np.float32), strict=True)
    assert found == {**entry, "path": "a"}
    with pytest.raises(ValueError, match="holds a set"):
        raggedpc.write(tmp_path / "b.parquet", cloud(metadata={"tags": {1}}))


def rewritten(path, header=None, **columns):
    import pyarrow as pa
    import pyarrow.parquet as pq

    table = pq.read_table(VERSION_1)
    changed = json.loads(table.schema.metadata[b"raggedpc"]) | (header or {})
    for name, values in columns.items():
        table = table.set_column(table.column_names.index(name), name, pa.array(values))
    pq.write_table(table.replace_schema_metadata({"raggedpc": json.dumps(changed)}), path)
    return path


POINTS = {"name": "points", "column": "points", "dtype": "<f8", "shape": [3]}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"header": {"version": 2, "fields": "new"}}, "format version 2.*up to version 1"),
        ({"header": {"version": "one"}}, "damaged"),
        ({"header": {"fields": [POINTS | {"dtype": "|O"}]}}, "damaged"),
        ({"header": {"fields": [POINTS | {"dtype": "<f4"}]}}, "against the header"),
        ({"header": {"fields": [POINTS | {"column": "other"}]}}, "damaged"),
        ({"num_points": [2, 0, 3, 10**12]}, "other lengths"),
        ({"cloud_id": [0, 1, 10**12, 10**12]}, "count up from 0"),
        ({"metadata": ['{"a": {"$array": ["|O", [1], "AAAAAAAAAAA="]}}', None, None, None]}, "OBJ"),
        ({"metadata": ["[", None, None, None]}, "damaged"),
    ],
)
def test_newer_and_lying_files_are_refused(changes, message, tmp_path):
    with pytest.raises(ValueError, match=f"a.parquet.*{message}"):
        raggedpc.read(rewritten(tmp_path / "a.parquet", **changes))


def test_a_flipped_bit_in_the_points_is_noticed(tmp_path):
    raggedpc.write(tmp_path / "a.parquet", cloud(5000))
    data = bytearray((tmp_path / "a.parquet").read_bytes())
    data[len(data) // 2] ^= 1
    (tmp_path / "a.parquet").write_bytes(data)
    assert "damaged" in refusal(tmp_path / "a.parquet")


def test_another_programs_table_is_one_cloud(tmp_path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    columns = {"Z": [3, 6], "Y": [2, 5], "X": [1.0, 4.0], "gain": [7, None], "tags": [[1], []]}
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    with pytest.warns(UserWarning, match=r"left out the columns \['tags'\]"):
        pc = raggedpc.read(tmp_path / "a.parquet")
    assert pc.points.tolist() == [[1, 2, 3], [4, 5, 6]]
    np.testing.assert_array_equal(pc.attributes["gain"], [7, np.nan])
    pq.write_table(pa.table(columns).slice(0, 0), tmp_path / "a.parquet")
    assert raggedpc.read(tmp_path / "a.parquet", attributes=["gain"]).counts.tolist() == [0]
